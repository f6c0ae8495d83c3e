# An example. Add your own receiver, or copy the route and the inhibit rules into your
# configuration.
route:
  receiver: team
  group_by: [namespace, run]
  group_wait: 1m  # so that the alerts of a run's workers arrive in one notification
  group_interval: 5m
  repeat_interval: 12h

receivers:
  - name: team
    webhook_configs:
      - url: http://127.0.0.1:5001/
        send_resolved: false  # TensorFlowJobLost resolves after an hour even if nothing was fixed

inhibit_rules:
  # A dead worker's other alerts are out of date.
  - source_matchers: ['alertname="TensorFlowJobLost"']
    target_matchers: ['alertname=~"TensorFlow.*|Tfmetrics.*"']
    equal: &worker [job, namespace, run, instance, rank, process, textfile]
  - source_matchers: ['alertname="TfmetricsDown"']
    target_matchers: ['alertname=~"TensorFlow.*|Tfmetrics.*"', 'alertname!~"TensorFlowStraggler|TensorFlowJobLost"']
    equal: *worker
  # "This worker stalls its whole run" is more useful than "this worker does not answer".
  - source_matchers: ['alertname="TensorFlowStraggler"', 'severity="critical"']
    target_matchers: ['alertname="TfmetricsDown"']
    equal: *worker
  # The peers of a dead or stuck worker stall because they wait for it. TfmetricsDown is not listed
  # here, because it is only a warning and also fires for a worker that finished normally.
  - source_matchers: ['alertname=~"TensorFlowJobLost|TensorFlowJobFailed|TensorFlowStraggler"', 'severity!="warning"', 'run!=""']
    target_matchers: ['alertname="TensorFlowStalled"']
    equal: [namespace, run]
  # For a slow worker, send only the alert that names the cause.
  - source_matchers: ['alertname=~"TensorFlowInputBound|TensorFlowPythonBound|TensorFlowCpuStarved"']
    target_matchers: ['alertname="TensorFlowStraggler"', 'severity!="critical"']
    equal: *worker
