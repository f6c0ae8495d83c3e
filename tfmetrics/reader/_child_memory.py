"""Adds up the memory of this process's descendants, and counts no shared page twice.

A child's anonymous memory is cheap to read, but after a fork it includes the parent's pages. The
exact figure makes the kernel visit every page, so it is read rarely, for one child at a time.
"""

import mmap
import os
import sys
from pathlib import Path

from tfmetrics._runtime._descriptors import Descriptor, field
from tfmetrics._runtime._faults import ignoring
from tfmetrics.reader._pacing import NOTABLE_BYTES, ReadingPace

if sys.platform == "linux":  # the extension is built only on Linux
    from tfmetrics import _native

_MAX_CHILDREN = 1024
_FORKED_WITHOUT_EXEC = 0x40  # among the flags in /proc/PID/stat


class ChildMemory:
    """Only one thread may use it."""

    def __init__(self) -> None:
        self._is_possible = Path(f"/proc/self/task/{os.getpid()}/children").exists()
        # For each child: the part of its anonymous memory that belongs to another process too.
        self._shared: dict[int, int] = {}
        self._forked: list[int] = []  # in the order of their next exact readings
        self._listing, self._exact = ReadingPace(), ReadingPace()
        self._total = self._highest = 0
        self._is_growing = self._is_copying = False

    def read(self) -> int | None:
        """The bytes, or None if this kernel does not list children."""
        if not self._is_possible:
            return None
        if not _has_children():
            self._shared, self._forked, self._total = {}, [], 0
        elif not self._shared or self._listing.is_due(self._is_growing):
            with self._listing.timed():
                sizes = {pid: _native.anonymous_bytes(pid) for pid in _descendants()}
                self._follow(sizes)
            if self._forked and self._exact.is_due(self._is_copying):
                with self._exact.timed():
                    self._correct_next()
            self._total = sum(max(0, size - self._shared[pid]) for pid, size in sizes.items())
            self._is_growing = self._total > self._highest
            self._highest = max(self._highest, self._total)
        return self._total

    def _follow(self, sizes: dict[int, int]) -> None:
        self._forked = [pid for pid in self._forked if pid in sizes]
        self._shared = {pid: shared for pid, shared in self._shared.items() if pid in sizes}
        for pid in sizes.keys() - self._shared.keys():
            self._shared[pid] = 0
            with ignoring(OSError, IndexError):  # it has ended
                columns = _read(pid, "stat").rpartition(")")[2].split()
                flags, faults = int(columns[6]), int(columns[7])
                if flags & _FORKED_WITHOUT_EXEC:
                    # Each page of its own has cost it a fault.
                    self._shared[pid] = max(0, sizes[pid] - faults * mmap.PAGESIZE)
                    self._forked.append(pid)

    def _correct_next(self) -> None:
        """Writing to a shared page copies it, which only the exact figure shows."""
        self._forked.append(pid := self._forked.pop(0))
        with ignoring(OSError):  # it has ended, or belongs to another user
            pages = _read(pid, "smaps_rollup")
            shared = max(0, field(pages, "Anonymous") - field(pages, "Private_Dirty")) * 1024
            self._is_copying = self._shared[pid] - shared > NOTABLE_BYTES / 4
            self._shared[pid] = shared


def _has_children() -> bool:
    with ignoring(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # it reaps none
        return True
    return False


def _descendants() -> list[int]:
    found = _native.child_ids(os.getpid())
    for pid in found:  # the list grows during the loop
        if len(found) < _MAX_CHILDREN:
            found += _native.child_ids(pid)
    return found


def _read(pid: int, name: str) -> str:
    file = Descriptor.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    try:
        return os.read(file.fileno(), 4096).decode(errors="replace")
    finally:
        file.close()
