"""The daemon threads of tfmetrics. They handle no signals and run none of the program's finalizers.

The threading module does not list them. A program may join every thread that it finds there, and
gevent leaves the program's locks unpatched if it finds any.
"""

import _signal  # type: ignore[import-not-found]  # faster than signal, which builds enums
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

if sys.platform == "linux":  # the extension is built only on Linux
    from tfmetrics import _native

_T = TypeVar("_T")

# SIGPIPE matters most: if the program has restored its default handler, a client that disconnects
# would kill the job. Crash signals stay unblocked so that they reach the program's fault handler.
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")
_BLOCKED = _signal.valid_signals() - {each for each in signal.Signals if each.name in _CRASHES}

_WORK_SECONDS, _BREAK_SECONDS = 0.002, 0.00005


class Flag:
    """Like threading.Event, but works across threads even after gevent has patched that class."""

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
    """A unit of work for the pool."""

    name: str
    work: Callable[[], object]
    done: Flag = field(default_factory=Flag)


@dataclass(eq=False)
class _Thread:
    """The state of one thread in the pool."""

    tasks: "SimpleQueue[_Task | None]" = field(default_factory=SimpleQueue)  # None ends it
    is_idle: bool = False
    ended: Flag = field(default_factory=Flag)


class Threads:
    """A pool that starts a new thread only when all are busy. Threads live until it is closed."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._threads: PerProcess[list[_Thread]] = PerProcess(list)

    def run(self, name: str, work: Callable[[], object]) -> Flag:
        """Starts the work immediately, and returns a flag that is set when it has finished."""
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
        """Ends each thread after its current work, and waits for the threads until the deadline."""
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
            log_fault(f"thread {task.name}", f"the {task.name} thread failed", error)
        _signal.pthread_sigmask(signal.SIG_BLOCK, _BLOCKED)
        _unpatched.unlist_thread()
        thread.is_idle = True
        task.done.set()
        del task  # so that an idle thread holds no references
    _unpatched.destroy_gevent_hub()
    thread.ended.set()


def block_on(function: Callable[..., _T], *arguments: Any) -> _T:
    """Calls a blocking built-in function, with the program's GC threshold restored meanwhile.

    Every wait in a tfmetrics thread must go through this function.
    """
    return _native.wait_with_gc(function, *arguments)


def sleep(seconds: float) -> None:
    block_on(_unpatched.sleep, max(0.0, seconds))


def with_breaks(items: Iterable[_T]) -> Iterator[_T]:
    """Iterates over `items`, releasing the GIL every 2 ms.

    Python forces a switch after 5 ms, but that timer restarts whenever a third thread runs.
    """
    due = _clock.monotonic() + _WORK_SECONDS
    for item in items:
        yield item
        if _clock.monotonic() > due:
            sleep(_BREAK_SECONDS)  # sleep(0) would retake the GIL before a waiter woke up
            due = _clock.monotonic() + _WORK_SECONDS


def restore_gc_threshold() -> None:
    """Restores the GC threshold in a child that was forked while a tfmetrics thread was working."""
    if sys.platform == "linux":
        _native.restore_gc()


def main_ident() -> int:
    """The main thread's key in sys._current_frames().

    Call this in the main thread if possible, because under gevent the threading module knows only
    the id of a greenlet.
    """
    if threading.get_native_id() == os.getpid():
        return _unpatched.get_ident()
    return threading.main_thread().ident or 0


def use_programs_signal_mask() -> None:
    """Gives this thread the main thread's signal mask, before it runs the program's code.

    A subprocess started by that code inherits the mask. The kernel still prefers the main thread
    when it delivers a signal to the process.
    """
    with ignoring(OSError):
        (found,) = re.findall(rb"\nSigBlk:\s*(\w+)", Path("/proc/self/status").read_bytes())
        mask = int(found, 16)
        blocked = [bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1]
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
