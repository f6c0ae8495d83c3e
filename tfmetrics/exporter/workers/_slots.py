"""Numbers the live processes that share a destination: each takes the lowest free number.

The kernel frees a number when its process dies, however it dies.
"""

import errno
import fcntl
import hashlib
import itertools
import os
import socket
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from tfmetrics._runtime._descriptors import Descriptor, Socket
from tfmetrics._runtime._faults import ignoring

# These limits keep a file system on which locks never succeed from hanging the program.
MAX_SLOTS = 10_000
_MAX_TRIES = 100
_TAKEN = (errno.EWOULDBLOCK, errno.EADDRINUSE)

_Slot = TypeVar("_Slot")


def lowest_free(claim: Callable[[int], _Slot], preferred: Iterable[int] = ()) -> _Slot:
    for number in itertools.chain(preferred, range(MAX_SLOTS)):
        try:
            return claim(number)
        except OSError as error:
            if error.errno not in _TAKEN:
                raise
    raise OSError(errno.EBUSY, f"none of {MAX_SLOTS} locks could be taken")


class Slot:
    """A number held by a file lock, which works across all containers that share the folder."""

    def __init__(self, number: int, path: Path) -> None:
        """Raises BlockingIOError if another process has it."""
        self.number = number
        self._path = path
        for _ in range(_MAX_TRIES):
            self._file = Descriptor.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                self._file.close()
                raise
            if self.is_held():  # its last holder may have removed the file since we opened it
                return
            self._file.close()
        raise OSError(errno.ESTALE, "lock files do not work on this file system")

    def is_held(self) -> bool:
        """False once the file is removed or closed, as another process may then take the number."""
        with ignoring(OSError):
            return os.path.samestat(os.stat(self._path), os.fstat(self._file.fileno()))
        return False

    def release(self) -> None:
        if self.is_held():
            with ignoring(OSError):
                self._path.unlink()
        self._file.close()


class HostSlot:
    """A number held by an abstract socket, for a destination that is not a folder.

    The socket's name is unique among all users and jobs of a host, even if they share no writable
    folder.
    """

    def __init__(self, number: int, place: str) -> None:
        self.number = number
        self._socket = Socket.open(socket.AF_UNIX)
        try:
            self._socket.bind(f"\0tfmetrics/{hashlib.sha256(place.encode()).hexdigest()}/{number}")
        except OSError:
            self._socket.close()
            raise

    def release(self) -> None:
        self._socket.close()
