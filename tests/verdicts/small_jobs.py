"""Jobs whose epochs, steps or batches are so small that fixed costs take the time."""

import json

import numpy as np
import tensorflow as tf
from cases import job
from parts import FOREVER, keras, main, model_of, rows, step_of

import tfmetrics


def _small_model(**options):
    layers = [keras.layers.Dense(16, activation="relu"), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((4,)), *layers])
    model.compile("sgd", "mse", jit_compile=False, **options)
    return model


@job(expect="epoch_overhead", says="steps_per_epoch", fixes=("repeat", "untuned"), cores=0.6)
def short_epochs_over_arrays(fix):
    x, y = np.ones((160, 4), "float32"), np.ones((160, 1), "float32")
    model = model_of(0.01)
    if fix:
        data = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(len(x)).batch(32)
        if fix == "repeat":
            model.fit(data.repeat(), steps_per_epoch=5, epochs=FOREVER, verbose=0)
        options = tf.data.Options()
        options.autotune.enabled = False
        model.fit(data.with_options(options), epochs=FOREVER, verbose=0)
    model.fit(x, y, epochs=FOREVER, verbose=0)  # here


@job(expect="epoch_overhead", says="next()", fixes=("iterator",), cores=0.6)
def short_epochs_in_a_custom_loop(fix):
    step = step_of(0.01)
    data = rows(3).shuffle(3).map(lambda x, y: x + 1, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
    batches = iter(data.repeat())
    for _ in range(FOREVER):
        for x in (next(batches) for _ in range(3)) if fix else data:  # here
            tfmetrics.record_step(loss=step(x))


@job(expect="input_bound", says="larger batches", fixes=("larger",), fixed_step=512, cores=2)
def tiny_steps_with_light_logging(fix):
    weights = tf.ones([256, 256])
    step = tf.function(lambda x: tf.reduce_mean(x @ weights))
    data = tf.data.Dataset.from_tensors(tf.ones([4096 if fix else 8, 256])).repeat()
    for x in data.map(tf.abs).prefetch(1):  # here
        loss = float(step(x))  # here
        tfmetrics.record_step(loss=loss)  # here
        json.dumps({"loss": loss})


@job(expect="small_batches", says="steps_per_execution", fixes=("32",), cores=1)
def tiny_steps_of_fit(fix):
    _small_model(steps_per_execution=32 if fix else 1).fit(rows(), verbose=0)  # here


@job(expect="small_batches", says="learning rate", fixes=("batches",), fixed_step=64, cores=1)
def training_on_one_sample_at_a_time(fix):
    x, y = np.ones((10**6, 4), "float32"), np.ones((10**6, 1), "float32")
    model_of(0.003).fit(x, y, batch_size=64 if fix else 1, epochs=FOREVER, verbose=0)  # here


@job(expect="small_batches", says="at a time", fixes=("batches",), fixed_step=64, cores=1)
def scoring_row_by_row(fix):
    score, size = tf.function(_small_model()), 64 if fix else 1
    table = np.ones((size * 1000, 4), "float32")
    while True:
        for start in range(0, len(table), size):
            score(table[start : start + size])  # here


@job(expect="small_batches", says="windows", fixes=("windows",), fixed_step=0.2, cores=1)
def series_given_as_one_sample(fix):
    series = np.ones((16_000, 1), "float32").reshape((-1, 100, 1) if fix else (1, -1, 1))
    model = keras.Sequential([keras.Input((None, 1)), keras.layers.GRU(8, return_sequences=True)])
    model.compile("sgd", "mse", jit_compile=False)
    if fix:
        data = tf.data.Dataset.from_tensor_slices((series, series)).batch(32).repeat()
        model.fit(data, verbose=0)
    model.fit(series, series, epochs=FOREVER, verbose=0)  # here


main(globals())
