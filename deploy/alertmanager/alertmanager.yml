# An example: put in your own receiver, or copy the route and the inhibit rules into your file.
route:
  receiver: team
  group_by: [namespace, run]
  group_wait: 1m  # lets the workers of a run, and the cause of their trouble, arrive together
  group_interval: 5m
  repeat_interval: 12h

receivers:
  - name: team
    webhook_configs:
      - url: http://127.0.0.1:5001/
        send_resolved: false  # TensorFlowJobLost ends after an hour, though nothing was mended

inhibit_rules:
  # A dead worker's other alerts are out of date.
  - source_matchers: ['alertname="TensorFlowJobLost"']
    target_matchers: ['alertname=~"TensorFlow.*|Tfmetrics.*"']
    equal: &worker [job, namespace, run, instance, rank, process, textfile]
  - source_matchers: ['alertname="TfmetricsDown"']
    target_matchers: ['alertname=~"TensorFlow.*|Tfmetrics.*"', 'alertname!~"TensorFlowStraggler|TensorFlowJobLost"']
    equal: *worker
  # That it stops its whole run says more than that it does not answer.
  - source_matchers: ['alertname="TensorFlowStraggler"', 'severity="critical"']
    target_matchers: ['alertname="TfmetricsDown"']
    equal: *worker
  # Its peers stall because they wait for it. TfmetricsDown is not listed here: it is only a
  # warning, and also fires for a worker that has ended well.
  - source_matchers: ['alertname=~"TensorFlowJobLost|TensorFlowJobFailed|TensorFlowStraggler"', 'severity!="warning"', 'run!=""']
    target_matchers: ['alertname="TensorFlowStalled"']
    equal: [namespace, run]
  # One slow worker is one fault, and the alert that has its cause comes first.
  - source_matchers: ['alertname=~"TensorFlowInputBound|TensorFlowPythonBound|TensorFlowCpuStarved"']
    target_matchers: ['alertname="TensorFlowStraggler"', 'severity!="critical"']
    equal: *worker
