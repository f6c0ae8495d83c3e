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


@job(expect="stalled", severity="critical", fixes=("timeout",))
def producer_that_waits_for_a_lock(fix):
    batches, lock = queue.Queue(2), threading.Lock()

    def produce():
        for number in itertools.count():
            if number in (100, 101):
                lock.acquire(timeout=1 if fix else -1)  # here
            batches.put(ROWS[0])

    threading.Thread(target=produce, daemon=True).start()
    step = step_of(0.01)
    while True:
        with contextlib.nullcontext():
            tfmetrics.record_step(loss=step(batches.get()))


@job(expect="stalled", says="first step", severity="critical", seconds=55)
def source_that_never_gives_a_batch(fix):
    def examples():
        threading.Event().wait()  # here
        yield ROWS

    data = tf.data.Dataset.from_generator(examples, output_signature=SPEC)
    model_of(0.01).fit(data.prefetch(2), verbose=0)


@job(expect="stalled", says="save", severity="critical", seconds=55)
def save_to_a_mount_that_is_gone(fix):
    class Mounted(keras.layers.Identity):
        def save_own_variables(self, store):
            threading.Event().wait()  # here

    saver = keras.callbacks.ModelCheckpoint("model.weights.h5", save_weights_only=True)
    model_of(0.01, Mounted()).fit(rows(50), epochs=3, verbose=0, callbacks=[saver])


@job(expect="stalled", says="between epochs", severity="critical", seconds=55)
def barrier_after_an_epoch(fix):
    step, others = step_of(0.01), threading.Barrier(2)
    for epoch in range(5):
        for x, _ in tfmetrics.steps(rows(40)):
            step(x)
        if epoch == 2:
            others.wait()  # here


@job(expect="stalled", says="retries", seconds=90, cores=1)
def login_that_is_tried_for_ever(fix):
    step = step_of(0.01)
    for number in tfmetrics.steps(itertools.count()):
        while number == 100:  # here
            hash(str(number))  # here
        step(ROWS[0])


@job(expect="input_ran_out", says="repeat", fixes=("repeat", "leave out"))
def one_pass_for_many_epochs(fix):
    data = rows(None if fix == "repeat" else 60)
    steps = None if fix == "leave out" else 200
    model_of(0.01).fit(data, steps_per_epoch=steps, epochs=FOREVER, verbose=0)  # here


@job(expect="not_learning", says="softmax", fixes=("units",))
def softmax_of_one_unit(fix):
    model = keras.Sequential([model_of(0.01), keras.layers.Dense(2 if fix else 1, "softmax")])
    model.compile("sgd", "mse", jit_compile=False)
    model.fit(rows().map(lambda x, y: (x, y * 0.3)), verbose=0)  # here


@job(expect="loss_not_finite", says="last good", severity="critical", fixes=("rate", "clipnorm"))
def learning_rate_too_high(fix):
    rate, clip = (1e-3 if fix == "rate" else 3.0), (1e-3 if fix == "clipnorm" else None)
    model = model_of(0.01, optimizer=keras.optimizers.SGD(rate, clipnorm=clip))
    model.fit(rows(), verbose=0)  # here


@job(expect="loss_not_finite", says="at step 150", severity="critical", fixes=("filter",))
def one_bad_row_in_a_custom_loop(fix):
    level, step = tf.Variable(0.0), step_of(0.01)
    data = rows(149).concatenate(rows(1).map(lambda x, y: (x * np.nan, y))).repeat()
    if fix:
        data = data.filter(lambda x, y: tf.reduce_all(tf.math.is_finite(x)))
    for x, _ in tfmetrics.steps(data):
        tfmetrics.record_values(loss=level.assign_add(step(x) / 100))  # here


@job(expect="memory_growth", says="limit", fixes=("numbers",), seconds=80)
def outputs_kept_for_later(fix):
    step, outputs = step_of(0.02), []
    for x, _ in tfmetrics.steps(rows()):
        output = np.full(40_000, step(x))
        outputs.append(float(output.mean()) if fix else output)


@job(expect="memory_growth", says="cache", fixes=("remove", "disk"))
def cache_of_decoded_video(fix):
    frames = tf.data.Dataset.range(10**7).map(lambda i: tf.fill([30_000], tf.cast(i, "float32")))
    if fix != "remove":
        frames = frames.cache("frames" if fix else "")  # here
    step = step_of(0.02)
    for frame in tfmetrics.steps(frames):
        step(frame)


@job(expect="memory_growth", says="shuffle", fixes=("smaller",))
def shuffle_of_decoded_video(fix):
    def decode(number):
        return device(tf.fill([30_000], tf.cast(number, "float32")), 0.02)

    frames = tf.data.Dataset.range(10**7).map(decode).shuffle(10 if fix else 10**7)  # here
    step = step_of(0.2)  # outlasts the decoding, so the buffer is the job's only fault
    for frame in tfmetrics.steps(frames):
        step(frame)


@job(expect="slowing", says="python", fixes=("latest",), cores=1, seconds=70)
def history_that_is_summed_at_each_step(fix):
    step, history = step_of(0.02), []
    for x, _ in tfmetrics.steps(rows()):
        history += [float(step(x))] * 1500
        del history[: -1500 if fix else 0]
        max(history)  # here


@job(expect="slowing", also="input_bound", says="input", severity="info", fixes=("fixed",))
def reader_that_seeks_from_the_start(fix):
    def examples():
        for number in itertools.count():
            time.sleep(0 if fix else number * 2e-5)  # here
            yield ROWS[0]

    step = step_of(0.01)
    for x in tfmetrics.steps(examples()):
        step(x)


@job(expect="slowing", says="compute", severity="info", fixes=("fixed",))
def memory_bank_that_only_grows(fix):
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def attend(bank):
        return device(bank, 0.01 + 2e-5 * tf.cast(tf.size(bank), tf.float64))

    for number in tfmetrics.steps(itertools.count(1)):
        attend(np.ones(1 if fix else number, "float32"))  # here


@job(expect="stalled", says="tf.while_loop", seconds=95, cores=1)
def compiled_loop_that_never_ends(fix):
    @tf.function(jit_compile=True)
    def settle(value):
        return tf.while_loop(lambda each: each != 0, lambda each: [each * 0.5], [value])[0]

    for number in itertools.count():
        loss = settle(tf.constant(float("inf") if number == 3000 else 1.0))  # here
        tfmetrics.record_step(loss=loss)
        time.sleep(0.001)


@job(expect="stalled", says="an op", seconds=95)
def op_that_blocks_before_training(fix):
    vocabulary = tf.queue.FIFOQueue(1, tf.string)
    vocabulary.dequeue()  # here
    model_of(0.01).fit(rows(), verbose=0)


main(globals())
