"""Derives recent figures and a timeline from running totals of calls and requests.

The totals can be those of one process, or the sums of all workers.
"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from tfmetrics._types import _durations
from tfmetrics._types._durations import DurationCounts
from tfmetrics._types._status import CallTotal, Recent, RequestTotal

RECENT_SECONDS = 10  # short, so that a change shows in full while someone is looking
_SHORTEST_INTERVAL_SECONDS = 1
_MOST_INTERVALS = 300

_Total = TypeVar("_Total", CallTotal, RequestTotal)


class Totals(NamedTuple):
    """All calls and requests until a moment. No count may fall from one of these to the next."""

    time: float  # a Unix time
    calls: Sequence[CallTotal]
    requests: Sequence[RequestTotal]


class _Traffic(NamedTuple):
    """The calls, or the requests, that ended in one interval."""

    errors: int
    durations: DurationCounts

    @classmethod
    def of(cls, totals: Sequence[CallTotal] | Sequence[RequestTotal]) -> "_Traffic":
        errors = sum(each.errors for each in totals)
        return cls(errors, _durations.added(each.durations for each in totals))

    def plus(self, other: "_Traffic") -> "_Traffic":
        durations = _durations.added((self.durations, other.durations))
        return _Traffic(self.errors + other.errors, durations)


class _TrafficInterval:
    def __init__(self, start: float, end: float, calls: _Traffic, requests: _Traffic) -> None:
        self.start, self.end, self.calls, self.requests = start, end, calls, requests
        self.row: dict[str, float | None] = {"time": round(end, 2)}
        for name, (errors, durations) in (("call", calls), ("request", requests)):
            figures = {
                "rate": sum(durations.values()) / (end - start),
                "error_rate": errors / (end - start),
                "median": _durations.quantile(durations, 0.5),
                "p99": _durations.quantile(durations, 0.99),
            }
            self.row |= {f"{name}_{key}": n and float(f"{n:.3g}") for key, n in figures.items()}

    def joined(self, later: "_TrafficInterval") -> "_TrafficInterval":
        calls, requests = self.calls.plus(later.calls), self.requests.plus(later.requests)
        return _TrafficInterval(self.start, later.end, calls, requests)


class TrafficHistory:
    """Takes the totals every few seconds, and keeps a bounded history of them."""

    def __init__(self) -> None:
        self._recent: collections.deque[Totals] = collections.deque()
        self._intervals: list[_TrafficInterval] = []

    def keep(self, totals: Totals) -> None:
        if self._recent:
            before = self._recent[-1]
            if totals.time - before.time < _SHORTEST_INTERVAL_SECONDS:
                return
            if totals.calls or totals.requests:
                change = _between(before, totals)
                calls, requests = _Traffic.of(change.calls), _Traffic.of(change.requests)
                self._add(_TrafficInterval(before.time, totals.time, calls, requests))
        self._recent.append(totals)
        while len(self._recent) > 2 and self._recent[1].time <= totals.time - RECENT_SECONDS:
            self._recent.popleft()

    def recent(self, now: Totals) -> Recent:
        earlier = [each for each in self._recent if each.time < now.time]
        if not earlier:
            return Recent()
        start = now.time - RECENT_SECONDS
        return _between(min(earlier, key=lambda each: abs(each.time - start)), now)

    def timeline(self) -> Mapping[str, tuple[float | None, ...]]:
        """Columns of equal length, with a row for each interval. Its `time` is the end."""
        rows = [each.row for each in self._intervals]
        return {name: tuple(row[name] for row in rows) for name in rows[0]} if rows else {}

    def _add(self, interval: _TrafficInterval) -> None:
        """Joins older intervals when there are too many. The latest keep their detail."""
        intervals = self._intervals
        intervals.append(interval)
        if len(intervals) > _MOST_INTERVALS:
            older = range(_MOST_INTERVALS // 2)
            first = min(older, key=lambda n: intervals[n + 1].end - intervals[n].start)
            intervals[first : first + 2] = [intervals[first].joined(intervals[first + 1])]


def _between(earlier: Totals, later: Totals) -> Recent:
    seconds = later.time - earlier.time
    calls = {(each.model, each.version, each.function): each for each in earlier.calls}
    requests = {each.route: each for each in earlier.requests}
    return Recent(
        seconds,
        tuple(
            _since(each, calls.get((each.model, each.version, each.function)), seconds)
            for each in later.calls
        ),
        tuple(_since(each, requests.get(each.route), seconds) for each in later.requests),
    )


def _since(now: _Total, before: _Total | None, seconds: float) -> _Total:
    if before is None:
        return dataclasses.replace(now, per_second=now.count / seconds)
    durations = _durations.since(now.durations, before.durations)
    changes: dict[str, Any] = {
        "count": now.count - before.count,
        "errors": now.errors - before.errors,
        "seconds": now.seconds - before.seconds,
        "per_second": (now.count - before.count) / seconds,
        "median_seconds": _durations.quantile(durations, 0.5),
        "p99_seconds": _durations.quantile(durations, 0.99),
        "durations": durations,
    }
    if isinstance(now, RequestTotal) and isinstance(before, RequestTotal):
        changes["time"] = {part: total - before.time[part] for part, total in now.time.items()}
    return dataclasses.replace(now, **changes)
