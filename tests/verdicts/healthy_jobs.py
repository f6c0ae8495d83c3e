"""Jobs that look suspicious for a while, and may get nothing above info."""

import itertools
import random
import time

import numpy as np
import tensorflow as tf
from cases import job
from parts import FOREVER, ROWS, generated, keras, main, model_of, rows, spin, step_of, two_replicas

import tfmetrics


def _slowly(count, seconds):
    def examples():
        for _ in range(count):
            time.sleep(seconds)
            yield ROWS

    return generated(examples)


@job()
def large_shuffle_buffer_that_fills_once(fix):
    data = _slowly(1000, 0.022).concatenate(rows()).shuffle(1000)
    model_of(0.01).fit(data, verbose=0)


@job()
def long_first_epoch_into_a_cache(fix):
    step, data = step_of(0.01), _slowly(500, 0.05).cache().shuffle(10)
    for _ in range(FOREVER):
        for x, _ in tfmetrics.steps(data):
            step(x)


@job(cores=1)
def twelve_buckets_of_lengths(fix):
    @tf.function
    def step(x):
        for _ in range(100):
            x = tf.tanh(x)
        return x

    wait = step_of(0.01)
    for number in tfmetrics.steps(itertools.count()):
        wait(step(tf.ones([2 ** random.randint(0, min(11, number // 60))])))


@job(cores=1)
def search_with_a_new_custom_step_for_each_trial(fix):
    wait = step_of(0.005)

    def trial(width):
        layers = [keras.layers.Dense(width) for _ in range(6)]
        model, optimizer = keras.Sequential(layers), keras.optimizers.Adam()

        @tf.function
        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(model(x) ** 2)
            optimizer.apply_gradients(
                zip(tape.gradient(loss, model.weights), model.weights, strict=True)
            )
            return wait(loss)

        for x, _ in rows(100):
            tfmetrics.record_step(loss=step(x))

    for width in range(4, 200):
        trial(width)


@job(also="epoch_overhead", cores=1)
def short_folds_with_predictions(fix):
    x, y = np.ones((800, 4), "float32"), np.ones((800, 1), "float32")
    for _ in range(FOREVER):
        model = model_of(0.01)
        model.fit(x, y, epochs=4, validation_split=0.2, verbose=0)
        model.predict(x[:160], verbose=0)


@job()
def one_long_evaluation_in_a_custom_loop(fix):
    step = step_of(0.01)
    for number, (x, _) in enumerate(rows()):
        tfmetrics.record_step(loss=step(x))
        if number == 400:
            for held_out, _ in rows(2200):
                step(held_out)


@job()
def pause_between_stages_of_one_loop(fix):
    def train(count):
        step = step_of(0.01)
        for x, _ in rows(count):
            tfmetrics.record_step(loss=step(x))

    for count in (200, None):
        train(count)
        time.sleep(33)


@job()
def steps_of_eight_seconds(fix):
    model_of(8).fit(rows(), verbose=0)


@job()
def finished_but_still_alive(fix):
    model_of(0.01).fit(rows(100), epochs=2, validation_data=rows(10), verbose=0)
    time.sleep(FOREVER)


@job()
def interrupted_and_left_at_a_prompt(fix):
    def interrupt(epoch, logs):
        raise KeyboardInterrupt

    try:
        callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=interrupt)]
        model_of(0.01).fit(rows(100), epochs=2, verbose=0, callbacks=callbacks)
    except KeyboardInterrupt:
        time.sleep(FOREVER)


@job(also="epoch_overhead", cores=0.6)
def short_epochs_with_a_progress_bar_and_saves(fix):
    x, y = np.ones((1600, 4), "float32"), np.ones((1600, 1), "float32")
    callbacks = [
        keras.callbacks.ModelCheckpoint("model.keras"),
        keras.callbacks.CSVLogger("log.csv"),
    ]
    model_of(0.01).fit(x, y, epochs=FOREVER, validation_split=0.1, callbacks=callbacks)


@job(cores=2)
def eager_steps_of_large_ops(fix):
    weights = tf.random.normal([900, 900]) / 30
    for _ in tfmetrics.steps(itertools.count()):
        tf.tanh(weights @ weights @ weights)


@job()
def busy_loader_that_keeps_up(fix):
    data = _slowly(FOREVER, 0.015).prefetch(4)
    model_of(0.02, steps_per_execution=5).fit(data, verbose=0)


@job(cores=1)
def loader_that_computes_behind_long_steps(fix):
    def batches():
        while True:
            spin(0.2)
            yield ROWS

    model_of(0.4).fit(generated(batches).prefetch(2), steps_per_epoch=FOREVER, verbose=0)


@job(cores=1)
def scoring_in_large_chunks(fix):
    model, chunk = model_of(0.01), np.ones((6400, 4), "float32")
    while True:
        model.predict(chunk, verbose=0)


@job(cores=0.6)
def replicas_whose_loader_keeps_up(fix):
    with two_replicas().scope():
        model = model_of(0.04)
    model.fit(_slowly(FOREVER, 0.02).prefetch(2), steps_per_epoch=FOREVER, verbose=0)


@job()
def loss_on_a_plateau(fix):
    model_of(0.01, optimizer=keras.optimizers.SGD(0.05)).fit(rows(50), epochs=FOREVER, verbose=0)


def _asynchronous_step():
    tf.config.experimental.set_synchronous_execution(False)
    return step_of(0.05)


@job()
def loss_read_by_numpy_from_an_asynchronous_device(fix):
    step = _asynchronous_step()
    for _ in tfmetrics.steps(itertools.count()):
        np.asarray(step(ROWS[0]))


@job()
def loader_hidden_behind_an_asynchronous_device(fix):
    step = _asynchronous_step()
    loss = step(ROWS[0])
    for _ in tfmetrics.steps(time.sleep(0.03) for _ in itertools.count()):
        float(loss)
        loss = step(ROWS[0])


main(globals())
