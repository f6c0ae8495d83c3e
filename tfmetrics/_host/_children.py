"""Finds out whether a process that this one has started has loaded TensorFlow."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tfmetrics._host._faults import ignoring
from tfmetrics._host._kernel_files import KernelFiles

_MOST_PROCESSES = 16


def use_tensorflow(files: KernelFiles) -> bool:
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
