"""Counts and times the calls of each function, and the loads of each model."""

import collections
import operator
from collections.abc import Collection
from typing import NamedTuple, TypeAlias

from tfmetrics._aggregation._distribution import Distribution, Latencies, of_step_times
from tfmetrics._aggregation._stack_analysis import analyze, is_in_user_loop
from tfmetrics._types import _durations, _paths
from tfmetrics._types._events import Callee, CallSite
from tfmetrics._types._observations import CallCount
from tfmetrics._types._snapshot import Cells, Metric

_BATCH_SIZES = tuple(float(2**power) for power in range(17))
# Each callee has about 95 series, so later ones share theirs. No series is ever dropped: that would
# lose its counts, and moving them to another series would count them twice in a rate.
_MOST_CALLEES = 100
_MOST_WITH_SHARED_VERSIONS = 150
_MOST_NAMES = 10_000  # in `totals_by_name`, which makes no series
_OVERFLOW = "__overflow__"

_CALLS_HELP = "Calls that have ended. The status is ok, or the class of the exception."
_DURATION_HELP = "The duration of a call, as its caller sees it."
_SIZES_HELP = "The batch size of a call: the length of its first array or tensor."
_RUNNING_HELP = "Calls in progress."
_LOAD_HELP = "The time taken to load a model."


class FunctionTotals(NamedTuple):
    """The completed calls of one function of one model."""

    calls: int = 0
    errors: int = 0
    samples: int = 0
    seconds: float = 0.0


TotalsByName: TypeAlias = dict[Callee, FunctionTotals]
_NO_CALLS = FunctionTotals()


class CalleeStats:
    """The calls of one function of one model."""

    def __init__(self, callee: Callee, now: float) -> None:
        self.callee = callee
        self.statuses: dict[str, int] = collections.defaultdict(int, ok=0)
        self.durations, self.batch_sizes = Latencies(), Distribution(_BATCH_SIZES)
        self.ended = 0
        self.last_used_at = self._first_used_at = now
        self.site: CallSite | None = None  # of a recent call
        self._last_error = ""
        self._overlapping_errors = 0

    def call_started(self, now: float, site: CallSite | None) -> None:
        self.last_used_at = now
        self.site = site or self.site

    def call_ended(
        self, now: float, seconds: float, error: str | None, batch_size: int | None
    ) -> None:
        self.ended += 1
        self.last_used_at = now
        self.statuses[error or "ok"] += 1
        self.durations.add(seconds)
        if error:
            self._last_error = error
        if batch_size is not None:
            self.batch_sizes.add(batch_size)

    def note_overlapping_error(self) -> None:
        self._overlapping_errors += 1

    def count(self) -> CallCount:
        seconds, durations = self.last_used_at - self._first_used_at, self.durations.counts()
        return CallCount(
            self.callee,
            calls=self.ended,
            errors=self.ended - self.statuses["ok"],
            seconds=self.durations.sum,
            per_second=self.ended / seconds if self.ended > 1 and seconds else None,
            median_seconds=_durations.quantile(durations, 0.5),
            p99_seconds=_durations.quantile(durations, 0.99),
            latest_error=self._last_error,
            location=analyze(self.site.stack).location if self.site else None,
            first_began=self._first_used_at,
            samples=self.batch_sizes.sum,
            is_in_loop=bool(self.site and is_in_user_loop(self.site.stack)),
            last_used=self.last_used_at,
            durations=durations,
            overlapping_errors=self._overlapping_errors,
        )


class CallStats:
    """The statistics of all functions and models, in a bounded number of series."""

    def __init__(self) -> None:
        self._by_callee: dict[Callee, CalleeStats] = {}
        self._loads: dict[Callee, Distribution] = {}
        self._without_series: TotalsByName = {}

    def call_started(self, callee: Callee, now: float, site: CallSite | None) -> CalleeStats:
        """Returns the statistics that the call counts in, which other callees may share."""
        if (stats := self._by_callee.get(callee)) is None:
            key = _series_of(callee, self._by_callee)
            stats = self._by_callee[key] = self._by_callee.get(key) or CalleeStats(key, now)
        stats.call_started(now, site)
        return stats

    def add_without_series(
        self, callee: Callee, seconds: float, error: str | None, batch_size: int | None
    ) -> None:
        """Keeps the name of a call that has been counted in a shared series."""
        if callee not in self._without_series and len(self._without_series) >= _MOST_NAMES:
            callee = Callee(_OVERFLOW, "", "")
        _add(self._without_series, callee, FunctionTotals(1, bool(error), batch_size or 0, seconds))

    def totals_by_name(self) -> TotalsByName:
        """For tests, since a suite can call many more functions than there are series."""
        totals = self._without_series.copy()
        for callee, stats in self._by_callee.items():
            if _OVERFLOW not in callee and stats.ended:
                errors, samples = stats.ended - stats.statuses["ok"], int(stats.batch_sizes.sum)
                own = FunctionTotals(stats.ended, errors, samples, stats.durations.sum)
                _add(totals, callee, own)
        return totals

    def add_load(self, model: Callee, seconds: float) -> None:
        self._loads.setdefault(_series_of(model, self._loads), of_step_times()).add(seconds)

    def counts(self) -> tuple[CallCount, ...]:
        return tuple(stats.count() for stats in self._by_callee.values())

    def metrics(self, in_progress: collections.Counter[Callee]) -> list[Metric]:
        labels = Callee._fields
        stats = [(tuple(callee), each) for callee, each in self._by_callee.items()]
        counts: Cells = {
            (*key, status): count for key, each in stats for status, count in each.statuses.items()
        }
        times: Cells = {key: each.durations.histogram() for key, each in stats}
        sizes: Cells = {
            key: each.batch_sizes.histogram() for key, each in stats if each.batch_sizes.sum
        }
        running: Cells = {key: in_progress[each.callee] for key, each in stats}
        loads: Cells = {key[:2]: each.histogram() for key, each in self._loads.items()}
        return [
            Metric(_paths.CALLS, _CALLS_HELP, "cumulative", "int", (*labels, "status"), counts),
            Metric(_paths.CALL_DURATION, _DURATION_HELP, "cumulative", "histogram", labels, times),
            Metric(_paths.CALL_ROWS, _SIZES_HELP, "cumulative", "histogram", labels, sizes),
            Metric(_paths.CALLS_IN_PROGRESS, _RUNNING_HELP, "gauge", "int", labels, running),
            Metric(_paths.LOAD_DURATION, _LOAD_HELP, "cumulative", "histogram", labels[:2], loads),
        ]


def _add(totals: TotalsByName, name: Callee, more: FunctionTotals) -> None:
    totals[name] = FunctionTotals._make(map(operator.add, totals.get(name, _NO_CALLS), more))


def _series_of(callee: Callee, existing: Collection[Callee]) -> Callee:
    """The labels under which a callee is counted. It loses its version first, and then its name."""
    if callee in existing or len(existing) < _MOST_CALLEES:
        return callee
    other_versions = callee._replace(version=_OVERFLOW)
    has_room = other_versions in existing or len(existing) < _MOST_WITH_SHARED_VERSIONS
    return other_versions if callee.version and has_room else Callee(_OVERFLOW, "", "")
