"""State and locks that a forked child does not share with its parent.

They are keyed by process id and need no fork hook, so they also work after a fork in C.
"""

from _thread import RLock  # gevent does not patch this one
from collections.abc import Callable
from os import getpid
from typing import ClassVar, Generic, TypeVar

_Value = TypeVar("_Value")


class PerProcess(Generic[_Value]):
    """A value that each process creates for itself on first use.

    A child keeps an unused reference to its parent's value, so that no finalizer runs on it.
    """

    def __init__(self, make: Callable[[], _Value]) -> None:
        self._make = make
        self._by_pid: dict[int, _Value] = {}

    def get(self) -> _Value:
        try:
            return self._by_pid[getpid()]
        except KeyError:
            return self._by_pid.setdefault(getpid(), self._make())


class Lock:
    """A lock that is free in a forked child, whichever thread held it in the parent.

    It is reentrant, since a signal handler may interrupt the thread that holds it.
    """

    timeout: ClassVar[float] = -1  # in seconds, for all locks; set while the process exits

    def __init__(self) -> None:
        self._lock = PerProcess(RLock).get

    def acquire(self, seconds: float) -> bool:
        return self._lock().acquire(True, seconds)

    def __enter__(self) -> None:
        if not self._lock().acquire(True, Lock.timeout):
            raise TimeoutError("a thread of tfmetrics is stuck")

    def release(self, *exc_info: object) -> None:
        try:  # noqa: SIM105 - suppress() would double the cost of setting a gauge
            self._lock().release()
        except RuntimeError:  # the lock was acquired before a fork, or `acquire` timed out
            pass

    __exit__ = release


# os.fork() waits for this lock. Hold it while a descriptor is opened or a module is imported.
fork_lock = Lock()

# Held while the program's prometheus_client collectors run, since they take locks of their own.
# A collector may never return, so os.fork() waits only briefly for it.
collectors_lock = Lock()
