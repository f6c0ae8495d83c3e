"""Services, whose requests run in a pool of threads."""

import contextlib
import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf
from cases import job
from parts import ROWS, device, keras, main, model_of, step_of


def _serve(handler, pause=0.02, clients=1):
    def ask():
        for number in numbers:
            with contextlib.suppress(tf.errors.OpError):
                pool.submit(handler, number).result()
            time.sleep(pause)

    numbers, pool = itertools.count(), ThreadPoolExecutor(8)
    for _ in range(clients):
        threading.Thread(target=ask, daemon=True).start()
    threading.Event().wait()


def _deep(x, depth=30):
    for _ in range(depth):
        x = tf.tanh(x) * 1.01 + 0.1
    return x


@job(expect="loading_in_loop", says="once", fixes=("once",), cores=1)
def model_opened_in_the_handler(fix):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.save("ranker.keras")

    def handle(number):
        (model if fix else keras.models.load_model("ranker.keras"))(ROWS[0])  # here

    _serve(handle, pause=0.1)


@job(expect="cold_start", says="sample input", fixes=("warm up",), cores=0.6, seconds=60)
def new_versions_that_serve_at_once(fix):
    module = tf.Module()
    module.score = tf.function(lambda x: _deep(x, 300), input_signature=[tf.TensorSpec([8, 4])])
    tf.saved_model.save(module, "ranker/0")
    live = [module]

    def follow():
        for version in itertools.count(1):
            os.symlink("0", f"ranker/{version}")
            fresh = tf.saved_model.load(f"ranker/{version}")  # here
            if fix:
                fresh.score(ROWS[0])
            live[0] = fresh
            time.sleep(5)

    threading.Thread(target=follow, daemon=True).start()
    _serve(lambda number: live[0].score(ROWS[0]))


@job(expect="calls_failing", says="InvalidArgumentError", fixes=("check",))
def ids_outside_the_vocabulary(fix):
    table = tf.ones([90, 4])
    embed = tf.function(lambda ids: tf.gather(table, ids))

    def handle(number):
        if not fix or number * 7 % 100 < 90:
            embed(tf.constant([number * 7 % 100]))  # here

    _serve(handle)


@job(expect="stalled", says="not returned", severity="critical", fixes=("timeout",))
def one_request_that_never_returns(fix):
    def look_up(number):
        if number == 100:
            threading.Event().wait(0.5 if fix else None)

    score = tf.function(lambda number: tf.numpy_function(look_up, [number], []) and number)

    def handle(number):
        score(tf.constant(number))  # here

    _serve(handle, pause=0.3, clients=8)


@job(expect="retracing", says="top_k", fixes=("tensor",))
def quiet_service_with_a_python_argument(fix):
    @tf.function
    def rank(x, top_k):
        return _deep(x) * tf.cast(top_k, tf.float32)

    def handle(number):
        rank(ROWS[0], tf.constant(number) if fix else number)  # here

    _serve(handle, pause=0.6)


@job(expect="predict_in_loop", says="predict_on_batch", fixes=("batch",))
def quiet_service_that_calls_predict(fix):
    model = model_of(0.002)

    def handle(number):
        if fix:
            return model.predict_on_batch(ROWS[0])
        return model.predict(ROWS[0], verbose=0)  # here

    _serve(handle, pause=0.5)


@job(expect="memory_growth", says="limit", fixes=("numbers",), seconds=90)
def answers_cached_for_ever(fix):
    step, answers = step_of(0.005), {}

    def handle(number):
        answer = np.full(40_000, step(ROWS[0]))
        answers[number] = float(answer.mean()) if fix else answer

    _serve(handle)


@job()
def busy_service_with_a_rare_error(fix):
    score = tf.function(lambda x: tf.debugging.check_numerics(device(x, 0.02), "input"))
    _serve(lambda number: score(ROWS[0] * (np.nan if number % 500 == 499 else 1)), 0.005, 3)


main(globals())
