# Labels for the PodMonitor and the PrometheusRule, if your Prometheus selects them by label.
# kube-prometheus-stack requires {release: ITS_RELEASE_NAME}.
labels: {}

podMonitor:
  enabled: true
  # Where to look for pods with the label tfmetrics/scrape: "true". Empty means everywhere.
  namespaces: []
  # Merged into the endpoint: interval, scheme, tlsConfig, basicAuth and so on.
  endpoint: {}

rules:
  enabled: true
  # The address of your copy of docs/. Each alert's runbook_url begins with it.
  docsUrl: docs
  # Latency objectives for TensorFlowCallsSlow: the 99th percentile of each model's calls, in
  # seconds. For example, {ranker: 0.05}.
  latencyObjectives: {}
  # Latency objectives for TensorFlowRequestsSlow: the 99th percentile of a route's requests. For
  # example, [{run: ranker, route: /rank, seconds: 0.2}]. Leave out run or route to match all.
  requestObjectives: []

dashboards:
  enabled: true
  # Grafana's sidecar loads the ConfigMaps that have this label.
  labels:
    grafana_dashboard: "1"
  annotations: {}
