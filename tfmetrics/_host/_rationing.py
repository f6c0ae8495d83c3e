"""Keeps recurring work within a share of a core."""

import collections
import math
from collections.abc import Callable
from typing import Generic, TypeVar

from tfmetrics._host import _clock

_Result = TypeVar("_Result")


class Rationed(Generic[_Result]):
    """A call does the work, or returns None if that would exceed the share. Whatever it costs,
    it is done again after `longest_pause` seconds."""

    def __init__(
        self, work: Callable[[], _Result], share: float, longest_pause: float = math.inf
    ) -> None:
        self._work, self._share, self._longest_pause = work, share, longest_pause
        self._costs = collections.deque([0.0], maxlen=3)
        self._due = 0.0

    def __call__(self) -> _Result | None:
        if _clock.monotonic() < self._due:
            return None
        began = _clock.thread_time()
        result = self._work()
        self._costs.append(_clock.thread_time() - began)
        # The least of several, since one call may have paid for a garbage collection.
        self._due = _clock.monotonic() + min(self._longest_pause, min(self._costs) / self._share)
        return result
