"""Adds up how long this process's threads have been ready to run, but had no core."""

import sys
import time
from typing import NamedTuple

from tfmetrics._host import _fork
from tfmetrics._host._faults import ignoring

if sys.platform == "linux":  # it is built only there
    from tfmetrics._host import _schedstat


class _Thread(NamedTuple):
    ran: int | None  # nanoseconds, like the next
    waited: int


class CoreWaits:
    """Linux counts for each thread, and forgets one that ends. So a thread's wait since the latest
    reading is missed if it ends before the next."""

    def __init__(self) -> None:
        self._lock = _fork.Lock()
        self._threads: dict[int, _Thread] = {}
        self._nanoseconds = 0

    def seconds(self) -> float | None:
        """None where the kernel does not tell, as in gVisor."""
        with self._lock:
            before, now = self._threads, {}
            numbers = []
            with ignoring(OSError):  # at the limit of open files
                numbers = _schedstat.threads()
            for number in numbers:
                ran, known = _cpu_time(number), before.get(number)
                # A wait is counted when the thread next runs, and most threads sleep.
                if known and ran is not None and ran == known.ran:
                    now[number] = known
                elif (waited := _schedstat.waited(number)) is not None:
                    is_same = known is not None and known.waited <= waited  # ids are used again
                    self._nanoseconds += waited - known.waited if known and is_same else waited
                    now[number] = _Thread(ran, waited)
                elif known:
                    now[number] = known
            self._threads = now or before
            return self._nanoseconds / 1e9 if self._threads else None


def _cpu_time(thread: int) -> int | None:
    with ignoring(OSError):
        return time.clock_gettime_ns(~thread << 3 | 6)  # the kernel's id for its clock
    return None
