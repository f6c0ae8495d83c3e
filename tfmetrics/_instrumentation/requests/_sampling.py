"""Samples the requests in progress, to find the lines at which they run Python or wait."""

import random
import sys
from types import CoroutineType

from tfmetrics._aggregation._stack_analysis import analyze
from tfmetrics._instrumentation._event_queue import emit
from tfmetrics._instrumentation.requests import _request
from tfmetrics._instrumentation.requests._request import OpenRequest
from tfmetrics._introspection import _stacks
from tfmetrics._runtime import _clock, _unpatched
from tfmetrics._types._events import Stack
from tfmetrics._types._requests import RequestSample, RequestsSampled, RequestState

if sys.platform == "linux":  # it is built only there
    from tfmetrics import _native

_MOST_REQUESTS = 8


def sample(seconds: float, generator: random.Random, main_thread: int) -> None:
    """`seconds` is the time that the sample represents."""
    if not (every := list(_request.in_progress.values())):
        return
    # The oldest is always among them, since it may hang.
    others = generator.sample(every[1:], min(len(every), _MOST_REQUESTS) - 1)
    weighted = [(each, seconds * (len(every) - 1) / len(others)) for each in others]
    now, samples = _clock.monotonic(), []
    for request, weight in [(every[0], seconds), *weighted]:
        if request.route and (found := _state_of(request, main_thread)):
            age = 0.0 if request.status else now - request.start
            samples.append(RequestSample(request.route, *found, weight, age))
    emit(RequestsSampled, tuple(samples))


def _state_of(request: OpenRequest, main_thread: int) -> tuple[RequestState, Stack] | None:
    """None while it is in the model."""
    thread = next(reversed(request.threads.copy()), None)
    if thread is None:
        return "waiting", ()
    is_on_loop = thread == request.loop_thread
    if is_on_loop and (awaited := _native.awaited_at(request, CoroutineType)) is not None:
        return "waiting", _stacks.stack_of(awaited)
    if thread in _request.threads_in_model:
        return None
    is_blocked = _native.is_blocked(_unpatched.kernel_id(thread, main_thread) or 0)
    stack = _stacks.stack_of(_native.stacks([thread]).get(thread, ()))
    if is_blocked is None:  # as in gVisor
        is_blocked = bool(analyze(stack).classified.waits_on)
    if not is_blocked:
        return "python", stack
    return "blocking" if is_on_loop else "waiting", stack
