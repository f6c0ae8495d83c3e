"""Lets `run --children` delay monitoring a child process until the child uses TensorFlow."""

import sys
from collections.abc import Callable

from tfmetrics._runtime._fork import Lock

_NATIVE = "tfmetrics._native"

is_awaited = False  # a plain variable, since every write to a cell reads it
_callback: Callable[[], None] | None = None
_lock = Lock()


def call_back(callback: Callable[[], None] | None) -> None:
    """Sets the callback for the next probe, cell write or recorded step. None cancels it."""
    global is_awaited, _callback
    is_awaited, _callback = callback is not None, callback
    if native := sys.modules.get(_NATIVE):
        native.on_first_use(report if callback else None)


def report() -> None:
    """Runs the callback once. Other threads wait until it returns, so their calls are counted."""
    global _callback
    with _lock:
        callback, _callback = _callback, None
        if callback:
            try:
                callback()
            finally:
                call_back(None)
