"""Our daemon threads. They take none of the program's signals, and run none of its finalizers.

The threading module does not list them. A program may join every thread that it finds there, and
gevent leaves the program's locks unpatched if it finds any.
"""

import _signal  # type: ignore[import-not-found]  # signal's own is slow to build its enums
import functools
import os
import re
import signal
import sys
import threading
from _queue import SimpleQueue  # gevent replaces the one in `queue`
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from tfmetrics._runtime import _clock, _unpatched
from tfmetrics._runtime._faults import ignoring, log_fault
from tfmetrics._runtime._fork import Lock, PerProcess

if sys.platform == "linux":  # it is built only there
    from tfmetrics import _native

_T = TypeVar("_T")

# Above all SIGPIPE: if the program has restored its default, a client that hangs up would kill the
# job. Crashes must still reach the program's fault handler.
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")
_BLOCKED = _signal.valid_signals() - {each for each in signal.Signals if each.name in _CRASHES}

_WORK_SECONDS, _BREAK_SECONDS = 0.002, 0.00005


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
        if not self._setters and block_on(self._unset.acquire, True, max(0.0, seconds)):
            self._unset.release()
        return self.is_set()

    def wait_until(self, deadline: float) -> bool:
        return self.wait(deadline - _clock.monotonic())


@dataclass
class _Task:
    name: str
    work: Callable[[], object]
    done: Flag = field(default_factory=Flag)


@dataclass(eq=False)
class _Thread:
    tasks: "SimpleQueue[_Task | None]" = field(default_factory=SimpleQueue)  # None ends it
    is_idle: bool = False
    ended: Flag = field(default_factory=Flag)


class Threads:
    """A pool that starts a thread only when all are busy. Each stays until the pool is closed."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._threads: PerProcess[list[_Thread]] = PerProcess(list)

    def run(self, name: str, work: Callable[[], object]) -> Flag:
        """Starts the work at once. The flag is set when it has ended."""
        task = _Task(name, work)
        with self._lock:
            threads = self._threads.get()
            if (thread := next((each for each in threads if each.is_idle), None)) is None:
                thread = _Thread()
                _unpatched.start_new_thread(
                    _native.run_without_gc, (functools.partial(_serve, thread),)
                )
                threads.append(thread)
            thread.is_idle = False
            thread.tasks.put(task)
        return task.done

    def close(self, deadline: float) -> None:
        """Ends each thread once its work is done, and waits for that until the deadline."""
        with self._lock:
            closing = self._threads.get().copy()
            self._threads.get().clear()
        for thread in closing:
            thread.tasks.put(None)
        for thread in closing:
            thread.ended.wait_until(deadline)


def _serve(thread: _Thread) -> None:
    _signal.pthread_sigmask(signal.SIG_BLOCK, _BLOCKED)
    while task := block_on(thread.tasks.get):
        try:
            task.work()
        except BaseException as error:  # even a collector's sys.exit() ends only its own task
            log_fault(f"thread {task.name}", f"the {task.name} thread has failed", error)
        _signal.pthread_sigmask(signal.SIG_BLOCK, _BLOCKED)
        _unpatched.unlist_thread()
        thread.is_idle = True
        task.done.set()
        del task  # an idle thread keeps no data
    _unpatched.destroy_gevent_hub()
    thread.ended.set()


def block_on(function: Callable[..., _T], *arguments: Any) -> _T:
    """Calls a built-in function that blocks. Every wait of our threads must go through this one."""
    return _native.wait_with_gc(function, *arguments)


def sleep(seconds: float) -> None:
    block_on(_unpatched.sleep, max(0.0, seconds))


def with_breaks(items: Iterable[_T]) -> Iterator[_T]:
    """Gives up the GIL every few milliseconds. Python would make us do so every five, but that
    wait starts anew whenever a third thread has had a turn."""
    due = _clock.monotonic() + _WORK_SECONDS
    for item in items:
        yield item
        if _clock.monotonic() > due:
            sleep(_BREAK_SECONDS)  # after 0, we would have it back before a waiter woke
            due = _clock.monotonic() + _WORK_SECONDS


def restore_gc_threshold() -> None:
    """For a child that was forked while a thread of ours was at work."""
    if sys.platform == "linux":
        _native.restore_gc()


def main_ident() -> int:
    """The main thread's key in sys._current_frames(). Call it in that thread if you can, since
    under gevent the threading module knows only a greenlet's."""
    if threading.get_native_id() == os.getpid():
        return _unpatched.get_ident()
    return threading.main_thread().ident or 0


def use_programs_signal_mask() -> None:
    """For a task that runs the program's code, since a subprocess inherits the mask.
    The kernel still prefers the main thread for the process's signals."""
    with ignoring(OSError):
        (found,) = re.findall(rb"\nSigBlk:\s*(\w+)", Path("/proc/self/status").read_bytes())
        mask = int(found, 16)
        blocked = [bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1]
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
