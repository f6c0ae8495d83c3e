"""Adds up the workers of one program, for the summary at its exit."""

import collections
import dataclasses
from collections.abc import Iterator

from tfmetrics._report import _summary
from tfmetrics._types._mappings import put_latest
from tfmetrics.exporter.workers import _sums
from tfmetrics.exporter.workers._worker import Worker


class ExitTotals:
    """The steps, calls, requests and findings of a program's workers, in bounded memory."""

    def __init__(self, program: int, since: float) -> None:
        """`program` is the parent's pid, and `since` its start time. It has its own summary."""
        self._program, self._since = program, since
        self._workers = self._incomplete = self._failed = 0
        self._steps: collections.Counter[str] = collections.Counter()
        self._call_count = 0  # includes the functions that `_served` has dropped
        self._served = _sums.nothing()
        self._findings: dict[tuple[str, str], _summary.Json] = {}
        self._blind_spots: dict[str, None] = {}

    def add(self, worker: Worker) -> None:
        """Call this once per worker. One that did no work, such as a loader, is ignored."""
        status = worker.status
        if worker.pid in (None, self._program) or worker.last_known_alive < self._since:
            return
        is_training = status["workload"] == "training"
        calls = [] if is_training else [each for each in status["calls"] if each["count"]]
        if not calls and not status["requests"] and not any(status["steps"].values()):
            return
        self._workers += 1
        self._failed += worker.fate in ("failed", "killed")
        self._incomplete += not worker.has_told_end
        self._steps.update(status["steps"])
        self._call_count += sum(each["count"] for each in calls)
        self._served = _sums.added([self._served, _sums.of_status(status | {"calls": calls})])
        for finding in (*status["findings"], *status["past_findings"]):
            self.add_finding(finding)
        if worker.compared:
            self.add_finding(dataclasses.asdict(worker.compared))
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
                "workload": "inference"
                if self._call_count or self._served["requests"]
                else "training",
                "steps": self._steps,
                "call_count": self._call_count,
                **self._served,
                "findings": list(self._findings.values()),
                "past_findings": [],
                "blind_spots": list(self._blind_spots),
            }
        )

    def add_finding(self, finding: _summary.Json) -> None:
        key = finding["kind"], finding["subject"]
        most_severe = min(finding, self._findings.get(key, finding), key=_summary.severity_rank)
        put_latest(self._findings, key, most_severe)
