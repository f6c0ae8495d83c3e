"""Shows the status of a block under its notebook cell, and keeps it up to date."""

import os
from collections.abc import Callable
from typing import Any

from tfmetrics._runtime import _unpatched
from tfmetrics._runtime._faults import log_fault
from tfmetrics._runtime._fork import Lock
from tfmetrics._runtime._threads import Flag, Threads
from tfmetrics._types._status import Status

_PERIOD_SECONDS = 2


class CellOutput:
    """One output of a cell. IPython in a terminal cannot replace one, and gets only the last."""

    def __init__(self, shell: Any) -> None:
        self._publisher, self._can_update = shell.display_pub, hasattr(shell, "kernel")
        self._transient = {"display_id": os.urandom(16).hex()}
        self._is_shown = False
        self._lock = Lock()  # so that no update follows the final one
        self._finished = Flag()
        if self._can_update:
            self._show(None)

    def follow(
        self, read: Callable[[], Status], threads: Threads, is_running: Callable[[], bool]
    ) -> None:
        """Updates it from a thread of its own, so that a slow notebook delays no stack sample."""

        def update() -> None:
            while not self._finished.wait(_PERIOD_SECONDS) and is_running():
                status = read()
                with self._lock:
                    if not self._finished.is_set():
                        self._show(status)
                _unpatched.unlist_thread()

        if self._can_update:
            threads.run("notebook", update)

    def finish(self, status: Status | None) -> None:
        self._finished.set()
        if status:
            with self._lock:
                self._show(status)

    def _show(self, status: Status | None) -> None:
        try:
            data = {"text/plain": "tfmetrics is measuring this block."}
            if status:
                data = {"text/plain": repr(status), "text/html": status._repr_html_()}
            self._publisher.publish(data, transient=self._transient, update=self._is_shown)
            self._is_shown = True
        except Exception as error:
            log_fault("notebook", "cannot show the status in the notebook", error)
