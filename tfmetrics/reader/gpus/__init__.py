"""Reads this process's NVIDIA GPUs. It works without TensorFlow."""
