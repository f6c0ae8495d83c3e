"""The figures and findings of all workers together, for the top level of the status."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from tfmetrics._types._error_counts import ErrorCount
from tfmetrics._types._findings import Finding
from tfmetrics._types._mappings import put_latest
from tfmetrics._types._status import CallTotal, Json, RequestTotal
from tfmetrics._types._traffic import Totals, TrafficHistory
from tfmetrics.exporter.workers import _sums
from tfmetrics.exporter.workers._traffic import LastingTraffic

# Takes a function or a route, its counts of the last minutes, and the findings that are active.
Judge: TypeAlias = Callable[
    [CallTotal | RequestTotal, Sequence[ErrorCount], Sequence[Finding]], Iterable[Finding]
]


class AllWorkers:
    """Follows the summed calls and requests. It does no I/O."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._begin_run(0.0)

    def _begin_run(self, at: float) -> None:
        self._began_at, self._sums, self._now = at, _sums.nothing(), Totals(at, [], [])
        self._history = TrafficHistory()
        self.findings: dict[tuple[str, str], Finding] = {}
        self.past_findings: dict[tuple[str, str], Finding] = {}

    def follow(self, traffic: LastingTraffic) -> None:
        if traffic.began_at != self._began_at:
            self._begin_run(traffic.began_at)
        if not traffic.samples or traffic.samples[-1][0] == self._now.time:
            return
        known_until = self._now.time
        for time, sums in traffic.samples:  # other processes may have taken some of them
            if time > known_until or sums is traffic.samples[-1][1]:
                self._sums, self._now = sums, _sums.as_totals(sums, time, self._began_at)
                self._history.keep(self._now)
        self._update_findings(traffic)

    def as_json(self) -> Json:
        return {
            "calls": list(map(dataclasses.asdict, self._now.calls)),
            "requests": list(map(dataclasses.asdict, self._now.requests)),
            "request_lines": self._sums["request_lines"],
            "recent": dataclasses.asdict(self._history.recent(self._now)),
            "traffic": self._history.timeline(),
        }

    def _update_findings(self, traffic: LastingTraffic) -> None:
        before, self.findings, now = self.findings, {}, self._now.time
        totals: list[CallTotal | RequestTotal] = [*self._now.calls, *self._now.requests]
        for total in (each for each in totals if each.errors):
            counts = traffic.error_counts(_sums.name_of(vars(total)))
            for each in self._judge(total, counts, list(before.values())):
                key = each.kind, each.subject
                first_seen = before[key].first_seen if key in before else now
                self.findings[key] = dataclasses.replace(each, first_seen=first_seen, last_seen=now)
                self.past_findings.pop(key, None)
        for key in before.keys() - self.findings.keys():
            put_latest(self.past_findings, key, before[key])
