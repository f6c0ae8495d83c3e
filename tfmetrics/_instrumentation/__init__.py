"""Produces events: the probes, the Keras callback and the stack sampler."""
