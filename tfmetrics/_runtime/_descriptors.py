"""Our open files and sockets. They have high numbers, and no forked child gets them.

A daemon may close the low descriptors with os.closerange, and then reuse their numbers.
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

if sys.platform == "linux":  # other systems only have to get as far as being told so
    import fcntl
    import resource

    from tfmetrics import _native

_LOWEST_NUMBER = 512

_MOST_BYTES = 64 * 1024


class Descriptor:
    """Takes over a descriptor that was opened while `fork_lock` is held."""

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
        """Gives up the number without closing it. None if this process no longer has it."""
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
    """A socket whose number is held by a Descriptor."""

    def __init__(self, number: int) -> None:
        self.descriptor = Descriptor(number)
        super().__init__(fileno=self.descriptor.fileno())

    @classmethod
    def open(cls, family: int) -> "Socket":
        with fork_lock:
            return cls(_unpatched.Socket(family).detach())

    def close(self) -> None:
        """If an SSLSocket has taken the number over, that socket closes it."""
        with fork_lock, ignoring(OSError):
            if self.descriptor.detach() is None:
                self.detach()
            super().close()

    def __del__(self) -> None:
        if hasattr(self, "descriptor") and self.descriptor.fileno() != -1:
            self.close()


def is_stream(path: str) -> bool:
    """Whether it is a pipe, a terminal or the like. Reading one may hang, and consumes its data."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _moved_up(number: int) -> int:
    lowest = min(_LOWEST_NUMBER, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
    with ignoring(OSError):  # at the limit of open files
        moved = fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, lowest)
        os.close(number)
        return moved
    return number


class KernelFiles:
    """Reads files of /proc and /sys. Each stays open, since opening takes a low descriptor."""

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
