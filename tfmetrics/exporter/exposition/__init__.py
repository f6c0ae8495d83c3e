"""Translates metrics into Prometheus families, and encodes them as text."""
