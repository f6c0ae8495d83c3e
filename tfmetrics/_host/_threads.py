"""Our threads never keep the host alive, and never take its signals."""

import _signal  # type: ignore[import-not-found]  # signal's own is slow to build its enums
import contextlib
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from tfmetrics._host import _unpatched
from tfmetrics._host._faults import describe, warn_once

_T = TypeVar("_T")

# Above all SIGPIPE: where the host has restored its default, a client that hangs up would kill the
# job. Crashes must still reach the host's fault handler.
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")
_BLOCKED = _signal.valid_signals() - {each for each in signal.Signals if each.name in _CRASHES}

_WORK_SECONDS, _BREAK_SECONDS = 0.002, 0.00005

# The main thread's ident in sys._current_frames(). gevent gives `threading` a greenlet's instead.
_is_main = threading.get_native_id() == os.getpid()
_main_ident = _unpatched.get_ident() if _is_main else threading.main_thread().ident


class Thread:
    """A real thread that the threading module does not list. gevent takes those that it finds
    there for greenlets, and leaves the host's locks unpatched if it finds any."""

    def __init__(
        self, name: str, work: Callable[[], Any], start: Callable[[Callable[[], Any]], None]
    ) -> None:
        """`work` has ended once it returns None. It is up to `start` to call it again before."""
        self._name, self._work = name, work
        self._pid = os.getpid()
        self._ended = Flag()
        start(self._run)

    def _run(self) -> Any:
        result = None
        try:
            _signal.pthread_sigmask(signal.SIG_BLOCK, _BLOCKED)
            result = self._work()
        except Exception as error:
            name = self._name
            warn_once(f"thread {name}", f"our {name} thread has ended: {describe(error)}")
        finally:
            # A log record or a collector may have had a stand-in listed, which cannot be joined.
            vars(threading)["_active"].pop(_unpatched.get_ident(), None)
            if result is None:
                _unpatched.destroy_gevent_hub()
                self._ended.set()
        return result

    def is_alive(self) -> bool:
        return not self._ended.is_set() and self._pid == os.getpid()

    def join(self, seconds: float) -> None:
        if self.is_alive():
            self._ended.wait(seconds)


class Flag:
    """Like threading.Event, which gevent would replace with one that wakes only its own thread."""

    def __init__(self) -> None:
        self._unset = _unpatched.allocate_lock()
        self._unset.acquire()
        self._setters: list[object] = []

    def set(self) -> None:
        self._setters.append(mine := object())  # atomic, so it needs no lock
        if self._setters[0] is mine:
            self._unset.release()

    def is_set(self) -> bool:
        return bool(self._setters)

    def wait(self, seconds: float) -> bool:
        if not self._setters and self._unset.acquire(timeout=seconds):
            self._unset.release()
        return self.is_set()


def spawn(name: str, work: Callable[[], None]) -> Thread:
    """For work that ends soon, since its thread holds a malloc arena. See `_repeating`."""
    return Thread(name, work, start=lambda run: _unpatched.start_new_thread(run, ()))


def join_by(thread: Thread, deadline: float) -> None:
    thread.join(max(0.0, deadline - time.monotonic()))


def with_breaks(items: Iterable[_T]) -> Iterator[_T]:
    """Gives up the GIL every few milliseconds. Python would make us do so every five, but that
    wait starts anew whenever a third thread has had a turn."""
    due = time.monotonic() + _WORK_SECONDS
    for item in items:
        yield item
        if time.monotonic() > due:
            _unpatched.sleep(_BREAK_SECONDS)  # after 0, we would have it back before a waiter woke
            due = time.monotonic() + _WORK_SECONDS


def main_ident() -> int | None:
    return _main_ident


def take_hosts_signal_mask() -> None:
    """For a thread of ours that runs the host's code, since a subprocess inherits the mask.
    The kernel still prefers the main thread for the process's signals."""
    with contextlib.suppress(OSError):
        (found,) = re.findall(rb"\nSigBlk:\s*(\w+)", Path("/proc/self/status").read_bytes())
        mask = int(found, 16)
        blocked = [bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1]
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _become_main() -> None:
    global _main_ident
    _main_ident = _unpatched.get_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_become_main)
