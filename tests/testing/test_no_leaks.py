"""A failure names the kind of memory and the line."""

import sys

import numpy as np
import pytest
import tensorflow as tf

import tfmetrics
from tfmetrics._instrumentation import _allocations

MIB = 2**20


def tensor():
    return tf.fill([2 * MIB], 1.0)


def array():
    return np.ones(MIB)


def objects():
    return [(str(number), number) for number in range(12_000)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "kind"), [(tensor, "tensors"), (array, "arrays"), (objects, "Python objects")]
)
def test_what_was_kept_and_where(streamz, make, kind):
    kept = [make()]
    with pytest.raises(AssertionError) as caught, streamz.no_leaks():
        kept.append(make())
    message = str(caught.value)
    assert message.startswith("expected no leak over 2.0 MiB, but the block kept")
    assert kind in message.splitlines()[1]
    if make is tensor or _allocations._IS_STOP_SAFE or sys.version_info < (3, 12):
        assert f"test_no_leaks.py:{make.__code__.co_firstlineno + 1}: return" in message


def test_garbage_and_what_is_allowed_pass(streamz):
    tensor()
    with streamz.no_leaks():
        cycle = [tensor(), array()]
        cycle.append(cycle)
        del cycle
    with streamz.no_leaks(at_most=10 * MIB):
        kept = array()
    assert kept.any()


def test_the_start_of_tensorflow_is_not_called_a_leak(launch):
    job = """
import tensorflow as tf, tfmetrics
with tfmetrics.Streamz().no_leaks(at_most=0):
    tf.ones([2]) + 1
"""
    assert (
        "AssertionError: cannot tell whether"
        in launch(sys.executable, "-c", job).ends_with(1).stderr
    )


def test_an_error_in_the_block_ends_the_trace(streamz):
    with pytest.raises(KeyError), streamz.no_leaks():
        raise KeyError
    assert _allocations._running is None


@pytest.mark.parametrize("limit", [-1, float("nan"), "1 MiB"])
def test_a_bad_limit_is_refused(streamz, limit):
    with pytest.raises(tfmetrics.Error, match="at_most"):
        streamz.no_leaks(at_most=limit)
