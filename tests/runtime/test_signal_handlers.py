"""What a signal handler raises reaches the program, even if it interrupts code of ours."""

import functools
import signal

import pytest

from tfmetrics._runtime._faults import ignoring, log_fault

# As in an installed library: no frame of the user's own code is in the traceback.
TIMEOUTS = """
import signal

def expire(number, frame):
    global raised
    raised += 1
    raise TimeoutError

def repeat(work, before):
    # In Python 3.13, a `try` does not cover the jump at the end of a loop in the same function.
    while raised == before:
        work()

def run_until_timeout(work, seconds):
    signal.signal(signal.SIGALRM, expire)
    before = raised
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        repeat(work, before)
    except TimeoutError:
        return "caught"
    except TypeError as error:  # TensorFlow wraps whatever is raised while it binds arguments
        return "caught" if type(error.__context__) is TimeoutError else repr(error)
    return "lost"

raised = 0
"""


def plain(number, frame):
    raise TimeoutError


def forgets_its_arguments(number, frame):
    del number, frame
    raise TimeoutError


def uninstalls_itself(*arguments):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    raise TimeoutError


@pytest.mark.parametrize(
    "handler", [plain, forgets_its_arguments, uninstalls_itself, functools.partial(plain)]
)
def test_every_form_of_handler_is_distinguished_from_a_fault_of_ours(handler, caplog):
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(TimeoutError), ignoring(OSError):
            signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    try:
        (lambda number, frame: 1 / 0)(signal.SIGUSR1, None)
    except ZeroDivisionError as error:
        log_fault("test", "it has failed", error)
    assert "it has failed: ZeroDivisionError" in caplog.text


def test_no_timeout_of_a_library_is_lost_and_no_call_stays_open(python, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/timeouts.py").write_text(TIMEOUTS)
    job = python(
        """
        import collections, random, tensorflow as tf, tfmetrics
        from timeouts import run_until_timeout

        tfmetrics.start(0)
        call, x, moments = tf.function(tf.square), tf.ones(1), random.Random(0)
        callback = tfmetrics.keras.MetricsCallback()
        call(x), tfmetrics.render(), tfmetrics.snapshot()
        works = [
            lambda: (call(x), tfmetrics.status()),
            lambda: tfmetrics.render(registry=None),
            lambda: tfmetrics.record_step(loss=1.0),
            lambda: callback.on_test_batch_end(0, {"loss": 1.0}),
        ]
        results = [run_until_timeout(work, moments.uniform(0.001, 0.01)) for work in works * 100]
        print(dict(collections.Counter(results)))
        print(sum(tfmetrics.snapshot()["/tfmetrics/calls_in_progress"].cells.values()))
        """,
        env={"PYTHONPATH": str(tmp_path / "site-packages")},
    )
    assert job.succeeds().stdout == "{'caught': 400}\n0\n"
    assert "tfmetrics:" not in job.stderr
