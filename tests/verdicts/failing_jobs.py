"""Jobs that hang, diverge, grow or slow down."""

import contextlib
import itertools
import queue
import threading
import time

import numpy as np
import tensorflow as tf
from cases import job
from parts import FOREVER, ROWS, SPEC, device, keras, main, model_of, rows, step_of

import tfmetrics


@job(expect="stalled", severity="critical", cures=("timeout",))
def producer_that_waits_for_a_lock(cure):
    batches, lock = queue.Queue(2), threading.Lock()

    def produce():
        for number in itertools.count():
            if number in (100, 101):
                lock.acquire(timeout=1 if cure else -1)  # here
            batches.put(ROWS[0])

    threading.Thread(target=produce, daemon=True).start()
    step = step_of(0.01)
    while True:
        with contextlib.nullcontext():
            tfmetrics.record_step(loss=step(batches.get()))


@job(expect="stalled", says="first step", severity="critical", seconds=55)
def source_that_never_gives_a_batch(cure):
    def examples():
        threading.Event().wait()  # here
        yield ROWS

    data = tf.data.Dataset.from_generator(examples, output_signature=SPEC)
    model_of(0.01).fit(data.prefetch(2), verbose=0)


@job(expect="stalled", says="save", severity="critical", seconds=55)
def save_to_a_mount_that_is_gone(cure):
    class Mounted(keras.layers.Identity):
        def save_own_variables(self, store):
            threading.Event().wait()  # here

    saver = keras.callbacks.ModelCheckpoint("model.weights.h5", save_weights_only=True)
    model_of(0.01, Mounted()).fit(rows(50), epochs=3, verbose=0, callbacks=[saver])


@job(expect="stalled", says="between epochs", severity="critical", seconds=55)
def barrier_after_an_epoch(cure):
    step, others = step_of(0.01), threading.Barrier(2)
    for epoch in range(5):
        for x, _ in tfmetrics.steps(rows(40)):
            step(x)
        if epoch == 2:
            others.wait()  # here


@job(expect="stalled", says="retries", seconds=90, cores=1)
def login_that_is_tried_for_ever(cure):
    step = step_of(0.01)
    for number in tfmetrics.steps(itertools.count()):
        while number == 100:  # here
            hash(str(number))  # here
        step(ROWS[0])


@job(expect="input_ran_out", says="repeat", cures=("repeat", "leave out"))
def one_pass_for_many_epochs(cure):
    data = rows(None if cure == "repeat" else 60)
    steps = None if cure == "leave out" else 200
    model_of(0.01).fit(data, steps_per_epoch=steps, epochs=FOREVER, verbose=0)  # here


@job(expect="not_learning", says="softmax", cures=("units",))
def softmax_of_one_unit(cure):
    model = keras.Sequential([model_of(0.01), keras.layers.Dense(2 if cure else 1, "softmax")])
    model.compile("sgd", "mse", jit_compile=False)
    model.fit(rows().map(lambda x, y: (x, y * 0.3)), verbose=0)  # here


@job(expect="loss_not_finite", says="last good", severity="critical", cures=("rate", "clipnorm"))
def learning_rate_too_high(cure):
    rate, clip = (1e-3 if cure == "rate" else 3.0), (1e-3 if cure == "clipnorm" else None)
    model = model_of(0.01, optimizer=keras.optimizers.SGD(rate, clipnorm=clip))
    model.fit(rows(), verbose=0)  # here


@job(expect="loss_not_finite", says="at step 150", severity="critical", cures=("filter",))
def one_bad_row_in_a_custom_loop(cure):
    level, step = tf.Variable(0.0), step_of(0.01)
    data = rows(149).concatenate(rows(1).map(lambda x, y: (x * np.nan, y))).repeat()
    if cure:
        data = data.filter(lambda x, y: tf.reduce_all(tf.math.is_finite(x)))
    for x, _ in tfmetrics.steps(data):
        tfmetrics.record_values(loss=level.assign_add(step(x) / 100))  # here


@job(expect="memory_growth", says="limit", cures=("numbers",), seconds=80)
def outputs_kept_for_later(cure):
    step, outputs = step_of(0.02), []
    for x, _ in tfmetrics.steps(rows()):
        output = np.full(40_000, step(x))
        outputs.append(float(output.mean()) if cure else output)


@job(expect="memory_growth", says="cache", cures=("remove", "disk"))
def cache_of_decoded_video(cure):
    frames = tf.data.Dataset.range(10**7).map(lambda i: tf.fill([30_000], tf.cast(i, "float32")))
    if cure != "remove":
        frames = frames.cache("frames" if cure else "")  # here
    step = step_of(0.02)
    for frame in tfmetrics.steps(frames):
        step(frame)


@job(expect="memory_growth", says="shuffle", cures=("smaller",))
def shuffle_of_decoded_video(cure):
    def decode(number):
        return device(tf.fill([30_000], tf.cast(number, "float32")), 0.02)

    frames = tf.data.Dataset.range(10**7).map(decode).shuffle(10 if cure else 10**7)  # here
    step = step_of(0.2)  # outlasts the decoding, so the buffer is the job's only fault
    for frame in tfmetrics.steps(frames):
        step(frame)


@job(expect="slowing", says="python", cures=("latest",), cores=1, seconds=70)
def history_that_is_summed_at_each_step(cure):
    step, history = step_of(0.02), []
    for x, _ in tfmetrics.steps(rows()):
        history += [float(step(x))] * 1500
        del history[: -1500 if cure else 0]
        max(history)  # here


@job(expect="slowing", also="input_bound", says="input", severity="info", cures=("fixed",))
def reader_that_seeks_from_the_start(cure):
    def examples():
        for number in itertools.count():
            time.sleep(0 if cure else number * 2e-5)  # here
            yield ROWS[0]

    step = step_of(0.01)
    for x in tfmetrics.steps(examples()):
        step(x)


@job(expect="slowing", says="compute", severity="info", cures=("fixed",))
def memory_bank_that_only_grows(cure):
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def attend(bank):
        return device(bank, 0.01 + 2e-5 * tf.cast(tf.size(bank), tf.float64))

    for number in tfmetrics.steps(itertools.count(1)):
        attend(np.ones(1 if cure else number, "float32"))  # here


main(globals())
