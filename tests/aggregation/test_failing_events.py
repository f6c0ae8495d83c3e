"""An exception while an event is handled costs that event, and leaves nothing open."""

import inspect
import signal
import sys

import pytest

from tfmetrics._instrumentation._event_queue import events
from tfmetrics._instrumentation._recorder import Recorder
from tfmetrics._types import _events
from tfmetrics._types._events import Callee, CallSite, Iteration, KerasPass, ModelCall

THREAD, SCORE, SITE = 1, Callee("ranker", "3", "score"), CallSite(())
MODEL, LOOP = ModelCall(Callee("net", "", "predict"), 0), Iteration("train", None, 0)


def span(kind, subject, *inside):
    return [kind(subject, THREAD, 1.0), *inside, kind(subject, THREAD, 1.0, 2.0)]


def mark(kind, subject, site=None):
    return kind(subject, THREAD, 1.0, site=site)


PROGRAMS = {
    "call": span(_events.CallSpan, SCORE),
    "predict": span(
        _events.PredictSpan,
        MODEL,
        mark(_events.KerasLoopStarted, KerasPass("predict", SITE)),
        *span(_events.CallSpan, SCORE),
        mark(_events.KerasLoopEnded, "predict"),
    ),
    "steps": [
        mark(_events.LoopStarted, LOOP, SITE),
        mark(_events.ItemDone, LOOP),
        mark(_events.LoopEnded, LOOP),
    ],
}


def expire(number, frame):
    raise TimeoutError


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("cause", ["fault", "signal"])
def test_at_whichever_function_it_is_raised(session, caplog, program, cause):
    session.stop()

    def fail(frame, kind, argument):
        nonlocal remaining
        if kind != "call" or frame.f_code.co_flags & inspect.CO_GENERATOR:
            return  # Python drops what a generator raises while it is closed
        if is_inside_feed(frame) and (remaining := remaining - 1) < 0:
            sys.setprofile(None)
            del frame  # a function that holds its caller's frame passes for a signal handler
            expire(signal.SIGALRM, sys._getframe()) if cause == "signal" else 1 / 0

    def is_inside_feed(frame):
        if not frame or frame.f_code.co_name == "gc_callback":  # Hypothesis times the collector
            return False
        return frame.f_code.co_name == "feed" or is_inside_feed(frame.f_back)

    position, remaining = 0, -1
    while remaining < 0:  # until it has been raised at each function that is called
        recorder, remaining, position, raised = Recorder(0.0, THREAD), position, position + 1, False
        events.extend([*span(_events.CallSpan, SCORE) * 3, *PROGRAMS[program]])
        sys.setprofile(fail)
        try:
            recorder.catch_up()
        except TimeoutError:
            raised = True
        sys.setprofile(None)
        assert raised == (cause == "signal" and remaining < 0)
        with recorder.aggregator() as aggregator:
            assert (aggregator.spans.by_thread, aggregator.loops.running) == ({}, {}), position
            assert not aggregator.calls.in_progress(), position
            assert aggregator.bucket in ("idle gap", "startup"), position
    assert position > 50
    assert ("cannot handle an event" in caplog.text) == (cause == "fault")
    caplog.clear()
