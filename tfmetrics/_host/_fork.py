"""What keeps a forked child whole: it gets our locks free, and none of our descriptors."""

import contextlib
import os
import weakref
from _thread import RLock  # gevent leaves this one as it is
from typing import Protocol, TypeVar


class _Renewable(Protocol):
    def after_fork(self) -> None: ...


class _HasDescriptor(Protocol):
    def fileno(self) -> int: ...


_File = TypeVar("_File", bound=_HasDescriptor)

_renewables: weakref.WeakSet[_Renewable] = weakref.WeakSet()
_private: dict[int, os.stat_result] = {}

# fork() waits for this lock. Hold it from opening a descriptor until keep_from_children().
postponed = RLock()


def renew_in_children(owner: _Renewable) -> None:
    """Have `owner.after_fork()` called in every forked child."""
    _renewables.add(owner)


def keep_from_children(file: _File) -> _File:
    """A socket may simply be closed afterwards. A disk file needs `forget` first, since its inode
    may be given to one of the host's."""
    _private[file.fileno()] = os.fstat(file.fileno())
    return file


def forget(file: _HasDescriptor) -> None:
    _private.pop(file.fileno(), None)


class Lock:
    """A lock that is free in a forked child, whichever thread held it in the parent."""

    def __init__(self) -> None:
        self.after_fork()
        renew_in_children(self)

    def after_fork(self) -> None:
        self._lock = RLock()  # reentrant: a signal handler may interrupt its holder

    def wait_briefly(self, seconds: float = 1) -> bool:
        return self._lock.acquire(timeout=seconds)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exc_info: object) -> None:
        try:  # noqa: SIM105 - suppress() would double the cost, at every training step
            self._lock.release()
        except RuntimeError:  # not held: renewed since, or waited for in vain
            pass


# Held while we run code of the host's that takes locks of its own. That code may never return,
# so fork() waits for it only briefly.
in_host_code = Lock()


def is_any_lock_held() -> bool:
    """By this thread, which may be in the host's code even so: a fork hook, or a finaliser."""
    locks = [each._lock for each in list(_renewables) if isinstance(each, Lock)]
    return any(each._is_owned() for each in (postponed, *locks))  # type: ignore[attr-defined]


def _before_fork() -> None:
    in_host_code.wait_briefly()
    postponed.acquire()


def _in_parent() -> None:
    postponed.release()
    in_host_code.__exit__()


def _in_child() -> None:
    postponed.release()
    # Replaced rather than closed: Python objects still own these numbers and may close them.
    for descriptor, ours in _private.items():
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), ours):
                os.close(descriptor)  # first, so that this works at the limit of open files
                null = os.open(os.devnull, os.O_RDWR)
                if null != descriptor:
                    os.dup2(null, descriptor, inheritable=False)
                    os.close(null)
    _private.clear()
    for owner in list(_renewables):
        owner.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
