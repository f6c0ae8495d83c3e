"""The handler of the option `catch_sigterm`."""

import os
import signal
from collections.abc import Callable

from tfmetrics._host._faults import debug, ignoring, warn_once


class SigtermHandler:
    """Runs `before_dying`, and then lets the signal end the process as it would have."""

    def __init__(self, before_dying: Callable[[], None]) -> None:
        self._before_dying = before_dying

    def install(self) -> None:
        """It never replaces a handler of the program's. The kernel does not end pid 1 by a signal
        that is at its default, so there is nothing to catch there."""
        if signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL or os.getpid() == 1:
            return
        try:
            signal.signal(signal.SIGTERM, self)
            debug("installed a handler for SIGTERM")
        except ValueError:
            warn_once(
                "sigterm", "catch_sigterm has no effect: only the main thread can set a handler"
            )

    def remove(self) -> None:
        if self._is_installed():
            with ignoring(ValueError):  # outside the main thread
                signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def __call__(self, number: int, frame: object) -> None:
        if not self._is_installed():
            return  # the program's handler has called the one that it replaced, and decides itself
        signal.signal(signal.SIGTERM, lambda *_: None)  # `timeout` sends the signal twice
        try:
            self._before_dying()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGTERM)

    def _is_installed(self) -> bool:
        return signal.getsignal(signal.SIGTERM) is self
