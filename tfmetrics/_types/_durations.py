"""Durations counted in narrow buckets, which give close percentiles and can be added up."""

import collections
import math
from collections.abc import Iterable, Mapping
from typing import TypeAlias

# How many durations fell into each bucket, by its index. Bucket n ends at 2 ** (n / 16) seconds.
# This is a stored format. In JSON, the indexes are strings.
DurationCounts: TypeAlias = Mapping[int, int]

_PER_DOUBLING = 16  # so the middle of a bucket is within 2.2% of every value in it
_SHORTEST_SECONDS = 1e-6


def bucket_of(seconds: float) -> int:
    return math.ceil(_PER_DOUBLING * math.log2(max(seconds, _SHORTEST_SECONDS)))


def quantile(counts: DurationCounts, q: float) -> float | None:
    """The duration that this share of all durations does not exceed, or None if there are none."""
    remaining = max(1, math.ceil(q * sum(counts.values())))
    for index in sorted(counts):
        remaining -= counts[index]
        if remaining <= 0:
            return float(2 ** ((index - 0.5) / _PER_DOUBLING))
    return None


def added(parts: Iterable[Mapping[int, int] | Mapping[str, int]]) -> dict[int, int]:
    """The sum of several sets of counts, which may come from JSON."""
    total: collections.Counter[int] = collections.Counter()
    for part in parts:
        total.update({int(index): count for index, count in part.items()})
    return dict(total)


def since(later: DurationCounts, earlier: DurationCounts) -> dict[int, int]:
    """The durations that were counted between two readings."""
    return {i: more for i, count in later.items() if (more := count - earlier.get(i, 0)) > 0}
