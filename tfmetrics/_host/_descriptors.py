"""Our open files and sockets. They have high numbers, and no forked child gets them.

A daemon may close the low descriptors with os.closerange, and then reuse their numbers.
"""

import os
import sys
from os import getpid

from tfmetrics._host import _unpatched
from tfmetrics._host._faults import ignoring
from tfmetrics._host._fork import fork_lock

if sys.platform == "linux":  # other systems only have to get as far as being told so
    import fcntl
    import resource

    from tfmetrics._host import _atfork

_LOWEST_NUMBER = 512


class Descriptor:
    """Takes over a descriptor that was opened while `fork_lock` is held."""

    def __init__(self, number: int) -> None:
        self._number, self._pid = _moved_up(number), getpid()
        _atfork.register(self._number)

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
        _atfork.unregister(number)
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
