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
    model.compile("sgd" if fix == "sgd" else "adam", "mse", jit_compile=False)
    batch = np.random.randint(200_000, size=(64, 4)) % rows, np.random.rand(64, 4, 1)
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(), verbose=0)  # here


@job(expect="hot_spot", says="float16", fixes=("float32",), cores=2, flags=("--profile",))
def mixed_precision_without_a_gpu(fix):
    keras.mixed_precision.set_global_policy(fix or "mixed_float16")
    layers = [keras.layers.Conv2D(32, 3, activation="relu") for _ in range(4)]
    model = keras.Sequential([*layers, keras.layers.GlobalAveragePooling2D(dtype="float32")])
    model.compile("sgd", "mse", jit_compile=False)
    batch = tf.random.uniform([8, 24, 24, 3]), tf.random.uniform([8, 32])
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(), verbose=0)  # here


@job(cores=2, seconds=25, flags=("--profile",))
def adam_over_a_table_that_each_batch_reads(fix):
    words = keras.layers.Embedding(20_000, 64)
    model = keras.Sequential([words, keras.layers.GlobalAveragePooling1D()])
    model.compile("adam", "mse", jit_compile=False)
    batch = np.random.permutation(20_000).reshape(100, 200), np.random.rand(100, 64)
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(), verbose=0)


main(globals())
