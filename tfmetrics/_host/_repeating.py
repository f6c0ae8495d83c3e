"""Recurring work that holds none of the host's malloc arenas while it waits.

glibc has eight arenas for each core, and a Keras job on two cores uses fifteen. Once they have run
out, the threads that tf.data starts for each epoch leave freed memory in one arena after another.
"""

import atexit
import os
import struct
import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tfmetrics._host._threads import Thread

if sys.platform == "linux":  # it is built only there
    from tfmetrics._host import _rounds

    atexit.register(_rounds.end_all)
    os.register_at_fork(
        before=_rounds.close_gate,
        after_in_parent=_rounds.open_gate,
        after_in_child=_rounds.open_gate,
    )

FOREVER = -1.0


class Wait(NamedTuple):
    seconds: float
    bell: "_rounds.Bell | None" = None
    pollfds: bytes = b""


def wait_for_events(events: Mapping[int, int], seconds: float = FOREVER) -> Wait:
    """`events` has the flags of poll() for each descriptor."""
    return Wait(seconds, None, b"".join(struct.pack("ihh", *each, 0) for each in events.items()))


class Bell:
    """Cuts a wait short."""

    def __init__(self) -> None:
        self.native = _rounds.new_bell()

    def ring(self) -> None:
        _rounds.ring(self.native)


def wait_for_bell(bell: Bell, seconds: float) -> Wait:
    return Wait(seconds, bell.native)


def repeat(name: str, one_round: Callable[[], Wait | None]) -> Thread:
    """Calls `one_round` now, and again after each wait that it returns. Each round has a thread of
    its own, except under gevent or eventlet.

    That works in a handler of atexit too, where Python starts no threads."""
    return Thread(name, one_round, start=_rounds.start)
