"""Counts and times the calls of each function, and the loads of each model."""

import collections
from typing import TypeVar

from tfmetrics._aggregation._distribution import Distribution, of_step_times
from tfmetrics._aggregation._stack_analysis import analyze, is_in_user_loop
from tfmetrics._types import _paths
from tfmetrics._types._events import Callee, CallSite
from tfmetrics._types._observations import CallCount
from tfmetrics._types._snapshot import Cells, Metric

_SECONDS = tuple(0.0001 * 2**power for power in range(21))  # up to 105 s
_BATCH_SIZES = tuple(float(2**power) for power in range(17))
# Each callee has about 40 series, so the least recently used ones are dropped.
_MOST_CALLEES, _MOST_VERSIONS = 100, 4

_CALLS_HELP = "Calls that have ended. The status is ok, or the class of the exception."
_DURATION_HELP = "The duration of a call, as its caller sees it."
_SIZES_HELP = "The batch size of a call: the length of its first array or tensor."
_RUNNING_HELP = "Calls in progress."
_LOAD_HELP = "The time taken to load a model."

_Entry = TypeVar("_Entry")


class CalleeStats:
    """The calls of one function of one model."""

    def __init__(self, callee: Callee, now: float) -> None:
        self.callee = callee
        self.statuses: dict[str, int] = collections.defaultdict(int, ok=0)
        self.durations, self.batch_sizes = Distribution(_SECONDS), Distribution(_BATCH_SIZES)
        self.ended = 0
        self.last_used_at = self._first_used_at = now
        self.site: CallSite | None = None  # of a recent call
        self._last_error = ""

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

    def count(self) -> CallCount:
        seconds, durations = self.last_used_at - self._first_used_at, self.durations.histogram()
        return CallCount(
            self.callee,
            calls=self.ended,
            errors=self.ended - self.statuses["ok"],
            seconds=durations.sum,
            per_second=self.ended / seconds if self.ended > 1 and seconds else None,
            median_seconds=durations.quantile(0.5) if self.ended else None,
            p99_seconds=durations.quantile(0.99) if self.ended else None,
            latest_error=self._last_error,
            location=analyze(self.site.stack).location if self.site else None,
            first_began=self._first_used_at,
            samples=self.batch_sizes.sum,
            is_in_loop=bool(self.site and is_in_user_loop(self.site.stack)),
        )


class CallStats:
    """The statistics of the most recently used functions and models."""

    def __init__(self) -> None:
        self._by_callee: dict[Callee, CalleeStats] = {}
        self._loads: dict[Callee, Distribution] = {}  # the most recent comes last

    def call_started(self, callee: Callee, now: float, site: CallSite | None) -> CalleeStats:
        if (stats := self._by_callee.get(callee)) is None:
            by_use = sorted(self._by_callee.items(), key=lambda entry: entry[1].last_used_at)
            stats = CalleeStats(callee, now)
            self._by_callee = {**_with_room_for(callee, dict(by_use)), callee: stats}
        stats.call_started(now, site)
        return stats

    def add_load(self, model: Callee, seconds: float) -> None:
        durations = self._loads.pop(model, None) or of_step_times()
        durations.add(seconds)
        self._loads = {**_with_room_for(model, self._loads), model: durations}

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


def _with_room_for(new: Callee, oldest_first: dict[Callee, _Entry]) -> dict[Callee, _Entry]:
    """Drops the oldest versions of the new callee's model, and then the oldest callees."""
    versions = (each.version for each in reversed(oldest_first) if each.model == new.model)
    dropped = list(dict.fromkeys([new.version, *versions]))[_MOST_VERSIONS:]
    kept = [
        (callee, entry)
        for callee, entry in oldest_first.items()
        if callee.model != new.model or callee.version not in dropped
    ]
    return dict(kept[1 - _MOST_CALLEES :])
