"""A histogram that is being filled."""

import bisect
import sys
from collections.abc import Iterable

from tfmetrics._model._snapshot import Histogram

_LARGEST = sys.float_info.max


class Distribution:
    def __init__(self, limits: Iterable[float]) -> None:
        """A value that equals a limit goes below it, as Prometheus's `le` says."""
        self._limits = (*limits, _LARGEST)
        self._buckets = [0.0] * len(self._limits)
        self.sum = self._squares = 0.0
        self._least, self._most = _LARGEST, -_LARGEST

    def add(self, total: float, count: int = 1) -> None:
        """`total` is for all of them together."""
        each = total / count
        self._buckets[bisect.bisect_left(self._limits, each)] += count
        self.sum += total
        self._squares += each * total
        if each < self._least:
            self._least = each
        if each > self._most:
            self._most = each

    @property
    def most(self) -> float | None:
        return self._most if self._most >= self._least else None

    def quantile(self, share: float) -> float | None:
        """Within its bucket, values are taken to be evenly spread."""
        wanted, below = share * sum(self._buckets), 0.0
        for lower, upper, count in zip(
            (0, *self._limits), self._limits, self._buckets, strict=False
        ):
            if count and below + count >= wanted:
                lower, upper = max(lower, self._least), min(upper, self._most)
                return lower + (upper - lower) * (wanted - below) / count
            below += count
        return None

    def histogram(self) -> Histogram:
        counts, extremes = tuple(self._buckets), (self._least, self._most)
        return Histogram(sum(counts), self.sum, *extremes, self._squares, self._limits, counts)


def of_step_times() -> Distribution:
    """From 1 ms to 500 s."""
    return Distribution(
        float(f"{digits}e{power}") for power in range(-3, 3) for digits in (1, 2.5, 5)
    )
