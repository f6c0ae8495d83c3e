"""Several worker processes behind one `tfmetrics serve`."""
