"""Metrics as plain, immutable values, in TensorFlow's own names and units."""

import difflib
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Literal, TypeAlias

from tfmetrics._report import _notebook
from tfmetrics._types._errors import ConfigError, UnknownMetricError
from tfmetrics._types._mappings import Frozen


class Defined:
    """The base class of user-defined metrics. A metric equals its path, so it works as a key."""

    _name: str

    def __eq__(self, other: object) -> bool:
        return path_of(other) == self._name

    def __hash__(self) -> int:
        return hash(self._name)


def path_of(metric: object) -> object:
    """The path of a user-defined metric. Any other value is returned unchanged."""
    return metric._name if isinstance(metric, Defined) else metric


@dataclass(frozen=True, slots=True)
class Histogram:
    """The value of a Sampler's cell.

    `bucket[i]` counts the samples from the previous limit up to, but not including,
    `bucket_limit[i]`. The last limit is the largest float.
    """

    num: float = 0.0
    sum: float = 0.0
    min: float = sys.float_info.max
    max: float = -sys.float_info.max
    sum_squares: float = 0.0
    bucket_limit: tuple[float, ...] = ()
    bucket: tuple[float, ...] = ()

    @property
    def mean(self) -> float:
        """The mean of the samples, or NaN if there are none."""
        return self.sum / self.num if self.num else math.nan

    def quantile(self, q: float) -> float:
        """Estimates a quantile by interpolating within its bucket. NaN if there are no samples."""
        if not 0 <= q <= 1:
            raise ConfigError(f"q={q!r}: expected a number from 0 to 1, such as 0.95")
        rank = q * self.num
        for low, high, count in self._filled():
            if rank <= count:
                low, high = max(low, self.min), min(high, self.max)
                return low + (high - low) * rank / count
            rank -= count
        return math.nan

    def _filled(self) -> list[tuple[float, float, float]]:
        """The bounds and the count of each bucket that has samples."""
        lows = (-sys.float_info.max, *self.bucket_limit)
        return [each for each in zip(lows, self.bucket_limit, self.bucket, strict=False) if each[2]]

    def __add__(self, other: "Histogram") -> "Histogram":
        return Histogram(
            self.num + other.num,
            self.sum + other.sum,
            min(self.min, other.min),
            max(self.max, other.max),
            self.sum_squares + other.sum_squares,
            self.bucket_limit or other.bucket_limit,
            tuple(a + b for a, b in zip_longest(self.bucket, other.bucket, fillvalue=0.0)),
        )

    def __sub__(self, earlier: "Histogram") -> "Histogram":
        """The samples added since `earlier`.

        TensorFlow keeps only the all-time minimum and maximum. If the new samples did not change
        one of them, the result has a bound derived from their buckets, sum and sum of squares. That
        bound is exact for up to two samples.
        """
        if not earlier.num:
            return self
        counts = tuple(a - b for a, b in zip_longest(self.bucket, earlier.bucket, fillvalue=0.0))
        num, total = self.num - earlier.num, self.sum - earlier.sum
        squares = self.sum_squares - earlier.sum_squares
        added = Histogram(
            num, total, sum_squares=squares, bucket_limit=self.bucket_limit, bucket=counts
        )
        if num <= 0 or not (filled := added._filled()):
            return added
        # Samuelson's inequality: no sample is further than this from the mean.
        reach = math.sqrt((num - 1) * max(0.0, squares / num - added.mean * added.mean))
        low, high = max(filled[0][0], self.min), min(filled[-1][1], self.max)
        # Clamped on both sides, since large earlier samples leave rounding errors in the sums.
        least, most = (min(high, max(low, added.mean + each)) for each in (-reach, reach))
        return replace(
            added,
            min=self.min if self.min < earlier.min else least,
            max=self.max if self.max > earlier.max else most,
        )


@dataclass(frozen=True, slots=True)
class Percentiles:
    """The value of a percentile sampler's cell.

    `num` and `sum` cover all samples, and the other fields cover the latest `num_samples`. `points`
    holds (percentile from 0 to 100, value) pairs.
    """

    num: int = 0
    sum: float = 0.0
    min: float = math.nan
    max: float = math.nan
    mean: float = math.nan
    stddev: float = math.nan
    num_samples: int = 0
    points: tuple[tuple[float, float], ...] = ()

    def __add__(self, other: "Percentiles") -> "Percentiles":
        """The totals of both. Percentiles cannot be added, so they are left out."""
        return Percentiles(self.num + other.num, self.sum + other.sum)

    def __sub__(self, earlier: "Percentiles") -> "Percentiles":
        """The totals since `earlier`, with the latest percentiles."""
        return replace(self, num=self.num - earlier.num, sum=self.sum - earlier.sum)


MetricKind: TypeAlias = Literal["cumulative", "gauge"]
ValueType: TypeAlias = Literal["int", "double", "bool", "string", "histogram", "percentiles"]
Labels: TypeAlias = tuple[str, ...]
# An int, float, bool, str, Histogram or Percentiles. Which one is known only from the metric,
# so a union would make every caller narrow it.
Value: TypeAlias = Any
Cells: TypeAlias = Mapping[Labels, Value]

UNTOUCHED: Mapping[ValueType, Value] = {
    "int": 0,
    "double": 0.0,
    "bool": False,
    "string": "",
    "histogram": Histogram(),
    "percentiles": Percentiles(),
}


@dataclass(frozen=True, slots=True)
class Metric(Frozen):
    """One metric: its definition, and its cells by their label values."""

    name: str
    description: str
    kind: MetricKind
    value_type: ValueType
    label_names: tuple[str, ...]
    cells: Mapping[Labels, Value]


class Snapshot(Mapping[str, Metric]):
    """Every metric at one moment, by path."""

    def __init__(self, metrics: Iterable[Metric] = ()) -> None:
        self._metrics = {metric.name: metric for metric in metrics}

    def __getitem__(self, path: str | Defined) -> Metric:
        __tracebackhide__ = True  # for pytest
        if (name := str(path_of(path))) not in self._metrics:
            raise UnknownMetricError(f"no metric is named {name!r}{self.nearest(name)}")
        return self._metrics[name]

    # Mapping's own versions of these two would search for similar names on every miss.
    def __contains__(self, path: object) -> bool:
        return path in self._metrics

    def get(self, path: str | Defined, default: Any = None, /) -> Any:
        return self._metrics.get(str(path_of(path)), default)

    def values(self) -> ValuesView[Metric]:
        return self._metrics.values()

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def __repr__(self) -> str:
        return f"<Snapshot of {len(self)} metrics>"

    def _repr_html_(self) -> str:
        return _notebook.of_snapshot(self)

    def nearest(self, path: str) -> str:
        """A clause for an error message that names the paths most similar to `path`."""
        close = difflib.get_close_matches(path, self._metrics, cutoff=0.4)
        return f"; the nearest are {', '.join(close)}" if close else ""
