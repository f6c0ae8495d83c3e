"""What Linux says of this process: its age, its children, and its cores and memory."""

import os
import re
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tfmetrics._runtime import _clock, _fork
from tfmetrics._runtime._descriptors import KernelFiles, field
from tfmetrics._runtime._faults import ignoring
from tfmetrics._types import _paths
from tfmetrics._types._observations import Usage
from tfmetrics._types._snapshot import Cells, Metric
from tfmetrics.reader._cgroups import Cgroups

if sys.platform != "win32":
    import resource

_CORES_HELP = "The cores that the process may use: the least of machine, affinity and quota."
_WAIT_HELP = "The time for which its threads were ready but not running, summed over them."
_THROTTLED_HELP = "The time for which a quota has held its cgroup back, summed over the cores."
_MEMORY_HELP = "The memory that the process may use: the least of machine, cgroup and ulimit -v."

if sys.platform == "linux":  # it is built only there
    from tfmetrics import _native

_MOST_PROCESSES = 16


def age() -> float:
    """Seconds since the process began, which for a forked child is the fork."""
    with ignoring(OSError):
        ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
        return max(0.0, time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK"))
    return 0.0


class UsageReader:
    """Reads the cores and the memory of the process that has made it."""

    def __init__(self, files: KernelFiles, cgroups: Cgroups | None = None) -> None:
        self._files, self._cgroups, self._waits = files, cgroups or Cgroups(files), CoreWaits()

    def read(self) -> Usage:
        status, allowed = self._files.read("/proc/self/status"), os.sched_getaffinity(os.getpid())
        limits, quotas = self._memory_limits(status), self._cgroups.quotas()
        _, free, nearest = min(limits, key=lambda each: each[1])
        used, (busy, spare) = _clock.process_time(), self._time_of_cores(allowed)
        return Usage(
            cpu_seconds=used,
            resident_bytes=field(status, "VmRSS") * 1024,
            peak_bytes=field(status, "VmHWM") * 1024,
            free_bytes=free,
            limit=nearest,
            neighbour_seconds=busy - used,
            spare_seconds=spare,
            limit_bytes=min(limits)[0],
            cores=min([float(len(allowed)), *(each.cores for each in quotas)]),
            wait_seconds=self._waits.seconds(),
            throttled_seconds=sum((each.throttled_seconds for each in quotas), 0.0),
        )

    def _memory_limits(self, status: str) -> list[tuple[int, int, str]]:
        """Each limit in bytes, how many of them are free, and whose it is."""
        info = self._files.read("/proc/meminfo")
        limits = [(field(info, "MemTotal") * 1024, field(info, "MemAvailable") * 1024, "machine")]
        limits += [(*each, "container") for each in self._cgroups.memory_limits()]
        if (most := resource.getrlimit(resource.RLIMIT_AS)[0]) >= 0:  # ulimit -v
            limits.append((most, max(0, most - field(status, "VmSize") * 1024), "address space"))
        return limits

    def _time_of_cores(self, allowed: set[int]) -> tuple[float, float]:
        """The seconds for which these cores have been busy, and idle."""
        busy, idle = 0, 0
        for core, columns in re.findall(r"(?m)^cpu(\d+) (.*)$", self._files.read("/proc/stat")):
            if int(core) in allowed:
                ticks = list(map(int, columns.split()[:8]))  # the later ones repeat some of these
                idle += (waiting := ticks[3] + ticks[4])
                busy += sum(ticks) - waiting
        return busy / os.sysconf("SC_CLK_TCK"), idle / os.sysconf("SC_CLK_TCK")


def metrics(now: Usage) -> list[Metric]:
    waited: Cells = {} if now.wait_seconds is None else {(): now.wait_seconds}
    throttled: Cells = {(): now.throttled_seconds}
    return [
        Metric(_paths.CPU_LIMIT, _CORES_HELP, "gauge", "double", (), {(): now.cores}),
        Metric(_paths.CPU_WAIT, _WAIT_HELP, "cumulative", "double", (), waited),
        Metric(_paths.CPU_THROTTLED, _THROTTLED_HELP, "cumulative", "double", (), throttled),
        Metric(_paths.MEMORY_LIMIT, _MEMORY_HELP, "gauge", "int", (), {(): now.limit_bytes}),
    ]


class _ThreadTimes(NamedTuple):
    ran: int | None  # nanoseconds, like the next
    waited: int


class CoreWaits:
    """Adds up how long this process's threads have been ready to run, but had no core.

    Linux counts for each thread, and forgets one that ends. So a thread's wait since the latest
    reading is missed if it ends before the next."""

    def __init__(self) -> None:
        self._lock = _fork.Lock()
        self._threads: dict[int, _ThreadTimes] = {}
        self._nanoseconds = 0

    def seconds(self) -> float | None:
        """None where the kernel does not tell, as in gVisor."""
        with self._lock:
            before, now = self._threads, {}
            numbers = []
            with ignoring(OSError):  # at the limit of open files
                numbers = _native.thread_ids()
            for number in numbers:
                ran, known = _cpu_time(number), before.get(number)
                # A wait is counted when the thread next runs, and most threads sleep.
                if known and ran is not None and ran == known.ran:
                    now[number] = known
                elif (waited := _native.core_wait_ns(number)) is not None:
                    is_same = known is not None and known.waited <= waited  # ids are used again
                    self._nanoseconds += waited - known.waited if known and is_same else waited
                    now[number] = _ThreadTimes(ran, waited)
                elif known:
                    now[number] = known
            self._threads = now or before
            return self._nanoseconds / 1e9 if self._threads else None


def _cpu_time(thread: int) -> int | None:
    with ignoring(OSError):
        return time.clock_gettime_ns(~thread << 3 | 6)  # the kernel's id for its clock
    return None


def has_tensorflow_child(files: KernelFiles) -> bool:
    for child in islice(_descendants(files), _MOST_PROCESSES):
        with ignoring(OSError):  # it has ended, or is another user's
            if b"/libtensorflow_framework" in Path(f"/proc/{child}/maps").read_bytes():
                return True
    return False


def _descendants(files: KernelFiles) -> Iterator[int]:
    """Those of each main thread, the nearest first."""
    found: list[str] = []
    with ignoring(OSError):  # not every kernel has this file
        found += files.read(f"/proc/self/task/{os.getpid()}/children").split()
    for pid in map(int, found):  # grows meanwhile
        yield pid
        with ignoring(OSError):
            found += Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
