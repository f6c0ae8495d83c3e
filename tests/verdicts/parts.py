"""What the jobs are made of. Their steps mostly wait, as on a GPU, so several can run at once."""

import os
import sys
import time
import timeit

import numpy as np
import tensorflow as tf

if os.environ.get("TF_USE_LEGACY_KERAS"):
    import tf_keras as keras
else:
    import keras

ROWS = np.ones((8, 4), "float32"), np.ones((8, 1), "float32")
SPEC = tf.TensorSpec([8, 4]), tf.TensorSpec([8, 1])
FOREVER = 10**6


def device(x, seconds):
    """Passes x on, after a wait inside the graph."""
    with tf.control_dependencies(
        [tf.numpy_function(time.sleep, [tf.cast(seconds, tf.float64)], [])]
    ):
        return tf.identity(x)


def step_of(seconds):
    return tf.function(lambda x: tf.reduce_mean(device(x, seconds)), reduce_retracing=True)


def model_of(seconds, *layers, optimizer="sgd", **options):
    class Device(keras.layers.Layer):
        def call(self, x):
            return device(x, seconds)

        def compute_output_shape(self, shape):
            return shape

    model = keras.Sequential([keras.Input((4,)), Device(), *layers, keras.layers.Dense(1)])
    model.compile(optimizer, "mse", jit_compile=False, **options)
    return model


def rows(count=None):
    return tf.data.Dataset.from_tensors(ROWS).repeat(count)


def generated(generator):
    return tf.data.Dataset.from_generator(generator, output_signature=SPEC)


def two_replicas():
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def spin(seconds):
    """Python that holds the GIL."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def heavy(x, size=300):
    """TensorFlow's own ops, on one thread."""
    return (
        x + 0 * tf.linalg.svd(tf.eye(size) + tf.random.uniform([size, size]), compute_uv=False)[0]
    )


def seconds_for(work):
    """So that a job is equally faulty on every machine."""
    return min(timeit.repeat(work, number=1, repeat=7))


def main(jobs):
    """python some_jobs.py NAME [FIX]"""
    if os.environ.get("RECORDING"):
        import recordings

        recordings.record(sys.argv[1])
    jobs[sys.argv[1]](*(sys.argv[2:] or [""]))
