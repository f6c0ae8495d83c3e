"""The files and sockets that tfmetrics keeps open, including files in /proc and /sys.

They use high descriptor numbers, because a daemon may close the low ones with os.closerange and
then reuse them. Forked children do not inherit them.
"""

import errno
import os
import re
import sys
from os import getpid
from pathlib import Path

from tfmetrics._runtime import _unpatched
from tfmetrics._runtime._faults import ignoring
from tfmetrics._runtime._fork import Lock, fork_lock

if sys.platform == "linux":  # on other systems, this module only needs to be importable
    import fcntl
    import resource

    from tfmetrics import _native

_LOWEST_NUMBER = 512
_MAX_FILE_BYTES = 64 * 1024


class Descriptor:
    """Owns a file descriptor. Hold `fork_lock` while opening it and creating this object."""

    def __init__(self, number: int) -> None:
        self._number, self._pid = _moved_up(number), getpid()
        _native.close_in_children(self._number)

    @classmethod
    def open(cls, path: str | os.PathLike[str], flags: int, mode: int = 0o666) -> "Descriptor":
        with fork_lock:
            return cls(os.open(path, flags, mode))

    def fileno(self) -> int:
        return self._number

    def detach(self) -> int | None:
        """Releases the descriptor without closing it.

        Returns None if this process does not own it.
        """
        number, self._number = self._number, -1
        if number == -1 or self._pid != getpid():
            return None
        _native.forget_descriptor(number)
        return number

    def close(self) -> None:
        with fork_lock, ignoring(OSError):
            if (number := self.detach()) is not None:
                os.close(number)


class Socket(_unpatched.Socket):
    """A socket whose file descriptor is owned by a Descriptor."""

    def __init__(self, number: int) -> None:
        self.descriptor = Descriptor(number)
        super().__init__(fileno=self.descriptor.fileno())

    @classmethod
    def open(cls, family: int) -> "Socket":
        with fork_lock:
            return cls(_unpatched.Socket(family).detach())

    def close(self) -> None:
        """Closes the socket.

        If an SSLSocket has taken over the descriptor, it closes that itself.
        """
        with fork_lock, ignoring(OSError):
            if self.descriptor.detach() is None:
                self.detach()
            super().close()

    def __del__(self) -> None:
        if hasattr(self, "descriptor") and self.descriptor.fileno() != -1:
            self.close()


def is_stream(path: str) -> bool:
    """Whether the path is a pipe, terminal or similar.

    Reading one may block and consumes its data.
    """
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _moved_up(number: int) -> int:
    lowest = min(_LOWEST_NUMBER, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
    with ignoring(OSError):  # at the limit of open files
        moved = fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, lowest)
        os.close(number)
        return moved
    return number


class KernelFiles:
    """Reads files in /proc and /sys. They stay open, because each open() uses a low descriptor."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._open: dict[str, Descriptor] = {}

    def read(self, path: str | Path) -> str:
        with self._lock:
            if str(path) not in self._open:
                self._open[str(path)] = Descriptor.open(path, os.O_RDONLY)
            try:
                content = os.pread(self._open[str(path)].fileno(), _MAX_FILE_BYTES, 0)
            except OSError as error:
                if error.errno == errno.EBADF:  # the program closed it; reopen it next time
                    self._open.pop(str(path)).detach()
                raise
        return content.decode(errors="replace")

    def close(self) -> None:
        with self._lock:
            while self._open:
                self._open.popitem()[1].close()


def field(text: str, name: str) -> int:
    """The number that follows `name` at the start of a line, or 0 if there is none."""
    match = re.search(rf"(?m)^{name}:?\s+(\d+)", text)
    return int(match[1]) if match else 0
