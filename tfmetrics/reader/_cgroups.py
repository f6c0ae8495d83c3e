"""Reads the CPU and memory limits that cgroups v1 or v2 set on this process."""

import functools
import mmap
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

from tfmetrics._runtime._descriptors import KernelFiles, field
from tfmetrics._runtime._faults import ignoring

_NO_MEMORY_LIMIT = 2**63 - mmap.PAGESIZE  # how cgroups v1 reports "no limit"
# Raised when reading a cgroup that was removed, or whose limit is "max" instead of a number.
_NO_LIMIT = (OSError, ValueError)

_Limit = TypeVar("_Limit")
_Reader: TypeAlias = Callable[[KernelFiles, Path], _Limit]  # reads the cgroup in a directory


class MemoryLimit(NamedTuple):
    """A cgroup's memory limit, and how much of it is still available."""

    limit_bytes: int
    free_bytes: int


class Quota(NamedTuple):
    """A cgroup's CPU quota, and how long the quota has throttled it."""

    cores: float
    throttled_seconds: float  # summed over the cores


class Cgroups:
    """Reads the limits of this process's cgroups and their ancestors.

    Any ancestor may set a limit, as a Slurm job does. A container sees its own cgroup as the root.
    Only cgroups that have a limit at the first reading are read again, so a job without limits has
    no recurring cost.
    """

    def __init__(
        self,
        files: KernelFiles,
        root: str = "/sys/fs/cgroup",
        membership: str = "/proc/self/cgroup",
    ) -> None:
        self._files, self._root, self._membership = files, Path(root), Path(membership)
        self._memory_readers: list[Callable[[], MemoryLimit]] | None = None
        self._quota_readers: list[Callable[[], Quota]] | None = None

    def memory_limits(self) -> list[MemoryLimit]:
        if self._memory_readers is None:
            self._memory_readers = self._readers("memory", _memory_v1, _memory_v2)
        return _read_all(self._memory_readers)

    def quotas(self) -> list[Quota]:
        if self._quota_readers is None:
            self._quota_readers = self._readers("cpu", _quota_v1, _quota_v2)
        return _read_all(self._quota_readers)

    def _readers(
        self, controller: str, v1: _Reader[_Limit], v2: _Reader[_Limit]
    ) -> list[Callable[[], _Limit]]:
        readers: list[Callable[[], _Limit]] = []
        with ignoring(OSError):
            text = self._membership.read_text(errors="surrogateescape")
            for controllers, path in re.findall(r"(?m)^\d+:([^:\n]*):(/.*)$", text):
                if controllers and controller not in controllers.split(","):
                    continue
                root, read = (self._root / controller, v1) if controllers else (self._root, v2)
                for each in (Path(path), *Path(path).parents):
                    folder = root / str(each).lstrip("/")
                    readers.append(functools.partial(read, self._files, folder))
        return [each for each in readers if _read_all([each])]


def _read_all(readers: list[Callable[[], _Limit]]) -> list[_Limit]:
    limits = []
    for read in readers:
        with ignoring(*_NO_LIMIT):
            limits.append(read())
    return limits


def _memory_v1(files: KernelFiles, folder: Path) -> MemoryLimit:
    return _memory(files, folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")


def _memory_v2(files: KernelFiles, folder: Path) -> MemoryLimit:
    return _memory(files, folder, "memory.max", "memory.current", "")


def _memory(
    files: KernelFiles, folder: Path, limit_file: str, use_file: str, prefix: str
) -> MemoryLimit:
    if (limit := int(files.read(folder / limit_file))) >= _NO_MEMORY_LIMIT:
        raise ValueError("no limit")
    # The page cache counts as free, because the kernel reclaims it before it kills a process.
    stat = files.read(folder / "memory.stat")
    cache = field(stat, f"{prefix}active_file") + field(stat, f"{prefix}inactive_file")
    used = max(0, int(files.read(folder / use_file)) - cache)
    return MemoryLimit(limit, max(0, limit - used))


def _quota_v1(files: KernelFiles, folder: Path) -> Quota:
    cores = _cores(
        files.read(folder / "cpu.cfs_quota_us"), files.read(folder / "cpu.cfs_period_us")
    )
    return Quota(cores, field(files.read(folder / "cpu.stat"), "throttled_time") / 1e9)


def _quota_v2(files: KernelFiles, folder: Path) -> Quota:
    quota, period = files.read(folder / "cpu.max").split()
    return Quota(
        _cores(quota, period), field(files.read(folder / "cpu.stat"), "throttled_usec") / 1e6
    )


def _cores(quota: str, period: str) -> float:
    if min(int(quota), int(period)) <= 0:
        raise ValueError("no limit")
    return int(quota) / int(period)
