"""Adds up the workers of one program, for the summary at its exit."""

import collections
import dataclasses
import math
from collections.abc import Iterator

from tfmetrics._report import _summary
from tfmetrics._types._mappings import put_latest
from tfmetrics._types._status import Json
from tfmetrics.exporter.workers._roster import Worker


class _FunctionTotal:
    """The calls of one function in all workers."""

    def __init__(self) -> None:
        self._call: Json = {"count": 0, "errors": 0, "seconds": 0.0}
        self._first_at, self._last_at = math.inf, -math.inf  # seconds since the epoch

    def add(self, call: Json, started_at: float) -> None:
        total = self._call
        for key in ("model", "version", "function"):
            total[key] = call[key]
        for key in ("count", "errors", "seconds"):
            total[key] += call[key]
        # Percentiles cannot be added, but that of all calls lies between the lowest and highest.
        for key in ("median_seconds", "p99_seconds"):
            values = (*total.get(key, ()), call[key])
            total[key] = min(values), max(values)
        first_at = started_at + call.get("first_call_seconds", 0)
        period = call["count"] / call["per_second"] if call["per_second"] else call["seconds"]
        self._first_at = min(self._first_at, first_at)
        self._last_at = max(self._last_at, first_at + period)

    def as_json(self) -> Json:
        period = self._last_at - self._first_at
        return {**self._call, "per_second": self._call["count"] / period if period > 0 else None}


class Totals:
    """The steps, calls and findings of a program's workers, in bounded memory."""

    def __init__(self, program: int, since: float) -> None:
        """`program` is the parent's pid, and `since` its start time. It has its own summary."""
        self._program, self._since = program, since
        self._workers = self._incomplete = self._failed = 0
        self._steps: collections.Counter[str] = collections.Counter()
        self._call_count = 0  # includes the functions that `_functions` has dropped
        self._functions: dict[tuple[str, str, str], _FunctionTotal] = {}
        self._findings: dict[tuple[str, str], _summary.Json] = {}
        self._blind_spots: dict[str, None] = {}

    def add(self, worker: Worker) -> None:
        """Call this once per worker. One without calls or steps, such as a loader, is ignored."""
        status = worker.status
        if worker.pid in (None, self._program) or worker.last_known_alive < self._since:
            return
        is_training = status["workload"] == "training"
        calls = [] if is_training else [each for each in status["calls"] if each["count"]]
        if not calls and not any(status["steps"].values()):
            return
        self._workers += 1
        self._failed += worker.fate in ("failed", "killed")
        self._incomplete += not worker.has_told_end
        self._steps.update(status["steps"])
        for call in calls:
            self._add_call(call, status["run"]["started_at"])
        for finding in (*status["findings"], *status["past_findings"]):
            self._add_finding(finding)
        if worker.compared:
            self._add_finding(dataclasses.asdict(worker.compared))
        for spot in status["blind_spots"]:
            put_latest(self._blind_spots, spot, None)

    def lines(self) -> Iterator[str]:
        if not self._workers:
            return
        yield from _summary.of_workers(
            {
                "workers": self._workers,
                "failed_workers": self._failed,
                "incomplete_workers": self._incomplete,
                "workload": "inference" if self._call_count else "training",
                "steps": self._steps,
                "call_count": self._call_count,
                "calls": [each.as_json() for each in self._functions.values()],
                "findings": list(self._findings.values()),
                "past_findings": [],
                "blind_spots": list(self._blind_spots),
            }
        )

    def _add_call(self, call: Json, started_at: float) -> None:
        self._call_count += call["count"]
        key = call["model"], call["version"], call["function"]
        function = self._functions.get(key) or _FunctionTotal()
        function.add(call, started_at)
        put_latest(self._functions, key, function)

    def _add_finding(self, finding: _summary.Json) -> None:
        key = finding["kind"], finding["subject"]
        most_severe = min(finding, self._findings.get(key, finding), key=_summary.severity_rank)
        put_latest(self._findings, key, most_severe)
