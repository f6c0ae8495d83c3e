"""Breaks down compute time by layer and op, using TensorFlow's profiler."""
