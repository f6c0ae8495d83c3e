"""Lets `run --children` put off watching a child until that child uses TensorFlow."""

import sys
from collections.abc import Callable

from tfmetrics._runtime._fork import Lock

_PROBE = "tfmetrics._native"

is_awaited = False  # a plain variable, since every write to a cell reads it
_callback: Callable[[], None] | None = None
_lock = Lock()


def call_back(callback: Callable[[], None] | None) -> None:
    """Has it called at the next probe, write to a cell or recorded step. None cancels that."""
    global is_awaited, _callback
    is_awaited, _callback = callback is not None, callback
    if native := sys.modules.get(_PROBE):
        native.on_first_use(report if callback else None)


def report() -> None:
    """Other threads wait here meanwhile, so that their calls are counted too."""
    global _callback
    with _lock:
        callback, _callback = _callback, None
        if callback:
            try:
                callback()
            finally:
                call_back(None)
