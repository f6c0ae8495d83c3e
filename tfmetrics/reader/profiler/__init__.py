"""Divides compute by layer and op, with the profiler that TensorFlow has."""
