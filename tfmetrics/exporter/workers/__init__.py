"""Serves several worker processes through one `tfmetrics serve`."""
