"""Finds out whether a process that this one has started has loaded TensorFlow."""

import contextlib
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tfmetrics._host import _descriptors

_MOST_PROCESSES = 16


def use_tensorflow() -> bool:
    for child in islice(_descendants(), _MOST_PROCESSES):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            if b"/libtensorflow_framework" in Path(f"/proc/{child}/maps").read_bytes():
                return True
    return False


def _descendants() -> Iterator[int]:
    """Those of each main thread, the nearest first."""
    found: list[bytes] = []
    with contextlib.suppress(OSError):  # not every kernel has this file
        found += _descriptors.reread(f"/proc/self/task/{os.getpid()}/children").split()
    for pid in map(int, found):  # grows meanwhile
        yield pid
        with contextlib.suppress(OSError):
            found += Path(f"/proc/{pid}/task/{pid}/children").read_bytes().split()
