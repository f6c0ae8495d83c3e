"""The clocks that tfmetrics reads. A test that mocks `time`, or uses freezegun, cannot reach them.

freezegun replaces `time.monotonic` in every module that has imported it, so these are new objects.
"""

import functools
import sys
import time
from collections.abc import Callable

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
else:  # where the package only has to get as far as saying that it is not supported
    monotonic, wall_time = time.monotonic, time.time
    thread_time, process_time, monotonic_ns = time.thread_time, time.process_time, time.monotonic_ns
