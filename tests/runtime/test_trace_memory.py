"""A trace of allocations leaves the program's own tracemalloc, threads and children alone."""

import sys
import textwrap

import pytest

from tfmetrics._instrumentation import _allocations

pytestmark = pytest.mark.skipif(
    sys.version_info >= (3, 12) and not _allocations._IS_STOP_SAFE,
    reason="this Python's tracemalloc is never used",
)

PRELUDE = """
import _tracemalloc, os, tracemalloc, threading, tfmetrics
from tracemalloc import start
from tfmetrics._instrumentation._allocations import Allocations
is_on = lambda: bool(_tracemalloc.get_traced_memory()[1])  # a question that does not end a trace
"""


@pytest.fixture
def passes(python):
    def run(code):
        job = python(PRELUDE + textwrap.dedent(code))
        assert job.wait() == 0, job.stderr

    return run


@pytest.mark.parametrize(
    "order",
    [
        "start(3); trace = Allocations()",
        "trace = Allocations(); start(3)",
        "trace = Allocations(); tracemalloc.is_tracing() or start(3)",
        "trace = Allocations(); tracemalloc.stop(); start(3)",
    ],
)
def test_it_gives_way_to_the_programs_own_tracemalloc(passes, order):
    passes(f"""
        {order}
        kept = bytes(10**6)
        assert trace.state == "gave way" and not trace.alive()
        trace.stop()
        assert tracemalloc.get_traceback_limit() == 3
        assert tracemalloc.take_snapshot().statistics("lineno")[0].size >= 10**6
        tracemalloc.stop()
        Allocations(), [0] * 1000
        assert not is_on()
    """)


def test_a_forked_child_is_not_traced_and_stop_ends_a_trace(passes):
    passes("""
        tfmetrics.start(0)
        Allocations(), [0] * 1000
        assert is_on()
        if os.fork() == 0:
            os._exit(is_on())
        assert os.wait()[1] == 0
        Allocations(), tfmetrics.stop()
        assert not is_on()
    """)


def test_stopping_does_not_crash_threads_that_allocate_without_the_gil(passes):
    """With tracemalloc.stop(), Python 3.11 crashes within a few rounds."""
    passes("""
        import ctypes, sys, time
        python = ctypes.CDLL(None)  # it releases the GIL, as pandas and TensorFlow's threads do
        python.PyMem_RawMalloc.restype = ctypes.c_void_p
        def allocate():
            while not is_done:
                python.PyMem_RawFree(ctypes.c_void_p(python.PyMem_RawMalloc(100)))
                python.PyTraceMalloc_Track(7, 4096, 100)
        is_done, threads = False, [threading.Thread(target=allocate) for _ in range(3)]
        sys.setswitchinterval(0.0001)
        [each.start() for each in threads]
        for _ in range(200):
            trace = Allocations()
            time.sleep(0.001)
            trace.stop()
            time.sleep(0.001)
        is_done = True
    """)


@pytest.mark.slow
def test_a_tensor_that_is_not_ready_is_not_asked_for_its_size(passes):
    passes("""
        import faulthandler, tensorflow as tf
        tf.config.experimental.set_synchronous_execution(False)
        may_end, _ = threading.Event(), tf.ones([1])
        wait = tf.function(lambda: tf.numpy_function(may_end.wait, [], tf.bool), autograph=False)
        trace = Allocations()
        faulthandler.dump_traceback_later(60, exit=True)
        pending = wait()
        trace.alive(), may_end.set(), pending.numpy()
    """)
