"""Lets a job that SIGTERM ends say so first. It then dies of that signal, as it would alone."""

import atexit
import functools
import os
import signal
import sys
from collections.abc import Callable

from tfmetrics._host import _fork

if sys.platform == "linux":  # native, and built only there
    from tfmetrics._host import _sigterm

    atexit.register(_sigterm.disarm)

DELIVERY_SECONDS = 1.5  # of the 1.8 s that the handler allows

_OURS = os.path.dirname(os.path.dirname(__file__)) + "/"
_STANDARD = os.path.dirname(os.__file__) + "/"


def before_dying(last_work: Callable[[], None]) -> None:
    """`last_work` runs in a thread of ours, while the main thread is held."""
    # The kernel never ends pid 1 by a signal that is at its default.
    if sys.platform == "linux" and os.getpid() != 1:
        _sigterm.arm(last_work, _may_hold)
        _follow_changes_of_handler()


@functools.cache
def _follow_changes_of_handler() -> None:
    native = vars(signal)["_signal"]  # which signal.signal looks up at each call
    native.signal = _sigterm.wrap_signal(native.signal)


def _may_hold() -> bool:
    caller = sys._getframe().f_back
    if caller is None or _may_have_lock(caller.f_code.co_filename):
        return False
    return not _fork.is_any_lock_held()


@functools.lru_cache(maxsize=256)
def _may_have_lock(file: str) -> bool:
    """Whether code of this file may run with a lock that the last delivery needs."""
    if file.startswith((_OURS, "<frozen ")) or "/prometheus_client/" in file:
        return True
    return file.startswith(_STANDARD) and "-packages/" not in file
