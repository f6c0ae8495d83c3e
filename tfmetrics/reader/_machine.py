"""Reads from Linux this process's age, its CPU and memory usage and limits, and its children."""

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

if sys.platform == "linux":  # the extension is built only on Linux
    from tfmetrics import _native

_CORES_HELP = "CPU cores available to the process: the lowest of core count, affinity and quota."
_WAIT_HELP = "Time that the process's threads waited for a CPU core, summed over the threads."
_THROTTLED_HELP = "Time that a CPU quota throttled the process's cgroup, summed over the cores."
_MEMORY_HELP = "Memory available to the process: the lowest of RAM, cgroup limit and ulimit -v."

_MAX_CHILDREN = 16


def age() -> float:
    """Seconds since the process started. For a forked child, that is the time since the fork."""
    with ignoring(OSError):
        ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
        return max(0.0, time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK"))
    return 0.0


class UsageReader:
    """Reads the CPU and memory usage and limits of the process that created it."""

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
        """For each memory limit: its size in bytes, the bytes still free, and its source."""
        info = self._files.read("/proc/meminfo")
        limits = [(field(info, "MemTotal") * 1024, field(info, "MemAvailable") * 1024, "machine")]
        limits += [(*each, "container") for each in self._cgroups.memory_limits()]
        if (most := resource.getrlimit(resource.RLIMIT_AS)[0]) >= 0:  # ulimit -v
            limits.append((most, max(0, most - field(status, "VmSize") * 1024), "address space"))
        return limits

    def _time_of_cores(self, allowed: set[int]) -> tuple[float, float]:
        """The total seconds that these cores have been busy and idle."""
        busy, idle = 0, 0
        for core, columns in re.findall(r"(?m)^cpu(\d+) (.*)$", self._files.read("/proc/stat")):
            if int(core) in allowed:
                # the later columns repeat some of these
                ticks = list(map(int, columns.split()[:8]))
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
    """How long one thread has run and has waited for a core, in nanoseconds."""

    ran: int | None
    waited: int


class CoreWaits:
    """Sums the time that this process's threads were runnable but waiting for a core.

    Linux keeps this count per thread and discards it when the thread ends. So the wait of a thread
    that ends between two readings is partly missed.
    """

    def __init__(self) -> None:
        self._lock = _fork.Lock()
        self._threads: dict[int, _ThreadTimes] = {}
        self._nanoseconds = 0

    def seconds(self) -> float | None:
        """The total wait so far, or None if the kernel does not report it, as in gVisor."""
        with self._lock:
            before, now = self._threads, {}
            numbers = []
            with ignoring(OSError):  # at the limit of open files
                numbers = _native.thread_ids()
            for number in numbers:
                ran, known = _cpu_time(number), before.get(number)
                # Skip threads that have not run. Linux counts a wait only when the thread runs.
                if known and ran is not None and ran == known.ran:
                    now[number] = known
                elif (waited := _native.core_wait_ns(number)) is not None:
                    is_same = known is not None and known.waited <= waited  # thread ids are reused
                    self._nanoseconds += waited - known.waited if known and is_same else waited
                    now[number] = _ThreadTimes(ran, waited)
                elif known:
                    now[number] = known
            self._threads = now or before
            return self._nanoseconds / 1e9 if self._threads else None


def _cpu_time(thread: int) -> int | None:
    with ignoring(OSError):
        return time.clock_gettime_ns(~thread << 3 | 6)  # the id of the thread's CPU clock
    return None


def has_tensorflow_child(files: KernelFiles) -> bool:
    for child in islice(_descendants(files), _MAX_CHILDREN):
        with ignoring(OSError):  # the child has ended, or belongs to another user
            maps = Path(f"/proc/{child}/maps").read_bytes()
            if b"/libtensorflow_framework" in maps or b"_interpreter_wrapper." in maps:
                return True
    return False


def _descendants(files: KernelFiles) -> Iterator[int]:
    """The pids of the descendants that were started by a main thread, in breadth-first order."""
    found: list[str] = []
    with ignoring(OSError):  # not every kernel has this file
        found += files.read(f"/proc/self/task/{os.getpid()}/children").split()
    for pid in map(int, found):  # the list grows during the loop
        yield pid
        with ignoring(OSError):
            found += Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
