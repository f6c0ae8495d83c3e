"""What counts as an overdue step. Real loops, whose clock is moved on instead of waited for."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

import tfmetrics

keras = tf.keras
X = np.ones((8, 1), "float32")
STALLED, EXCUSED, ENDED = "stalled", "excused", "ended"


def test_a_loop_with_a_with_block_in_its_body(pause):
    for step in range(3):
        with contextlib.nullcontext():
            tfmetrics.record_step()
            if step == 2:
                pause()
    pause()
    assert pause.seen == [STALLED, ENDED]


def test_a_loop_over_steps(pause):
    for step in tfmetrics.steps(range(5)):
        if step == 2:
            pause()
            break
    pause()
    assert pause.seen == [STALLED, ENDED]


def test_a_custom_loop(pause):
    for _ in range(1):
        for step in range(3):
            tfmetrics.record_step()
            if step == 2:
                pause()
        pause()  # between epochs
    pause()
    assert pause.seen == [STALLED, EXCUSED, ENDED]


def test_a_loop_that_reports_from_a_helper_and_has_returned(pause):
    def step():
        tfmetrics.record_step()

    def train():
        count = 0
        while count < 3:
            count += 1
            step()
            if count == 3:
                pause()

    train()
    pause()
    assert pause.seen == [STALLED, ENDED]


def test_a_loop_that_reports_from_a_generator_or_a_keras_callback(pause):
    def reported(count):
        for step in range(count):
            tfmetrics.record_step()
            yield step

    callback = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: tfmetrics.record_step())
    for step in reported(3):
        if step == 2:
            pause()
    pause()
    for step in range(3):
        keras.callbacks.CallbackList([callback]).on_epoch_end(step)
        if step == 2:
            pause()
    assert pause.seen == [STALLED, ENDED, STALLED]


def test_a_warm_up_and_steps_that_are_always_slow(pause):
    for _ in range(3):
        tfmetrics.record_step()
        pause()
    assert pause.seen == [EXCUSED] * 3


def test_a_checkpoint_a_trace_and_an_evaluation_within_the_loop(pause, tmp_path):
    class Slow(tf.train.experimental.PythonState):
        def serialize(self):
            pause()
            return ""

        def deserialize(self, text):
            raise NotImplementedError

    for step in range(3):
        tfmetrics.record_step()
        if step == 2:
            tf.train.Checkpoint(slow=Slow()).write(str(tmp_path / "checkpoint"))
            tf.function(pause, autograph=False)()
            for _ in range(1):
                tfmetrics.record_step(phase="evaluate")
                pause()
    assert pause.seen == [EXCUSED] * 3


def test_keras(pause):
    class Pauses(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs=None):
            if batch in (0, 3):  # a step may take as long again as the first, which compiled
                pause(seconds=5000 if batch else 1000)

        def on_test_batch_begin(self, batch, logs=None):
            pause()

        def on_epoch_end(self, epoch, logs=None):
            pause()
            raise KeyboardInterrupt

        def on_train_batch_end(self, batch, logs=None):
            """Makes Keras call these hooks synchronously."""

    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(KeyboardInterrupt):
        model.fit(
            X,
            X,
            2,
            validation_data=(X[:1], X[:1]),
            verbose=0,
            callbacks=[tfmetrics.keras.MetricsCallback(), Pauses()],
        )
    pause()
    assert pause.seen == [EXCUSED, STALLED, EXCUSED, EXCUSED, ENDED]
