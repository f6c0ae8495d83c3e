"""Reads the small text files of /proc and /sys."""

import errno
import os
import re
from pathlib import Path

from tfmetrics._host._descriptors import Descriptor
from tfmetrics._host._fork import Lock

_MOST_BYTES = 64 * 1024


class KernelFiles:
    """Keeps each file open, since opening it again would take a low descriptor for a moment."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._open: dict[str, Descriptor] = {}

    def read(self, path: str | Path) -> str:
        with self._lock:
            if str(path) not in self._open:
                self._open[str(path)] = Descriptor.open(path, os.O_RDONLY)
            try:
                content = os.pread(self._open[str(path)].fileno(), _MOST_BYTES, 0)
            except OSError as error:
                if error.errno == errno.EBADF:  # the program has closed it; open it anew next time
                    self._open.pop(str(path)).detach()
                raise
        return content.decode(errors="replace")

    def close(self) -> None:
        with self._lock:
            while self._open:
                self._open.popitem()[1].close()


def field(text: str, name: str) -> int:
    """The number after this name at the start of a line; 0 if there is none."""
    match = re.search(rf"(?m)^{name}:?\s+(\d+)", text)
    return int(match[1]) if match else 0
