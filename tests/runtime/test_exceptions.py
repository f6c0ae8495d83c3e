"""What is read from real exceptions of TensorFlow, NumPy and Python."""

import numpy
import pytest
import tensorflow as tf

from tfmetrics._introspection import _exceptions


def raised(action):
    with pytest.raises(Exception) as caught:
        action()
    return caught.value


@tf.function
def add_three(x):
    return x + tf.ones(3)


def rows():
    yield 1.0
    raise KeyError("row")


@pytest.mark.parametrize(
    ("action", "beginning", "memory"),
    [
        (lambda: open("/no/file"), "[Errno 2] No such file or directory: '/no/file'", None),  # noqa: SIM115 - it raises
        (lambda: numpy.ones([2**24, 2**24]), "cannot allocate an array of shape (16777216", "host"),
        (lambda: tf.function(tf.gather)(tf.ones(2), tf.constant(7)), "indices = 7 is not", None),
        (lambda: add_three(tf.ones(2)), "ValueError: Dimension", None),
        (lambda: list(tf.data.Dataset.from_generator(rows, tf.float32)), "KeyError: 'row'", None),
    ],
)
def test_a_message_begins_with_what_went_wrong(action, beginning, memory):
    error = raised(action)
    assert _exceptions.message(error).startswith(beginning)
    assert _exceptions.exhausted_memory(error) == memory
    assert _exceptions.location(error).file == __file__


@pytest.mark.parametrize(
    ("text", "memory"),
    [
        ("OOM when allocating tensor on /task:0/device:GPU:0 by allocator GPU_0_bfc", "device"),
        ("OOM when allocating tensor on /task:0/device:GPU:0 by allocator gpu_host_bfc", "host"),
        ("Out of memory while trying to allocate 123 bytes.", "unknown"),
        ("checkpoint.data; No space left on device", None),
    ],
)
def test_an_exhausted_resource_is_memory_only_if_it_says_so(text, memory):
    error = tf.errors.ResourceExhaustedError(None, None, text)
    assert _exceptions.exhausted_memory(error) == memory


def test_a_message_is_one_short_line_of_valid_text():
    message = _exceptions.message(ValueError("\x1b[1ma\udcff\nb" + "c" * 10**6))
    assert message.startswith("a\\udcff bccc") and len(message) == 500
