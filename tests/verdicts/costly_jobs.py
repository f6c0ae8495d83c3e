"""Jobs that lose time to something other than input."""

import concurrent.futures
import fcntl
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time

import numpy as np
import tensorflow as tf
from cases import job
from parts import FOREVER, ROWS, device, keras, main, model_of, rows, step_of

import tfmetrics


def _deep(x):
    for _ in range(30):
        x = tf.tanh(x) * 1.01 + 0.1
    return tf.reduce_mean(device(x, 0.005))


@job(expect="retracing", says="temperature", fixes=("tensor",), cores=1)
def schedule_as_a_python_float(fix):
    @tf.function
    def anneal(x, *, temperature):
        return _deep(x / temperature)

    for number in tfmetrics.steps(itertools.count(1)):
        heat = 1 + 1 / number
        anneal(ROWS[0], temperature=tf.constant(heat) if fix else heat)  # here


@job(expect="retracing", says="shape of its argument batch", fixes=("reduce",), cores=1)
def ragged_batches_in_a_dict(fix):
    class Trainer:
        @tf.function(reduce_retracing=bool(fix))
        def update(self, batch):
            return _deep(batch["tokens"])

    trainer = Trainer()
    for length in itertools.count(5):
        loss = trainer.update({"label": ROWS[1], "tokens": tf.ones([2, length])})  # here
        tfmetrics.record_step(loss=loss)


@job(expect="retracing", says="created each time", fixes=("once",), cores=1)
def wrapped_again_at_each_step(fix):
    def objective(x):  # here
        return _deep(x)

    once = tf.function(objective)
    while True:
        tfmetrics.record_step(loss=(once if fix else tf.function(objective))(ROWS[0]))


@job(expect="recompiling", says="encode", fixes=("pad", "plain"), cores=1)
def xla_with_any_length(fix):
    @tf.function(jit_compile=fix != "plain", input_signature=[tf.TensorSpec([None, 8])])
    def encode(x):
        return tf.reduce_sum(tf.nn.softmax(x @ tf.transpose(x)) @ x)

    other, wait = tf.function(tf.norm, jit_compile=True), step_of(0.01)
    other(ROWS[0])
    for length in tfmetrics.steps(itertools.cycle(range(2, 500))):
        encode(tf.ones([512 if fix == "pad" else length, 8]))  # here
        wait(ROWS[0])


@job(expect="predict_in_loop", says="predict_on_batch", fixes=("batch", "gather"), cores=1)
def agent_that_asks_for_each_action(fix):
    policy, learn = model_of(0.001), step_of(0.01)

    def act(state):
        if fix == "batch":
            return policy.predict_on_batch(state)
        return policy.predict(state, verbose=0)  # here

    states = np.ones((4000, 4), "float32")
    gathered = policy.predict(states, 4000, verbose=0) if fix == "gather" else None
    for number in tfmetrics.steps(range(4000)):
        learn(gathered[number : number + 1] if fix == "gather" else act(states[:1]))


@job(expect="fit_in_loop", says="train_on_batch", fixes=("batch",), cores=1)
def agent_that_fits_each_transition(fix):
    model = model_of(0.002)
    while True:
        if fix:
            model.train_on_batch(*ROWS)
        else:
            model.fit(*ROWS, verbose=0)  # here


@job(expect="graph_growth", says="placeholder", fixes=("placeholder",), cores=1)
def rate_assigned_anew_in_a_session(fix):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        weights, rate = v1.Variable(tf.ones([4, 1])), v1.Variable(0.1, trainable=False)
        loss = tf.reduce_mean(device(ROWS[0] @ weights, 0.005) ** 2)
        train = v1.train.GradientDescentOptimizer(rate).minimize(loss)
        set_rate = rate.assign(fed := v1.placeholder(tf.float32, []))
        session.run(v1.global_variables_initializer())
        for number in itertools.count(10):
            if fix:
                session.run(set_rate, {fed: 1 / number})
            else:
                session.run(rate.assign(1 / number))  # here
            session.run(train)


@job(expect="eager_execution", says="tf.function", fixes=("graph",), cores=1)
def recurrence_without_tf_function(fix):
    weights = tf.Variable(tf.eye(4))

    def unroll(state):
        with tf.GradientTape() as tape:
            for _ in range(40):
                state = tf.tanh(state @ weights)
            loss = tf.reduce_mean(state)
        weights.assign_sub(1e-3 * tape.gradient(loss, weights))
        return loss

    unroll = tf.function(unroll) if fix else unroll
    for x, _ in rows():
        loss = unroll(x)  # here
        tfmetrics.record_step(loss=loss)


@job(expect="eager_execution", says="run_functions_eagerly", fixes=("graph",), cores=1)
def debugging_switch_left_on(fix):
    tf.config.run_functions_eagerly(not fix)
    model = keras.Sequential([keras.layers.Dense(4, "tanh") for _ in range(6)])  # ReLUs may all die
    model.compile("adam", "mse")
    model.fit(rows(), verbose=0)  # here


@job(expect="checkpoint_bound", says="less often", fixes=("seldom",), cores=1)
def checkpoint_after_every_few_steps(fix):
    state = tf.train.Checkpoint(weights=[tf.Variable(tf.ones([200, 200])) for _ in range(100)])
    manager, step = tf.train.CheckpointManager(state, "saved", 1), step_of(0.01)
    for number in tfmetrics.steps(itertools.count()):
        step(ROWS[0])
        if number % (3000 if fix else 5) == 0:
            manager.save()  # here


@job(expect="checkpoint_bound", cores=1)
def whole_model_saved_in_a_callback(fix):
    model = model_of(0.01, *[keras.layers.Dense(4) for _ in range(40)])

    def keep(epoch, logs):
        model.save("model.keras")  # here

    keeper = keras.callbacks.LambdaCallback(on_epoch_end=keep)
    model.fit(rows(), steps_per_epoch=10, epochs=FOREVER, verbose=0, callbacks=[keeper])


@job(expect="evaluation_bound", says="validation_freq", fixes=("freq", "steps"))
def validation_larger_than_the_epoch(fix):
    less = {"freq": {"validation_freq": 20}, "steps": {"validation_steps": 10}}.get(fix, {})
    options = {"steps_per_epoch": 50, "epochs": FOREVER, "verbose": 0, **less}
    model_of(0.01).fit(rows(), validation_data=rows(200), **options)  # here


@job(expect="python_bound", says="less often", fixes=("seldom",), cores=1)
def logging_that_holds_the_gil(fix):
    step, record = step_of(0.02), [{"weight": number / 7} for number in range(25_000)]
    for number, (x, _) in enumerate(tfmetrics.steps(rows())):
        step(x)
        if not fix or number % 50 == 0:
            json.dumps(record)  # here


@job(expect="python_bound", says="holds the GIL", fixes=("process",), cores=2)
def thread_that_scores_beside_the_training(fix):
    def score():
        while True:
            sum(number * number for number in range(10**6))  # here

    worker = multiprocessing.get_context("fork").Process if fix else threading.Thread
    worker(target=score, daemon=True).start()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    layers = [keras.layers.Dense(size) for size in (512, 512, 512, 1)]
    model = keras.Sequential([keras.Input((4,)), *layers])
    model.compile("sgd", "mse", jit_compile=False)
    model.fit(rows(), steps_per_epoch=FOREVER, verbose=0)


@job(expect="python_bound", says="another thread", fixes=("thread",))
def upload_at_the_end_of_each_epoch(fix):
    def upload():
        time.sleep(1.2)  # here

    pool = concurrent.futures.ThreadPoolExecutor(2)
    uploader = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: pool.submit(upload) if fix else upload()
    )
    model_of(0.01).fit(rows(), steps_per_epoch=90, epochs=FOREVER, verbose=0, callbacks=[uploader])


@job(expect="python_bound", says="ProgbarLogger", fixes=("quiet",))
def progress_bar_on_a_slow_terminal(fix):
    read = "import os, time\nwhile os.read(0, 10): time.sleep(0.01)"
    terminal = subprocess.Popen([sys.executable, "-c", read], stdin=subprocess.PIPE)
    fcntl.fcntl(terminal.stdin, fcntl.F_SETPIPE_SZ, 4096)
    os.dup2(terminal.stdin.fileno(), 1)
    model_of(0.01).fit(rows(), steps_per_epoch=FOREVER, verbose=2 if fix else 1)  # here


main(globals())
