"""Descriptors that the host may close behind our back, as a daemon does with os.closerange.

The number may then be given to a file of the host's. So ours are moved far above the numbers that
it will get next, and each is checked to be the same file before it is used or closed.
"""

import errno
import os
import sys
from typing import Any

from tfmetrics._host import _fork, _unpatched

if sys.platform != "win32":  # which should get as far as being told that it is not supported
    import fcntl
    import resource

_LOWEST_NUMBER = 512
_LONGEST_REREAD = 64 * 1024


class LostError(OSError):
    def __init__(self, number: int) -> None:
        super().__init__(errno.EBADF, "the program has closed a descriptor of tfmetrics's")
        self.number = number


class Descriptor:
    """Takes over a descriptor, which no forked child gets. Open it under _fork.postponed."""

    def __init__(self, number: int) -> None:
        self._number = _moved_up(number)
        self._identity = os.fstat(self._number)
        _fork.keep_from_children(self)

    def fileno(self) -> int:
        return self._number

    @property
    def inode(self) -> int:
        return self._identity.st_ino

    def is_ours(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._number), self._identity)
        except OSError:
            return False

    def is_at(self, path: str | os.PathLike[str]) -> bool:
        try:
            return os.path.samestat(os.stat(path), self._identity) and self.is_ours()
        except OSError:
            return False

    def close(self) -> None:
        with _fork.postponed:
            if self.is_ours():
                _fork.forget(self)
                os.close(self._number)
            self._number = -1


_kept_open: dict[str, Descriptor] = {}


def reread(path: str) -> bytes:
    """A small file of /proc or /sys that is read again and again. It stays open, since each
    opening takes a low number for a moment."""
    with _fork.postponed:  # also the lock among threads
        if path in _kept_open and not _kept_open[path].is_at(path):
            _kept_open.pop(path).close()
        if path not in _kept_open:
            _kept_open[path] = Descriptor(os.open(path, os.O_RDONLY))
        number = _kept_open[path].fileno()
    return os.pread(number, _LONGEST_REREAD, 0)


def is_stream(path: str) -> bool:
    """Such as a pipe or a terminal: reading it may hang, and takes what another was to read."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _checked(name: str) -> Any:
    plain = getattr(_unpatched.Socket, name)

    def method(self: "Socket", *arguments: Any) -> Any:
        if not self.is_ours():
            raise LostError(self.fileno())
        return plain(self, *arguments)

    return method


class Socket(_unpatched.Socket):
    """The same for a socket. Using it raises LostError once it is no longer ours."""

    def __init__(self, number: int) -> None:
        self._descriptor = Descriptor(number)
        super().__init__(fileno=self._descriptor.fileno())

    @classmethod
    def open(cls, family: int) -> "Socket":
        with _fork.postponed:
            return cls(_unpatched.Socket(family).detach())

    def is_ours(self) -> bool:
        return self.fileno() != -1 and self._descriptor.is_ours()

    def close(self) -> None:
        if not self.is_ours():
            self.detach()
        super().close()

    def __del__(self) -> None:
        if hasattr(self, "_descriptor"):
            self.close()

    _accept = _checked("_accept")
    recv, recv_into = _checked("recv"), _checked("recv_into")
    send, sendall, sendmsg = _checked("send"), _checked("sendall"), _checked("sendmsg")
    shutdown = _checked("shutdown")


def _moved_up(number: int) -> int:
    lowest = min(_LOWEST_NUMBER, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
    try:
        moved = fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, lowest)
    except OSError:  # at the limit of open files
        return number
    os.close(number)
    return moved
