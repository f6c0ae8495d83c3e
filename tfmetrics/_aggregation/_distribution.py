"""A histogram that is being filled."""

import bisect
import sys
from collections.abc import Iterable

from tfmetrics._types._snapshot import Histogram

_LARGEST = sys.float_info.max


class Distribution:
    """Counts values in buckets. A value that equals a limit goes below it, as in Prometheus."""

    def __init__(self, limits: Iterable[float]) -> None:
        self._limits = (*limits, _LARGEST)
        self._buckets = [0.0] * len(self._limits)
        self.sum = self._squares = 0.0
        self._min, self._max = _LARGEST, -_LARGEST

    def add(self, total: float, count: int = 1) -> None:
        """Adds `count` equal values whose sum is `total`."""
        value = total / count
        self._buckets[bisect.bisect_left(self._limits, value)] += count
        self.sum += total
        self._squares += value * total
        if value < self._min:
            self._min = value
        if value > self._max:
            self._max = value

    @property
    def max(self) -> float | None:
        return self._max if self._max >= self._min else None

    def histogram(self) -> Histogram:
        counts, extremes = tuple(self._buckets), (self._min, self._max)
        return Histogram(sum(counts), self.sum, *extremes, self._squares, self._limits, counts)


def of_step_times() -> Distribution:
    """One with buckets from 1 ms to 500 s."""
    return Distribution(
        float(f"{digits}e{power}") for power in range(-3, 3) for digits in (1, 2.5, 5)
    )
