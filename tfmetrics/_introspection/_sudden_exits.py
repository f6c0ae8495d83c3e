"""Notices two orderly exits that run no exit hook: `os._exit`, and uvicorn's last signal."""

import os
import signal
import sys
from collections.abc import Callable
from types import ModuleType
from typing import cast

from tfmetrics._introspection._exit import SigtermHandler
from tfmetrics._runtime._faults import debug, ignoring
from tfmetrics._types._ending import Ending

if sys.platform == "linux":  # the extension is built only on Linux
    from tfmetrics import _native

# The statuses with which Celery's pool recycles a worker, and with which one obeys SIGTERM.
_ROUTINE_IN_CELERY = (155, 15)


class SuddenExits:
    """Calls `before_exit` just before the process ends in one of these ways."""

    def __init__(self, before_exit: Callable[[Ending], None]) -> None:
        self._before_exit = before_exit
        self._patches: dict[tuple[ModuleType, str], tuple[object, object]] = {}

    def watch_os_exit(self) -> None:
        self._patch(os, "_exit", self._on_os_exit)

    def watch_uvicorn(self) -> None:
        self._patch(signal, "raise_signal", self._on_raise_signal)

    def remove(self) -> None:
        """A wrapper that other code has wrapped in turn stays."""
        while self._patches:
            (module, name), (original, wrapper) = self._patches.popitem()
            if getattr(module, name) is wrapper:
                setattr(module, name, original)

    def _patch(self, module: ModuleType, name: str, callback: Callable[..., None]) -> None:
        if sys.platform == "linux" and (module, name) not in self._patches:
            original = getattr(module, name)
            wrapper = _native.call_first(module.__name__, name, original, callback)
            self._patches[module, name] = original, wrapper
            setattr(module, name, wrapper)
            debug(f"patched {module.__name__}.{name}")

    def _on_os_exit(self, status: object = None, *rest: object, **_: object) -> None:
        code = int.__index__(cast(int, status)) if issubclass(type(status), int) else None
        if code is None or abs(code) >= 2**31 or rest:  # the call will raise
            return
        # Without us, the process would be gone before another SIGTERM arrives. Celery sends two.
        with ignoring(ValueError):  # outside the main thread
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        code %= 256
        is_routine = code == 0 or (code in _ROUTINE_IN_CELERY and _caller() == "billiard.pool")
        self._before_exit(Ending("exit", "success" if is_routine else "failure", code))

    def _on_raise_signal(self, number: object = None, *_: object, **__: object) -> None:
        """After a clean shutdown, uvicorn raises the signal that asked for it again."""
        if _caller() != "uvicorn.server" or number != signal.SIGTERM or os.getpid() == 1:
            return
        handler = signal.getsignal(signal.SIGTERM)
        if handler is signal.SIG_DFL or type(handler) is SigtermHandler:  # else the program decides
            self._before_exit(Ending("exit", "success", signal="SIGTERM"))


def _caller() -> object:
    """The name of the module that has called the patched function."""
    frame = sys._getframe(1).f_back
    return frame and frame.f_globals.get("__name__")
