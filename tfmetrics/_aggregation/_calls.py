"""Counts and times the calls of each model and function, and the loads of models."""

import collections
from typing import TypeVar

from tfmetrics._aggregation._phase import Distribution, of_step_times
from tfmetrics._aggregation._stack_analysis import analyze
from tfmetrics._types import _paths
from tfmetrics._types._events import Callee, CallSite
from tfmetrics._types._observations import CallCount
from tfmetrics._types._snapshot import Cells, Metric

_SECONDS = tuple(0.0001 * 2**power for power in range(21))  # up to 105 s
_ROWS = tuple(float(2**power) for power in range(17))
# Each has some forty series. Those that were used longest ago make way.
_MOST_CALLEES, _MOST_VERSIONS = 100, 4

_Entry = TypeVar("_Entry")


class CalleeStats:
    def __init__(self, callee: Callee, now: float) -> None:
        self.callee = callee
        self.statuses: dict[str, int] = collections.defaultdict(int, ok=0)
        self.durations, self.rows = Distribution(_SECONDS), Distribution(_ROWS)
        self.ended = 0
        self.used = self.first_used = now
        self.site: CallSite | None = None  # of a recent call
        self._latest_error = ""

    def end(self, now: float, seconds: float, error: str | None, rows: int | None) -> None:
        self.ended += 1
        self.used = now
        self.statuses[error or "ok"] += 1
        self.durations.add(seconds)
        if error:
            self._latest_error = error
        if rows is not None:
            self.rows.add(rows)

    def count(self) -> CallCount:
        seconds, durations = self.used - self.first_used, self.durations.histogram()
        return CallCount(
            self.callee,
            self.ended,
            self.ended - self.statuses["ok"],
            self.durations.sum,
            self.ended / seconds if self.ended > 1 and seconds else None,
            durations.quantile(0.5) if self.ended else None,
            durations.quantile(0.99) if self.ended else None,
            self._latest_error,
            analyze(self.site.stack).location if self.site else None,
            self.first_used,
        )


class CallStats:
    def __init__(self) -> None:
        self._tallies: dict[Callee, CalleeStats] = {}
        self._loads: dict[Callee, Distribution] = {}  # the latest comes last

    def begin(self, callee: Callee, now: float, site: CallSite | None) -> CalleeStats:
        tally = self._tallies.get(callee) or self._new_tally(callee, now)
        tally.used, tally.site = now, site or tally.site
        return tally

    def _new_tally(self, callee: Callee, now: float) -> CalleeStats:
        by_use = dict(sorted(self._tallies.items(), key=lambda entry: entry[1].used))
        self._tallies = _with_room(by_use, callee)
        return self._tallies.setdefault(callee, CalleeStats(callee, now))

    def add_load(self, source: Callee, seconds: float) -> None:
        durations = self._loads.pop(source, None) or of_step_times()
        durations.add(seconds)
        self._loads = {**_with_room(self._loads, source), source: durations}

    def counts(self) -> tuple[CallCount, ...]:
        return tuple(tally.count() for tally in self._tallies.values())

    def metrics(self, in_progress: collections.Counter[Callee]) -> list[Metric]:
        labels = Callee._fields
        tallies = [(tuple(key), each) for key, each in self._tallies.items()]
        counts: Cells = {
            (*key, status): count
            for key, each in tallies
            for status, count in each.statuses.items()
        }
        durations: Cells = {key: each.durations.histogram() for key, each in tallies}
        rows: Cells = {key: each.rows.histogram() for key, each in tallies if each.rows.sum}
        running: Cells = {key: in_progress[each.callee] for key, each in tallies}
        loads: Cells = {key[:2]: each.histogram() for key, each in self._loads.items()}
        return [
            Metric(_paths.CALLS, _CALLS_HELP, "cumulative", "int", (*labels, "status"), counts),
            Metric(
                _paths.CALL_DURATION, _DURATION_HELP, "cumulative", "histogram", labels, durations
            ),
            Metric(_paths.CALL_ROWS, _ROWS_HELP, "cumulative", "histogram", labels, rows),
            Metric(_paths.CALLS_IN_PROGRESS, _RUNNING_HELP, "gauge", "int", labels, running),
            Metric(_paths.LOAD_DURATION, _LOAD_HELP, "cumulative", "histogram", labels[:2], loads),
        ]


def _with_room(oldest_first: dict[Callee, _Entry], new: Callee) -> dict[Callee, _Entry]:
    others = (each.version for each in reversed(oldest_first) if each.model == new.model)
    dropped = list(dict.fromkeys([new.version, *others]))[_MOST_VERSIONS:]
    kept = [
        (callee, entry)
        for callee, entry in oldest_first.items()
        if callee.model != new.model or callee.version not in dropped
    ]
    return dict(kept[1 - _MOST_CALLEES :])


_CALLS_HELP = "Calls that have ended. The status is ok, or the class of the exception."
_DURATION_HELP = "The time of a call, as its caller sees it."
_ROWS_HELP = "The length of the first array or tensor that a call was given."
_RUNNING_HELP = "Calls that are under way."
_LOAD_HELP = "The time that it took to load a model."
