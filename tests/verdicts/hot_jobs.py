"""Jobs that spend their time in compute, where only a profile can say more."""

import numpy as np
import tensorflow as tf
from cases import job
from parts import keras, main


@job(expect="hot_spot", says="rewrites all", fixes=("sgd", "hashed"), cores=2, flags=("--profile",))
def adam_over_a_table_of_users(fix):
    rows = 5000 if fix == "hashed" else 200_000
    users = keras.layers.Embedding(rows, 32, name="users")
    model = keras.Sequential([keras.Input((4,), dtype="int32"), users, keras.layers.Dense(1)])
    model.compile("sgd" if fix == "sgd" else "adam", "mse", jit_compile=False)  # here
    batch = np.random.randint(200_000, size=(64, 4)) % rows, np.random.rand(64, 4, 1)
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(), verbose=0)


@job(expect="hot_spot", says="float16", fixes=("float32",), cores=2, flags=("--profile",))
def mixed_precision_without_a_gpu(fix):
    keras.mixed_precision.set_global_policy(fix or "mixed_float16")
    layers = [keras.layers.Conv2D(32, 3, activation="relu") for _ in range(4)]  # here
    model = keras.Sequential([*layers, keras.layers.GlobalAveragePooling2D(dtype="float32")])
    model.compile("sgd", "mse", jit_compile=False)
    batch = tf.random.uniform([8, 24, 24, 3]), tf.random.uniform([8, 32])
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(), verbose=0)


@job(expect="hot_spot", says="one sample at a", fixes=("batched",), cores=2, flags=("--profile",))
def layer_that_normalizes_each_row_in_a_loop(fix):
    def normalized(x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-6)

    class Normalize(keras.layers.Layer):
        def call(self, x):
            return normalized(x) if fix else tf.map_fn(normalized, x)  # here

    model = keras.Sequential([keras.Input((1024,)), Normalize(), keras.layers.Dense(64)])
    model.compile("sgd", "mse", jit_compile=False)
    batch = tf.random.uniform([512, 1024]), tf.random.uniform([512, 64])
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(), verbose=0)


@job(cores=2, seconds=25, flags=("--profile",))
def adam_over_a_table_that_each_batch_reads(fix):
    words = keras.layers.Embedding(20_000, 64)
    model = keras.Sequential([words, keras.layers.GlobalAveragePooling1D()])
    model.compile("adam", "mse", jit_compile=False)
    batch = np.random.permutation(20_000).reshape(100, 200), np.random.rand(100, 64)
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(), verbose=0)


main(globals())
