"""The clocks that tfmetrics reads, and a limiter for the CPU time of recurring work.

Mocking `time` or using freezegun does not affect these clocks. freezegun replaces `time.monotonic`
in every module that has imported it, so each clock here is a new object.
"""

import collections
import functools
import math
import sys
import time
from collections.abc import Callable
from typing import Generic, TypeVar

monotonic: Callable[[], float]
wall_time: Callable[[], float]  # seconds since the epoch
thread_time: Callable[[], float]
process_time: Callable[[], float]

if sys.platform == "linux":
    monotonic = functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC)
    wall_time = functools.partial(time.clock_gettime, time.CLOCK_REALTIME)
    thread_time = functools.partial(time.clock_gettime, time.CLOCK_THREAD_CPUTIME_ID)
    process_time = functools.partial(time.clock_gettime, time.CLOCK_PROCESS_CPUTIME_ID)
    monotonic_ns = functools.partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC)
else:  # on other systems, the package only needs to import and report that it is unsupported
    monotonic, wall_time = time.monotonic, time.time
    thread_time, process_time, monotonic_ns = time.thread_time, time.process_time, time.monotonic_ns

_Result = TypeVar("_Result")


class CpuBudgeted(Generic[_Result]):
    """Limits recurring work to a share of one core.

    A call that would exceed the share is skipped and returns None, unless `longest_pause` seconds
    have passed since the work last ran.
    """

    def __init__(
        self, work: Callable[[], _Result], share: float, longest_pause: float = math.inf
    ) -> None:
        self._work, self._share, self._longest_pause = work, share, longest_pause
        self._costs = collections.deque([0.0], maxlen=3)
        self._due = 0.0

    def __call__(self) -> _Result | None:
        if monotonic() < self._due:
            return None
        began = thread_time()
        result = self._work()
        self._costs.append(thread_time() - began)
        # Use the lowest recent cost, because one call may have included a garbage collection.
        self._due = monotonic() + min(self._longest_pause, min(self._costs) / self._share)
        return result
