# This folder is the chart, so that it installs the very files that lie beside it.
apiVersion: v2
name: tfmetrics
description: Scraping, alerts and dashboards for TensorFlow jobs, with the Prometheus Operator
version: 0.3.0
