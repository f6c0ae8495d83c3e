"""Looks whether a thread waits for the GIL, at moments at which ours does not ask for it."""

import os
import sys
import threading

from tfmetrics._host._descriptors import Descriptor
from tfmetrics._host._faults import ignoring
from tfmetrics._host._threads import block_on

if sys.platform == "linux":  # it is built only there
    from tfmetrics._host import _gil


class GilWatch:
    def __init__(self, main_thread: int) -> None:
        self._main_thread = main_thread
        self._path: str | None = None
        self._file: Descriptor | None = None

    def look_after(self, seconds: float, thread: int) -> tuple[float, bool | None]:
        """Sleeps first. Returns the moment, and None where the kernel does not tell."""
        if (path := f"/proc/self/task/{self._native_id(thread)}/syscall") != self._path:
            self.close()
            self._path = path
            with ignoring(OSError):
                self._file = Descriptor.open(path, os.O_RDONLY)
        moment = block_on(_gil.look_after, seconds, self._file.fileno() if self._file else -1)
        return moment, _gil.was_waiting()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._path = self._file = None

    def _native_id(self, thread: int) -> object:
        if thread == self._main_thread:
            return os.getpid()
        listed = vars(threading)["_active"].get(thread)
        return listed and vars(listed).get("_native_id")  # its class may be the program's
