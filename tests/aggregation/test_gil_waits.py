"""The training thread's wait for the GIL: how it is seen, and where it goes."""

import collections
import threading

import pytest

from tfmetrics._aggregation import _figures
from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._diagnosis import _blind_spots
from tfmetrics._instrumentation import _recorder
from tfmetrics._instrumentation._sampler import GilWatch
from tfmetrics._types import _events
from tfmetrics._types._events import (
    Callee,
    CallSite,
    Frame,
    GilSample,
    Iteration,
    StackSample,
)
from tfmetrics._types._observations import Observation

MAIN, STEP = 1, Callee("", "", "step")
LOOP = (Frame("job.py", 11, "train", "user", ((10, 13),)),)
SCORER = (Frame("job.py", 21, "score", "user"),)
SLEEPER = (Frame("job.py", 25, "beat", "user", uses="sleep"),)
_CALLER = "tensorflow/python/data/ops/from_generator_op.py"
LOADER = (Frame("job.py", 31, "load", "user"), Frame(_CALLER, 1, "generator_py_func", "framework"))


@pytest.fixture
def threads():
    """Two that take turns with the GIL, and one that waits for something else."""

    def spin():
        while not done.is_set():
            pass

    done = threading.Event()
    started = [threading.Thread(target=each) for each in (spin, spin, done.wait)]
    for thread in started:
        thread.start()
    yield [thread.ident for thread in started]
    done.set()
    for thread in started:
        thread.join()


def answers(watch, thread, count=40):
    return [watch.check_after(0.003, thread)[1] for _ in range(count)]


def test_a_wait_for_the_gil_is_told_from_a_wait_for_a_lock(threads):
    watch = GilWatch(threading.get_ident())
    assert True in answers(watch, threads[0])
    assert set(answers(watch, threads[2])) == {False}
    watch.close()


def test_nothing_is_claimed_of_a_thread_that_the_kernel_does_not_show():
    assert answers(GilWatch(threading.get_ident()), 12345, 2) == [None, None]


def test_a_sample_goes_before_the_events_that_came_while_we_waited(monkeypatch):
    earlier, later = _events.FetchSpan("", MAIN, 1.0), _events.FetchSpan("", MAIN, 1.0, 3.0)
    sample = _events.GilSampled(None, MAIN, 2.0)
    monkeypatch.setattr(_recorder, "events", queue := collections.deque())
    recorder = _recorder.Recorder(0.0, MAIN)
    queue.extend([earlier, later])
    recorder.insert(sample)
    assert list(queue) == [earlier, sample, later]


def trained(others, is_waiting, span=_events.CallSpan, is_async=False):
    """A minute of steps of 0.1 s in one span, each with a sample."""
    aggregator, loop = Aggregator(0.0, MAIN), Iteration("train", None, 1)
    samples = tuple(StackSample(stack, 0.4, cpu_seconds=used) for stack, used in others.items())
    aggregator.feed(_events.LoopStarted(loop, MAIN, 0.0, site=CallSite(LOOP, is_async)))
    for step in range(600):
        now, waits = step / 10, is_waiting(step)
        for event in [
            _events.ItemArrived(loop, MAIN, now),
            span(STEP, MAIN, now),
            _events.OtherThreadsSampled(_events.OtherThreads(samples, frozenset([MAIN])), 2, now),
            _events.GilSampled(GilSample(0.1, waits, waits is not False), MAIN, now + 0.05),
            _events.StackSampled(StackSample(LOOP, 0.1), MAIN, now + 0.06),
            span(STEP, MAIN, now, now + 0.1),
            _events.ItemDone(loop, MAIN, now + 0.1),
        ]:
            aggregator.feed(event)
    return _figures.job_snapshot(aggregator, 0.0)


def shares(training):
    return {name: round(each / 60, 2) for name, each in training.time.items() if each > 0.3}


def test_the_threads_that_ran_share_the_wait_and_their_lines_are_named():
    training = trained({LOADER: 0.3, SCORER: 0.1, SLEEPER: 0.1}, lambda step: step % 5 > 0)
    assert shares(training) == {"compute": 0.2, "input": 0.6, "python": 0.2}
    named = {
        (s.activity, s.frames[-1].line) for s, _ in training.classified_samples if s.detail == "gil"
    }
    assert named == {("input", 31), ("python", 21)}
    assert not training.blind


def test_the_input_is_not_blamed_for_another_threads_hold():
    training = trained({SCORER: 0.4}, lambda step: step % 5 > 0, span=_events.FetchSpan)
    assert shares(training) == {"input": 0.2, "python": 0.8}


def test_a_wait_for_a_thread_that_was_never_seen_is_no_compute():
    assert shares(trained({}, lambda step: step % 2 > 0)) == {"compute": 0.5, "python": 0.5}


def test_a_wait_that_a_device_may_hide_is_not_lost():
    assert shares(trained({LOADER: 0.4}, lambda _: True, is_async=True)) == {"compute": 1}


@pytest.mark.parametrize(("every", "is_blind"), [(2, True), (20, False)])
def test_where_the_kernel_does_not_tell_a_busy_gil_is_a_blind_spot(every, is_blind):
    training = trained({LOADER: 0.4}, lambda step: False if step % every else None)
    assert shares(training) == {"compute": 1}
    assert ("gil" in _blind_spots.of(Observation(60, training))) == is_blind
