import time

import pytest
import tensorflow as tf
from support import wait_until

import tfmetrics


@pytest.fixture(autouse=True)
def watcher(session, caplog):
    """It must log no fault."""
    yield session.watch()
    assert [
        each.getMessage() for each in caplog.get_records("call") if each.name == "tfmetrics"
    ] == []


@pytest.fixture(scope="module")
def model():
    """A call that takes the given seconds, as on a GPU."""
    wait = tf.function(lambda seconds: [tf.numpy_function(time.sleep, [seconds], []), seconds][1])
    wait(tf.constant(0.0, tf.float64))

    def call(seconds=0.0):
        wait(tf.constant(seconds, tf.float64))

    return call


@pytest.fixture
def counted():
    """Waits for this many requests, and returns their counts by route and status."""

    def read():
        return {key: n for key, n in tfmetrics.snapshot()["/tfmetrics/requests"].cells.items() if n}

    def wait_for(count):
        wait_until(lambda: sum(read().values()) >= count)
        assert tfmetrics.status().requests_in_progress == 0
        return read()

    return wait_for
