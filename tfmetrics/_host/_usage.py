"""What Linux says of this process: its age, its CPU time and its memory."""

import contextlib
import functools
import mmap
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from tfmetrics._host import _descriptors
from tfmetrics._model._samples import Usage

_CGROUPS = Path("/sys/fs/cgroup")
# The files with the limit and the use, and the part of the use that the kernel can take back.
_CGROUP_FILES = [
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
]


def age() -> float:
    """Seconds since the process began, which for a forked child is the fork."""
    with contextlib.suppress(OSError):
        ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
        return max(0.0, time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK"))
    return 0.0


def usage() -> Usage:
    status = _reread("/proc/self/status")
    limits = [(_field(_reread("/proc/meminfo"), "MemAvailable") * 1024, "machine")]
    limits += [(free, "container") for free in _free_in_cgroups(_CGROUPS, "/proc/self/cgroup")]
    resident, peak = (_field(status, name) * 1024 for name in ("VmRSS", "VmHWM"))
    used, (busy, spare) = time.process_time(), _time_of_cores()
    return Usage(used, resident, peak, *min(limits), busy - used, spare)


def _time_of_cores() -> tuple[float, float]:
    """The seconds for which the cores that this process may use have been busy, and idle."""
    allowed, busy, idle = os.sched_getaffinity(os.getpid()), 0, 0
    for core, columns in re.findall(r"(?m)^cpu(\d+) (.*)$", _reread("/proc/stat")):
        if int(core) in allowed:
            ticks = list(map(int, columns.split()[:8]))  # the later ones repeat some of these
            idle += (waiting := ticks[3] + ticks[4])
            busy += sum(ticks) - waiting
    return busy / os.sysconf("SC_CLK_TCK"), idle / os.sysconf("SC_CLK_TCK")


def _free_in_cgroups(root: Path, membership: str) -> Iterator[int]:
    for folder, (limit, use, reclaimable) in _limited_cgroups(root, membership):
        with contextlib.suppress(OSError, ValueError):  # removed, or its limit lifted, since
            spare = _field(_reread(folder / "memory.stat"), reclaimable)
            used = int(_reread(folder / use)) - spare
            yield max(0, int(_reread(folder / limit)) - used)


@functools.cache
def _limited_cgroups(root: Path, membership: str) -> list[tuple[Path, tuple[str, str, str]]]:
    """Any ancestor may set the limit, as Slurm's job does. A container sees its own as the root."""
    found = []
    with contextlib.suppress(OSError):
        for controller, path in re.findall(r"(?m)^\d+:(|memory):(.*)$", _read(membership)):
            files = _CGROUP_FILES[bool(controller)]
            for each in [Path(path), *Path(path).parents]:
                folder = root / controller / str(each).lstrip("/")
                with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                    if int(_read(folder / files[0])) < 2**63 - mmap.PAGESIZE:
                        found.append((folder, files))
    return found


def _read(path: str | Path) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read().decode(errors="replace")


def _reread(path: str | Path) -> str:
    return _descriptors.reread(str(path)).decode(errors="replace")


def _field(text: str, name: str) -> int:
    match = re.search(rf"(?m)^{name}:?\s+(\d+)", text)
    return int(match[1]) if match else 0
