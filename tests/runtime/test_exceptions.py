"""What is read from real exceptions of TensorFlow, NumPy and Python."""

import subprocess
from pathlib import Path

import numpy
import pytest
import tensorflow as tf

from tfmetrics._introspection import _causes, _exceptions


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
    assert _causes.of(error)[1] == memory
    assert _exceptions.location(error).file == __file__


@pytest.mark.parametrize(
    ("text", "memory"),
    [
        ("OOM when allocating tensor on /task:0/device:GPU:0 by allocator GPU_0_bfc", "device"),
        ("OOM when allocating tensor on /task:0/device:GPU:0 by allocator gpu_host_bfc", "host"),
        ("Out of memory while trying to allocate 123 bytes.", "unknown"),
        ("Out of memory while trying to allocate 1TiB with allocator mklcpu on device 0.", "host"),
        ("Ran out of memory in memory space hbm. Used 20G of 16G.", "device"),
        ("checkpoint.data; No space left on device", None),
    ],
)
def test_an_exhausted_resource_is_memory_only_if_it_says_so(text, memory):
    error = tf.errors.ResourceExhaustedError(None, None, text)
    assert _causes.of(error)[1] == memory


COPYING = "Failed copying input tensor from /device:{}:0 to /device:{}:0 in order to run Add: "


@pytest.mark.parametrize(
    ("text", "memory"),
    [
        (COPYING.format("CPU", "GPU") + "Dst tensor is not initialized.", "device"),
        (COPYING.format("GPU", "CPU") + "Dst tensor is not initialized.", "host"),
        ("cudaSetDevice() on GPU:0 failed. Status: out of memory", "device"),
        ("Failed to load in-memory CUBIN: CUDA_ERROR_OUT_OF_MEMORY", "device"),
        ("Could not create cudnn handle: CUDNN_STATUS_ALLOC_FAILED", "device"),
        ("failed to create cublas handle: CUBLAS_STATUS_ALLOC_FAILED", "device"),
        ("std::bad_alloc", "host"),
        ("Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR", None),
        (COPYING.format("CPU", "GPU") + "CUDA_ERROR_ILLEGAL_ADDRESS", None),
    ],
)
def test_other_errors_that_mean_out_of_memory(text, memory):
    assert _causes.of(tf.errors.InternalError(None, None, text))[1] == memory


class Hostile:
    def __repr__(self):
        pytest.fail("the program's code was run")

    __str__ = __iter__ = __eq__ = __getattr__ = __repr__


class HostileList(Hostile, list):
    pass


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (KeyError(numpy.int64(3)), "3"),
        (ValueError("bad shape", [2, 3]), "('bad shape', [2, 3])"),
        (ValueError({"row": 7, "token": ["a", "b"]}), "{'row': 7, 'token': ***}"),
        (ValueError(["curl", "--token", "made-up"]), "['curl', '--token', ***]"),
        (ValueError(["https://bob:made-up@db/x"]), "['https://***@db/x']"),
        (RuntimeError(KeyError("label")), "KeyError('label')"),
        (ValueError(Path("/data"), numpy.ones(2)), "('/data', <array of shape (2,)>)"),
        (ValueError(Hostile(), HostileList([1])), "(<Hostile>, [1])"),
        (ValueError(10**5000), "<int>"),
        (subprocess.CalledProcessError(1, ["mysql", "-pmade-up"]), "(1, <list>)"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_arguments_that_are_no_strings(error, message):
    assert _exceptions.message(error) == message


def test_a_message_is_one_short_line_of_valid_text():
    message = _exceptions.message(ValueError("\x1b[1ma\udcff\nb" + "c" * 10**6))
    assert message.startswith("a\\udcff bccc") and len(message) == 500
