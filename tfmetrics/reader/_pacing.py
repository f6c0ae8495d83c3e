"""Spaces out the readings of memory whose cost rises with the size of the job."""

import contextlib
from collections.abc import Iterator

from tfmetrics._runtime import _clock

NOTABLE_BYTES = 16 * 2**20  # a smaller rise does not count as growth
# The share of a core that one kind of reading may take, normally and while memory grows.
_SHARE, _SHARE_WHILE_GROWING = 0.0003, 0.005


class ReadingPace:
    """Says when the next reading is due, from the CPU time that the last one took."""

    def __init__(self) -> None:
        self._ended = self._cost = 0.0

    def is_due(self, is_growing: bool = False) -> bool:
        share = _SHARE_WHILE_GROWING if is_growing else _SHARE
        return _clock.monotonic() - self._ended >= self._cost / share

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        began = _clock.thread_time()
        yield
        self._ended, self._cost = _clock.monotonic(), _clock.thread_time() - began
