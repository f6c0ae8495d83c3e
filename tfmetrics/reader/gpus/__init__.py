"""Reads the NVIDIA GPUs of this process. It needs no TensorFlow."""
