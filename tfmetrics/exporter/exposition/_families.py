"""A metric as Prometheus will see it, and the samples that its cells become."""

import functools
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from tfmetrics._types._snapshot import Histogram, Labels, Percentiles, Value

MAX_CACHED_CELLS = 256  # a family up to this size is cached until its metric changes


class Family(NamedTuple):
    """A Prometheus metric family, with its cells still in TensorFlow's units."""

    path: str
    name: str  # without a counter's _total
    type: str
    help: str
    constant_labels: Mapping[str, str]
    label_names: tuple[str, ...]
    per_second: int  # what its values are divided by; 0 unless it is a time
    cells: Mapping[Labels, Value]  # numbers, histograms or percentiles, in TensorFlow's unit

    @property
    def exported_name(self) -> str:
        return f"{self.name}_total" if self.type == "counter" else self.name

    @property
    def spread_label(self) -> str:
        """The label that distinguishes the samples of one cell: `le`, `quantile` or none."""
        return {"histogram": "le", "summary": "quantile"}.get(self.type, "")

    def scaled(self, value: float) -> float:
        return value / self.per_second if self.per_second > 1 else value

    def spread(self, value: Histogram | Percentiles) -> tuple[tuple[str, ...], list[float]]:
        """The values that the spread label takes for one cell, and the number for each."""
        if isinstance(value, Percentiles):
            points = dict(value.points)
            quantiles = tuple([_spelled(_rounded(percentile / 100)) for percentile in points])
            return quantiles, list(map(self.scaled, points.values()))
        bounds = _bounds(value.bucket_limit, self.per_second)
        counts: list[float] = list(map(math.trunc, accumulate(value.bucket[: len(bounds) - 1])))
        counts.append(int(value.num))  # num also counts samples that fit no bucket
        # OpenMetrics allows no sum beside a negative bound, and TensorFlow has such bounds.
        first = 0
        while bounds[first][0] == "-" and not counts[first]:
            first += 1
        return (bounds[first:], counts[first:]) if first else (bounds, counts)

    @property
    def spread_name(self) -> str:
        return f"{self.name}_bucket" if self.type == "histogram" else self.name

    def samples(self, value: Value) -> Iterator[tuple[str, str, float]]:
        """One cell's samples: name, value of the spread label (or ""), number."""
        if not isinstance(value, Histogram | Percentiles):
            yield self.exported_name, "", self.scaled(value)
            return
        for label, number in zip(*self.spread(value), strict=True):
            yield self.spread_name, label, number
        yield f"{self.name}_count", "", int(value.num)
        yield f"{self.name}_sum", "", self.scaled(value.sum)


@functools.lru_cache(maxsize=256)
def _bounds(limits: tuple[float, ...], per_second: int) -> tuple[str, ...]:
    limits = limits[:-1]  # the last is the largest float
    for attempt in (
        [_rounded(limit / (per_second or 1)) for limit in limits],
        [limit / (per_second or 1) for limit in limits],
    ):
        if len(set(attempt)) == len(limits):  # rounding must not make two buckets one
            break
    return (*map(_spelled, attempt), "+Inf")


def _rounded(number: float) -> float:
    """Removes the rounding noise that TensorFlow's repeated multiplication leaves in a bound."""
    return number if number.is_integer() and abs(number) < 2**53 else float(f"{number:.14g}")


def _spelled(number: float) -> str:
    """Formats `le` or `quantile` as Prometheus 3 does, so that versions 2 and 3 store the same."""
    if not 1e6 <= abs(number) < 1e16:
        return repr(number)
    mantissa, _, exponent = f"{Decimal(repr(number)).normalize():e}".partition("e")
    return f"{mantissa}e+{int(exponent):02d}"
