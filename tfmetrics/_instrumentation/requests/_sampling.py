"""Samples the requests in progress, to find the lines at which they run Python or wait."""

import random
import sys
from types import CoroutineType

from tfmetrics._instrumentation._event_queue import emit
from tfmetrics._instrumentation.requests import _request
from tfmetrics._instrumentation.requests._request import OpenRequest
from tfmetrics._introspection import _stacks
from tfmetrics._runtime import _clock
from tfmetrics._runtime._threads import block_on
from tfmetrics._types._events import Stack
from tfmetrics._types._requests import RequestSample, RequestsSampled, RequestState

if sys.platform == "linux":  # it is built only there
    from tfmetrics import _native

_MOST_REQUESTS = 8
# A thread is running if it uses a good part of this time, for which we give up the GIL.
_TRIAL_SECONDS, _RUNNING_SECONDS = 0.0005, 0.0001


def sample(seconds: float, generator: random.Random) -> None:
    """`seconds` is the time that the sample represents."""
    if not (every := list(_request.in_progress.values())):
        return
    # The oldest is always among them, since it may hang.
    chosen = [every[0], *generator.sample(every[1:], min(len(every), _MOST_REQUESTS) - 1)]
    weights = [seconds] + [seconds * (len(every) - 1) / max(1, len(chosen) - 1)] * len(chosen)
    now, found = _clock.monotonic(), []
    for request, weight in zip(chosen, weights, strict=False):
        if request.route and (place := _place(request)):
            found.append((request, weight, 0.0 if request.status else now - request.start, *place))
    threads = {thread for *_, thread, _ in found if thread}
    stacks, running = _read_threads(threads) if threads else ({}, set())
    samples = []
    for request, weight, age, thread, stack in found:
        state: RequestState = "blocking" if thread and thread == request.loop_thread else "waiting"
        state = "python" if thread in running else state
        samples.append(RequestSample(request.route, state, stacks.get(thread, stack), weight, age))
    emit(RequestsSampled, tuple(samples))


def _place(request: OpenRequest) -> tuple[int, Stack] | None:
    """The thread that is working for it, or else 0 and where it awaits. None in the model."""
    thread = next(reversed(request.threads.copy()), 0)
    is_on_loop = thread and thread == request.loop_thread
    if is_on_loop and (positions := _native.awaited_at(request, CoroutineType)) is not None:
        return 0, _stacks.stack_of(positions)
    return None if thread in _request.threads_in_model else (thread, ())


def _read_threads(threads: set[int]) -> tuple[dict[int, Stack], set[int]]:
    """Their stacks, and those among them that are running."""
    positions, before = _native.stacks(threads), _native.cpu_times(threads)
    block_on(_native.sleep, _TRIAL_SECONDS)
    after = _native.cpu_times(threads)
    running = {each for each in before if after.get(each, 0) - before[each] > _RUNNING_SECONDS}
    return {thread: _stacks.stack_of(each) for thread, each in positions.items()}, running
