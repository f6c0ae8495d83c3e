"""Exports snapshots to Prometheus and other outputs. This package is private."""
