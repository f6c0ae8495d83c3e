"""Looks whether a thread waits for the GIL, at moments at which ours does not ask for it."""

import contextlib
import os
import sys
import threading

from tfmetrics._host import _fork
from tfmetrics._host._descriptors import Descriptor
from tfmetrics._host._threads import main_ident

if sys.platform == "linux":  # it is built only there
    from tfmetrics._host import _gil


class GilWatch:
    def __init__(self) -> None:
        self._thread: int | None = None
        self._file: Descriptor | None = None

    def look_after(self, seconds: float, thread: int) -> tuple[float, bool | None]:
        """Sleeps first. Returns the moment, and None where the kernel does not tell."""
        if thread != self._thread:
            self._open(thread)
        file = self._file
        found = _gil.look_after(seconds, *((file.fileno(), file.inode) if file else (-1, 0)))
        if found[1] is None and file and not file.is_at(_path(thread)):
            self.close()  # the host has closed it, or a new thread has the old one's ident
        return found

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._thread = self._file = None

    def _open(self, thread: int) -> None:
        self.close()
        self._thread = thread
        with contextlib.suppress(OSError), _fork.postponed:
            self._file = Descriptor(os.open(_path(thread), os.O_RDONLY))


def _path(thread: int) -> str:
    listed = vars(threading)["_active"].get(thread)  # past its class, which may be the host's
    number = os.getpid() if thread == main_ident() else listed and vars(listed).get("_native_id")
    return f"/proc/self/task/{number}/syscall"
