"""A call that does not return is reported while other threads answer. The clock is moved on."""

import contextlib
import threading

import numpy as np
import pytest
import tensorflow as tf
from support import wait_until

import tfmetrics

keras = tf.keras
GOOD, BAD = np.ones((1, 2), "float32"), -np.ones((1, 2), "float32")


class Service:
    """Its model blocks on negative inputs, until the test ends."""

    def __init__(self, recorder):
        self._recorder = recorder
        self._blocked, self._released, self._threads = threading.Semaphore(0), threading.Event(), []

    def block_if_bad(self, x):
        if x[0, 0] < 0:
            self._blocked.release()
            self._released.wait()
        return x

    def model(self, name="net"):
        def lookup(x):
            return tf.ensure_shape(tf.numpy_function(self.block_if_bad, [x], tf.float32), x.shape)

        layers = [keras.layers.Lambda(lookup, output_shape=(2,)), keras.layers.Dense(2)]
        return keras.Sequential([keras.Input((2,)), *layers], name=name)

    def hang(self, call):
        self._threads.append(threading.Thread(target=call, args=(BAD,)))
        self._threads[-1].start()
        assert self._blocked.acquire(timeout=60)

    def wait(self, seconds):
        with self._recorder.aggregator() as aggregator:
            aggregator.birth -= seconds

    def close(self):
        self._released.set()
        for thread in self._threads:
            thread.join()


@pytest.fixture
def service(watcher):
    with contextlib.closing(Service(watcher.recorder)) as service:
        yield service


def stalls():
    return [each for each in tfmetrics.findings() if each.kind == "stalled"]


def predict_in_a_callback(service, model, x):
    hook = keras.callbacks.LambdaCallback(on_predict_end=lambda _: service.block_if_bad(x))
    model.predict(GOOD, verbose=0, callbacks=[hook])


def predict_from_a_generator(service, model, x):
    model.predict(((service.block_if_bad(each),) for each in [GOOD, GOOD, GOOD, x]), verbose=0)


def predict_with_our_callback(service, model, x):
    model.predict(x, verbose=0, callbacks=[tfmetrics.keras.MetricsCallback()])


CALLS = {
    "predict": lambda service, model, x: model.predict(x, verbose=0),
    "predict with our callback": predict_with_our_callback,
    "predict from a generator": predict_from_a_generator,
    "predict in a callback": predict_in_a_callback,
    "predict_on_batch": lambda service, model, x: model.predict_on_batch(x),
    "__call__": lambda service, model, x: model(x),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", CALLS)
@pytest.mark.parametrize("options", ["keras", "no keras", "router", "after fit"])
def test_a_hung_call_is_reported_while_another_thread_answers(session, service, options, kind):
    model = service.model()
    if options == "router":
        tfmetrics.router()
    elif options == "after fit":
        model.compile("sgd", "mse")
        model.fit(GOOD, GOOD, verbose=0)
    else:
        session.configure(keras=options == "keras")

    def call(x):
        CALLS[kind](service, model, x)

    call(GOOD)
    service.hang(call)
    assert stalls() == []

    def answer_later():  # with prefetching, the hung call may still have had steps to make
        service.wait(200)
        call(GOOD)
        # Stacks are captured a few times a second by the real clock, so the line may come later.
        found = stalls()
        return found if all(each.location for each in found) else []

    (found,) = wait_until(answer_later, seconds=10)
    assert found.summary.startswith(f"A call of net.{kind.split()[0]} has not returned")
    assert (found.severity, found.location.file) == ("critical", __file__)


def test_a_first_call_that_may_be_compiling_does_not_hide_a_later_one(service):
    new, warm = service.model("new"), service.model("warm")
    warm(GOOD)
    service.hang(new)
    service.hang(warm)
    service.wait(200)
    warm(GOOD)
    assert "warm.__call__" in stalls()[0].summary


def test_a_long_predict_that_keeps_making_steps_has_not_hung(service):
    model, seen = service.model(), []

    def look(batch, logs=None):
        service.wait(10)
        seen.extend(stalls())

    model.predict(GOOD, verbose=0)
    hook = keras.callbacks.LambdaCallback(on_predict_batch_end=look)
    model.predict(np.ones((20, 2), "float32"), batch_size=1, verbose=0, callbacks=[hook])
    assert seen == []
