"""Adds up the workers of one program, for its summary."""

import collections
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from tfmetrics._report import _summary
from tfmetrics._types import _formatting
from tfmetrics._types._findings import SEVERITIES, Finding, Location
from tfmetrics._types._mappings import put_latest
from tfmetrics._types._status import Json
from tfmetrics.exporter.workers._roster import Worker

_PERCENTILES = ("median_seconds", "p99_seconds")


@dataclass
class _CallSums:
    name: str
    count: int = 0
    errors: int = 0
    first: float = math.inf  # this and the next: seconds since the epoch
    last: float = -math.inf
    # Percentiles cannot be added up, but that of all calls lies between the lowest and the highest.
    ranges: dict[str, tuple[float, ...]] = field(default_factory=dict)

    def add(self, calls: Json, started_at: float) -> None:
        self.count += calls["count"]
        self.errors += calls["errors"]
        first = started_at + calls.get("first_call_seconds", 0)
        span = calls["count"] / calls["per_second"] if calls["per_second"] else calls["seconds"]
        self.first, self.last = min(self.first, first), max(self.last, first + span)
        for key in _PERCENTILES:
            known = (*self.ranges.get(key, ()), calls[key])
            self.ranges[key] = min(known), max(known)

    def __str__(self) -> str:
        span = self.last - self.first
        rate = self.count / span if self.count > 1 and span > 0 else None
        median, p99 = (self.ranges[key] for key in _PERCENTILES)
        return _summary.call_line(self.name, self.count, self.errors, rate, median, p99)


class Totals:
    def __init__(self, program: int, since: float) -> None:
        """`program` is a pid, and has a summary of its own. It began at `since`."""
        self._program, self._since = program, since
        self._workers = self._unfinished = self._failed = 0
        self._done: collections.Counter[str] = collections.Counter()
        self._calls: dict[str, _CallSums] = {}
        self._findings: dict[tuple[str, str], Finding] = {}
        self._blind_spots: dict[str, None] = {}

    def add(self, worker: Worker) -> None:
        """Once for each. One without a call or a step, such as a loader, is left out."""
        status = worker.status
        if worker.pid in (None, self._program) or worker.last_known_alive < self._since:
            return
        is_training = status["workload"] == "training"
        called = [] if is_training else [each for each in status["calls"] if each["count"]]
        done = {f"{phase} step": n for phase, n in status["steps"].items()}
        done = {"call": sum(each["count"] for each in called), **done}
        if not any(done.values()):
            return
        self._done.update(done)
        self._workers += 1
        self._failed += worker.fate in ("failed", "killed")
        self._unfinished += not worker.has_told_end
        for each in called:
            name = _formatting.callee(each["model"], each["version"], each["function"])
            calls = self._calls.get(name) or _CallSums(name)
            calls.add(each, status["run"]["started_at"])
            put_latest(self._calls, name, calls)
        found = [_finding(each) for each in (*status["findings"], *status["past_findings"])]
        for finding in filter(None, (*found, worker.compared)):
            key = finding.kind, finding.subject
            both = finding, self._findings.get(key, finding)
            put_latest(self._findings, key, min(both, key=lambda e: SEVERITIES.index(e.severity)))
        for spot in status["blind_spots"]:
            put_latest(self._blind_spots, spot, None)

    def lines(self) -> Iterator[str]:
        if not self._workers:
            return
        done = ", ".join(_formatting.counted(n, thing) for thing, n in self._done.items() if n)
        yield f"{_formatting.counted(self._workers, 'worker')} made {done}."
        if self._failed:
            yield f"  {self._failed:,} of them failed, or were ended by a signal."
        if self._unfinished:
            workers = _formatting.counted(self._unfinished, "worker")
            yield f"  The last seconds of {workers} are missing. For SIGTERM, add --catch-sigterm."
        yield from _summary.busiest(self._calls.values())
        if not self._findings:
            yield _summary.without_findings(self._blind_spots)
        yield from _summary.finding_lines(self._findings.values())
        yield from _summary.blind_spot_lines(self._blind_spots)


def _finding(described: Json) -> Finding:
    place = described["location"] and Location(**described["location"])
    words = {key: described[key] for key in ("kind", "severity", "subject", "summary", "advice")}
    return Finding(**words, location=place)
