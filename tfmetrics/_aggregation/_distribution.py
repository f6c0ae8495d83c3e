"""A histogram that is being filled."""

import bisect
import sys
from collections.abc import Iterable

from tfmetrics._types import _durations
from tfmetrics._types._snapshot import Histogram

_LARGEST = sys.float_info.max
# 0.1 ms to 105 s. Up to 13 s, no bucket is wider than 20%, and nor is the error of a
# percentile that Prometheus estimates. The limits at the doublings are those of every release.
_LATENCY_LIMITS = tuple(
    float(f"{0.0001 * 2**power * step:.3g}") if step > 1 else 0.0001 * 2**power
    for power in range(21)
    for step in ((1, 1.19, 1.41, 1.68) if power < 17 else (1,))
)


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


class Latencies(Distribution):
    """The durations of calls or requests: as a histogram for Prometheus, and in finer buckets."""

    def __init__(self) -> None:
        super().__init__(_LATENCY_LIMITS)
        self._fine: dict[int, int] = {}
        self._copy: _durations.DurationCounts | None = None

    def add(self, total: float, count: int = 1) -> None:
        Distribution.add(self, total, count)
        index = _durations.bucket_of(total / count)
        self._fine[index] = self._fine.get(index, 0) + count
        self._copy = None

    def counts(self) -> _durations.DurationCounts:
        """Unchanged counts are shared, since the monitor keeps minutes of them."""
        if self._copy is None:
            self._copy = self._fine.copy()
        return self._copy


def of_step_times() -> Distribution:
    """One with buckets from 1 ms to 500 s."""
    return Distribution(
        float(f"{digits}e{power}") for power in range(-3, 3) for digits in (1, 2.5, 5)
    )
