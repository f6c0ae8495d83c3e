apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tfmetrics
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      tfmetrics/scrape: "true"
  podMetricsEndpoints:
    - port: tfmetrics
      interval: 15s
      # The Operator adds the labels namespace, pod and container by itself.
      relabelings:
        # The alert TfmetricsDown looks for this job name.
        - action: replace
          targetLabel: job
          replacement: tensorflow
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: instance
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        # The run is the Job, TFJob or other controller that made the pod.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_controller_name]
          targetLabel: run
        # A Deployment's ReplicaSet is NAME-HASH, and each rollout changes the hash.
        - action: replace
          sourceLabels:
            - __meta_kubernetes_pod_controller_kind
            - __meta_kubernetes_pod_controller_name
            - __meta_kubernetes_pod_label_pod_template_hash
          regex: ReplicaSet;(.+)-[^-]+;.+
          targetLabel: run
      metricRelabelings:
        # A job's own run label wins. honorLabels would let it replace every label.
        - action: replace
          sourceLabels: [exported_run]
          regex: (.+)
          targetLabel: run
        - action: labeldrop
          regex: exported_run
