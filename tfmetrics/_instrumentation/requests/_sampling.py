"""Samples the requests in progress, to find the lines at which they run Python or wait."""

import random
import sys
from collections.abc import Mapping
from types import CoroutineType

from tfmetrics._aggregation._stack_analysis import analyze, request_frames
from tfmetrics._instrumentation._event_queue import emit
from tfmetrics._instrumentation.requests import _request
from tfmetrics._instrumentation.requests._request import OpenRequest
from tfmetrics._introspection import _stacks
from tfmetrics._runtime import _clock, _unpatched
from tfmetrics._types._events import Stack, StackSample
from tfmetrics._types._requests import (
    GilHolderSampled,
    RequestSample,
    RequestsSampled,
    RequestState,
)

if sys.platform == "linux":  # it is built only there
    from tfmetrics import _native

_MOST_REQUESTS = 8
_BUSY_SHARE = 0.3  # of a core


class RequestSampler:
    """Runs in our monitor thread."""

    def __init__(self, generator: random.Random, main_thread: int) -> None:
        self._random, self._main_thread = generator, main_thread
        self._background: Stack = ()  # of a thread that serves no requests and is busy in Python

    def note_other_threads(self, samples: Mapping[int, StackSample]) -> None:
        busy = (
            each.stack
            for thread, each in samples.items()
            if each.cpu_seconds > _BUSY_SHARE * each.seconds and not _request.has_served(thread)
        )
        self._background = next(filter(_runs_own_python, busy), ())

    def sample(self, seconds: float, was_gil_taken: bool) -> None:
        """`seconds` is the time that the sample represents."""
        holder = self._background if was_gil_taken and _request.has_served_any() else ()
        if holder:
            emit(GilHolderSampled, StackSample(holder, seconds))
        if not (every := list(_request.in_progress.values())):
            return
        # The oldest is always among them, since it may hang.
        others = self._random.sample(every[1:], min(len(every), _MOST_REQUESTS) - 1)
        weighted = [(each, seconds * (len(every) - 1) / len(others)) for each in others]
        now, samples = _clock.monotonic(), []
        for request, weight in [(every[0], seconds), *weighted]:
            if request.route and (found := self._state_of(request, holder)):
                age = 0.0 if request.status else now - request.start
                samples.append(RequestSample(request.route, *found, weight, age))
        emit(RequestsSampled, tuple(samples))

    def _state_of(self, request: OpenRequest, holder: Stack) -> tuple[RequestState, Stack] | None:
        """None while it is running the model."""
        thread = next(reversed(request.threads.copy()), None)
        if thread is None:
            return "waiting", ()
        is_on_loop, is_in_model = thread == request.loop_thread, thread in _request.threads_in_model
        awaited = _native.awaited_at(request, CoroutineType) if is_on_loop else None
        if is_in_model and awaited is None and not holder:
            return None
        state = _native.thread_state(_unpatched.kernel_id(thread, self._main_thread) or 0)
        stack = _stacks.stack_of(awaited or ())
        # With a line of its own, it awaits something else than its turn in the loop.
        if holder and state == "gil" and not request_frames(stack):
            return "gil in model" if is_in_model and awaited is None else "gil", holder
        if awaited is not None:
            return "waiting", stack
        return None if is_in_model else _state_in_thread(thread, state, is_on_loop)


def _state_in_thread(thread: int, state: str, is_on_loop: bool) -> tuple[RequestState, Stack]:
    stack = _stacks.stack_of(_native.stacks([thread]).get(thread, ()))
    waits_on = analyze(stack).classified.waits_on
    if state == "asleep" or (state == "unknown" and waits_on):  # gVisor shows no state
        return "blocking" if is_on_loop else "waiting", stack
    # It may only just have given up the GIL to wait, after Python code on another line.
    return "python", () if waits_on else stack


def _runs_own_python(stack: Stack) -> bool:
    found = analyze(stack).classified
    return (found.activity, found.detail, found.waits_on) == ("python", "", "")
