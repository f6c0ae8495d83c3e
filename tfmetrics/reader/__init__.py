"""Reads TensorFlow and the machine. This package is private; `tfmetrics` has the public names."""
