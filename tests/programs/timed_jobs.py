"""Jobs that time themselves. Each prints its own account beside that of tfmetrics."""

import collections
import contextlib
import ctypes
import json
import os
import sys
import threading
import time

import numpy as np
import tensorflow as tf

import tfmetrics

keras = tf.keras
ROWS = np.ones((8, 4), "float32"), np.ones((8, 1), "float32")
SPEC = tf.TensorSpec([8, 4]), tf.TensorSpec([8, 1])
own = collections.Counter()
marks, device_began, kept = [], [], []


def mark():
    """The figures are compared from the first call to the second."""
    marks.append((time.monotonic(), own.copy(), tfmetrics.status()))


@contextlib.contextmanager
def timed(activity):
    began = time.monotonic()
    yield
    own[activity] += time.monotonic() - began


def slowly(seconds, count=10**6):
    def batches():
        for _ in range(count):
            time.sleep(seconds)
            yield ROWS

    return tf.data.Dataset.from_generator(batches, output_signature=SPEC)


def untuned(data):
    """Freeing a tuned iterator may block for seconds, at a place where no job can time it."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return data.with_options(options)


def device(x, seconds):
    """Waits inside the graph, as for a GPU."""

    def wait(x):
        device_began.append(time.monotonic())
        time.sleep(seconds)

    with tf.control_dependencies([tf.numpy_function(wait, [x], [])]):
        return tf.identity(x)


def count_step(began, activity="compute"):
    """A step that fetches its own batch waits for input until its device begins."""
    first = min(each for each in device_began if each > began)  # of the replicas
    own["input"] += first - began
    own[activity] += time.monotonic() - first


def step_of(seconds):
    step = tf.function(lambda x: tf.reduce_mean(device(x, seconds)))
    # Read, since TensorFlow 2.17 deadlocks if a call is queued behind an op in Python.
    step(ROWS[0]).numpy()
    return step


def model_of(seconds, **options):
    class Device(keras.layers.Layer):
        def call(self, x):
            return device(x, seconds)

        def compute_output_shape(self, shape):
            return shape

    model = keras.Sequential([keras.Input((4,)), Device(), keras.layers.Dense(1)])
    model.compile("sgd", "mse", jit_compile=False, **options)
    return model


def beside_other_iterators(share, steps=120):
    others = [iter(tf.data.Dataset.range(10**6).prefetch(2)) for _ in range(2)]
    batches, step = iter(slowly(0.06)), step_of(0.06 * (1 - float(share)))
    tfmetrics.record_step(phase="evaluate", loss=1)
    for number in range(int(steps)):
        if number == 5:
            mark()
        with timed("input"):
            x, _ = next(batches)
            [next(each) for each in others]
        with timed("compute"):
            tfmetrics.record_step(loss=step(x))
    mark()  # before the iterators are freed, which the job does not time


def unrecorded_script():
    weight = tf.Variable(1.0)

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(device(x, 0.03) * weight)
        weight.assign_sub(0.01 * tape.gradient(loss, weight))

    def batches():
        for _ in range(150):
            with timed("input"):
                time.sleep(0.025)
            yield ROWS[0]

    for number, x in enumerate(batches()):
        if number == 10:
            mark()
        with timed("compute"):
            step(x)
        with timed("python"):
            time.sleep(0.015)


def custom_loop_with_everything():
    step, state = step_of(0.03), [tf.Variable(tf.ones([300, 300])) for _ in range(150)]
    checkpoint = tf.train.Checkpoint(state=state)
    mark()
    for _ in range(3):
        for _ in tfmetrics.steps(range(30)):
            with timed("compute"):
                step(ROWS[0])
            with timed("python"):
                time.sleep(0.02)
        with timed("evaluation"):
            for _ in tfmetrics.steps(range(15), "evaluate"):
                step(ROWS[0])
        with timed("checkpoint"):
            for _ in range(2):
                checkpoint.write("saved")
        with timed("tracing"):
            tf.function(lambda x: [x + number for number in range(400)]).get_concrete_function(
                SPEC[0]
            )
    with timed("idle"):
        time.sleep(1.5)


class Stopwatch(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 1:
            mark()

    def on_train_batch_begin(self, batch, logs=None):
        self.began = time.monotonic()

    def on_train_batch_end(self, batch, logs=None):
        count_step(self.began)

    def on_train_end(self, logs=None):
        mark()

    def on_test_begin(self, logs=None):
        self.began = time.monotonic()

    def on_test_end(self, logs=None):
        own["evaluation"] += time.monotonic() - self.began


def fit_with_validation_and_saves():
    model = model_of(0.06)

    def after_epoch(epoch, logs):
        with timed("checkpoint"):
            for _ in range(8):
                model.save("model.keras")
        with timed("python"):
            time.sleep(0.4)

    callbacks = [Stopwatch(), keras.callbacks.LambdaCallback(on_epoch_end=after_epoch)]
    held_out = untuned(tf.data.Dataset.from_tensors(ROWS).repeat(8))
    model.fit(slowly(0.13), steps_per_epoch=15, epochs=8, validation_data=held_out, verbose=0,
              callbacks=callbacks)  # fmt: skip
    (began, before, _), (ended, after, _) = marks
    # What Keras does between an epoch's parts is Python too.
    after["python"] += (
        ended - began - sum((after - before)[name] for name in tfmetrics.status().time)
    )


def short_epochs_of_slow_batches():
    data = untuned(slowly(0.1, 20).apply(tf.data.experimental.assert_cardinality(20)))
    held_out = untuned(tf.data.Dataset.from_tensors(ROWS))
    model = model_of(0.003)
    model.fit(data, epochs=14, validation_data=held_out, verbose=0, callbacks=[Stopwatch()])


def short_epochs_that_fetch_in_their_graph():
    """No two seconds pass without an evaluation, and one counter holds the waits of both."""
    step = tf.function(lambda batches: device(next(batches)[0], 0.04))
    training, held_out = iter(untuned(slowly(0.04))), iter(untuned(slowly(0.02)))
    for epoch in range(12):
        if epoch == 1:
            mark()
        for _ in tfmetrics.steps(range(10)):
            began = time.monotonic()
            step(training)
            count_step(began)
        for _ in tfmetrics.steps(range(8), "evaluate"):
            began = time.monotonic()
            step(held_out)
            count_step(began, "evaluation")
    mark()


def scoring(method):
    class Timer(keras.callbacks.Callback):
        def on_test_batch_begin(self, batch, logs=None):
            if batch == 5:
                mark()
                self.began = time.monotonic()

        def on_test_batch_end(self, batch, logs=None):
            if batch >= 5:
                count_step(self.began)
                self.began = time.monotonic()
            if batch == 65:
                mark()

        on_predict_batch_begin, on_predict_batch_end = on_test_batch_begin, on_test_batch_end

    getattr(model_of(0.03), method)(untuned(slowly(0.06, 70)), verbose=0, callbacks=[Timer()])


def callback_that_keeps_the_gil():
    def hold(epoch, logs):
        with timed("python"):
            ctypes.PyDLL(None).sleep(3 if epoch == 2 else 0)

    callbacks = [Stopwatch(), keras.callbacks.LambdaCallback(on_epoch_end=hold)]
    model_of(0.02).fit(untuned(slowly(0.01, 30)), epochs=4, verbose=0, callbacks=callbacks)


def loop_after_a_fit_that_fetches_in_its_graph():
    step, model = step_of(0.03), model_of(0.002, steps_per_execution=8)
    model.fit(slowly(0.05, 96), steps_per_epoch=96, verbose=0)
    for number in tfmetrics.steps(range(120)):
        if not number:
            mark()
        with timed("compute"):
            step(ROWS[0])


def two_replicas():
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def mirrored():
    strategy = two_replicas()
    step = tf.function(lambda x: strategy.run(lambda part: device(part, 0.04), [x]))
    kept.append(batches := iter(strategy.experimental_distribute_dataset(slowly(0.15))))
    for number in range(60):
        if number == 5:
            mark()
        with timed("input"):
            x, _ = next(batches)
        with timed("compute"):
            step(x)
            tfmetrics.record_step()
    mark()


def mirrored_that_fetches_in_its_graph(loading):
    strategy = two_replicas()
    batches = iter(strategy.experimental_distribute_dataset(slowly(float(loading))))
    kept.append(batches)
    step = tf.function(lambda: strategy.run(lambda x, y: device(x, 0.04), next(batches)))
    for number in tfmetrics.steps(range(120)):
        if number == 30:
            mark()
        began = time.monotonic()
        step()
        count_step(began)
    mark()


def session_with_feeds():
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x, weights = v1.placeholder(tf.float32, [8, 4]), v1.Variable(tf.ones([4, 1]))
        train = v1.train.AdamOptimizer().minimize(tf.reduce_mean(device(x, 0.03) @ weights))
        session.run(v1.global_variables_initializer())
        for number in range(150):
            if number == 5:
                mark()
            with timed("compute"):
                session.run(train, {x: ROWS[0]})
            with timed("python"):
                time.sleep(0.012)
        mark()


def asynchronous_device(reader):
    """The device is never idle, so all the time is its own."""
    tf.config.experimental.set_synchronous_execution(False)
    step = step_of(0.05)
    loss = step(ROWS[0])
    for number in tfmetrics.steps(time.sleep(0.03) or each for each in range(160)):
        if number == 30:
            mark()
        np.asarray(loss) if reader == "numpy" else float(loss)
        loss = step(ROWS[0])
    own["compute"] += time.monotonic() - marks[0][0]


def beside_a_thread_that_holds_the_gil(work, seconds=25):
    """The graph times itself, and all else is the wait for the GIL, or a little Python."""
    tf.config.threading.set_intra_op_parallelism_threads(1)  # so that each thread has a core
    record = [{"weight": number / 7} for number in range(25_000)]

    def hold():
        while True:
            json.dumps(record) if work == "in_c" else [each for each in record if not each]

    @tf.function
    def step(x):
        with tf.control_dependencies([began := tf.timestamp()]):
            x = tf.identity(x)
        with tf.control_dependencies([square := x @ x]):
            return tf.timestamp() - began, square

    threading.Thread(target=hold, daemon=True).start()
    x, began = tf.ones([700, 700]), time.monotonic()
    for _ in tfmetrics.steps(range(10**6)):
        own["compute"] += float(step(x)[0])
        if not marks and time.monotonic() > began + 3:
            mark()
        if time.monotonic() > began + seconds:
            break
    own["python"] = time.monotonic() - marks[0][0] - own["compute"] + marks[0][1]["compute"]


globals()[sys.argv[1]](*sys.argv[2:])
mark()
(began, own_before, before), (ended, own_after, after) = marks[:2]
account = {
    "wall": ended - began,
    "own": {name: own_after[name] - own_before[name] for name in after.time},
    "told": {name: after.time[name] - before.time[name] for name in after.time},
    "findings": [[each.kind, each.severity] for each in tfmetrics.status().all_findings()],
}
print(json.dumps(account), flush=True)
# TensorFlow deadlocks if it frees a strategy's iterator while that waits for a generator.
os._exit(0)
