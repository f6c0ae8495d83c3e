"""python hot_lines.py NAME...: prints the profile of each of these jobs, as one JSON object.

In each job, the line that ends with its name makes the costly layer or op.
"""

import dataclasses
import gc
import json
import os
import sys
import weakref

import tensorflow as tf

from tfmetrics._session import current

profiler = current().watch().profiler
if os.environ.get("TF_USE_LEGACY_KERAS"):
    import tf_keras as keras
else:
    import keras

X = tf.random.uniform([128, 128])


def profiled(step, seconds=1):
    for _ in range(3):
        step()
    taking = profiler.take(seconds)
    while not taking.done.is_set():
        step()
    assert taking.profiled, taking.blind_spot
    return {**dataclasses.asdict(taking.profiled), "blind_spot": taking.blind_spot}


def trained(*layers):
    model = keras.Sequential([keras.Input((128,)), *layers], name="net")
    model.compile("sgd", "mse", jit_compile=False)
    return profiled(lambda: model.train_on_batch(X, X[:, :1]), seconds=None)


def built_in_layer():
    class Block(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.costly = keras.layers.Dense(2048, name="costly")  # built_in_layer

        def call(self, x):
            return tf.reduce_mean(self.costly(tf.tile(x, [1, 16])), 1, keepdims=True)

    return trained(Block())


def custom_layer():
    class Whiten(keras.layers.Layer):
        def call(self, x):
            x = x + 1
            return x * tf.linalg.svd(tf.tile(x, [3, 3]))[0][0]  # custom_layer

        def compute_output_shape(self, shape):
            return shape

    return trained(Whiten(), keras.layers.Dense(1))


def op_in_a_loop_of_an_inner_function():
    @tf.function
    def inner(x):
        for _ in tf.range(2):
            if x[0, 0] >= 0:
                x += 1e-9 * tf.linalg.svd(x)[1]  # op_in_a_loop_of_an_inner_function
        return x

    step = tf.function(lambda x: inner(x * 2))
    return profiled(lambda: step(X))


def op_under_a_tape():
    @tf.function
    def forward(x):
        return tf.linalg.svd(x)[0]  # op_under_a_tape

    def step():
        with tf.GradientTape() as tape:
            tape.watch(X)
            forward(X)

    return profiled(step)


def op_under_xla():
    @tf.function(jit_compile=True)
    def step(x):
        x = tf.tile(x, [6, 6])
        return x @ x  # op_under_xla

    return profiled(lambda: step(X))


def op_in_a_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        values = tf.linalg.svd(tf.random.uniform([128, 128]))[0]  # op_in_a_session
        return profiled(lambda: session.run(values))


def map_fn():
    def row(x):
        return tf.sort(x)

    @tf.function
    def step(x):
        return tf.map_fn(row, x)  # map_fn

    return profiled(lambda: step(X))


def vectorized_map():
    class Bins(keras.layers.Layer):
        def call(self, x):
            def row(values):
                return tf.cast(tf.histogram_fixed_width(tf.tile(values, [50]), [0.0, 1.0]), x.dtype)

            return tf.vectorized_map(row, x)  # vectorized_map

        def compute_output_shape(self, shape):
            return shape[0], 100

    return trained(Bins(), keras.layers.Dense(1))


def graph_is_freed():
    function = tf.function(lambda x: tf.linalg.svd(x)[0])
    graph = weakref.ref(function.get_concrete_function(X).graph)
    profiled(lambda: function(X))
    function = None
    gc.collect()
    return graph() is None


print(json.dumps({name: globals()[name]() for name in sys.argv[1:]}))
