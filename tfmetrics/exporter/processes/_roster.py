"""What `serve` remembers of its workers, so that one that dies does not simply vanish."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, TypeAlias

from tfmetrics._model._findings import SEVERITIES, Finding
from tfmetrics._model._status import Json
from tfmetrics.exporter.status import _answer

REPLACED_SECONDS = 600  # a worker that died stays listed this long after another has taken over
FAILURE_SECONDS = 60  # so that Prometheus sees a failure even if a new worker comes at once
MOST_GONE = 100

Compare: TypeAlias = Callable[[Mapping[str, Json]], Iterable[Finding]]  # given their timelines
Fate: TypeAlias = Literal["up", "no_answer", "finished", "failed", "killed"]
_STATES = ("problem", "too_early", "starting", "healthy", "idle", "finished")  # the first one wins


def ending_of(last_word: Json) -> tuple[str, str]:
    """How a worker has ended, and the outcome. One of release 0.1 knows no exit status."""
    if ending := last_word.get("ending"):
        return ending["how"], ending["outcome"]
    return ("exception", "failure") if last_word["ended"] == "exception" else ("exit", "unknown")


@dataclasses.dataclass(eq=False)
class Worker:
    number: int
    status: Json = dataclasses.field(default_factory=dict)
    fate: Fate = "no_answer"
    has_promised: bool = False  # to tell of its end, so that silence means that it was killed
    has_told_end: bool = False
    heard: float | None = None
    replaced: float | None = None
    compared: Finding | None = None  # the latest finding about it among the others

    @property
    def pid(self) -> int | None:
        return self.status["run"]["pid"] if "run" in self.status else None

    @property
    def name(self) -> str:
        return str(self.number) if self.replaced is None else f"{self.number} (pid {self.pid})"

    @property
    def is_gone(self) -> bool:
        return self.fate not in ("up", "no_answer")

    def updated(self, status: Json) -> Json:
        """An answer for which no metric was collected says nothing of the sources."""
        sources = status.get("sources") or self.status.get("sources", {})
        return self.status | status | {"sources": sources}


class Roster:
    def __init__(self, compare: Compare, clock: Callable[[], float] = time.monotonic) -> None:
        self._compare, self._clock = compare, clock
        self._workers: list[Worker] = []
        self.comparisons: dict[Worker, Finding] = {}

    def live(self) -> dict[int, Worker]:
        return {each.number: each for each in self._workers if not each.is_gone}

    def missing(self) -> list[Worker]:
        """Those that were killed, and whose place no other has taken."""
        return [each for each in self._workers if each.fate == "killed" and each.replaced is None]

    def endings(self) -> list[Worker]:
        """Those that have told of their end, until another takes the place."""
        recent = self._clock() - FAILURE_SECONDS
        return [
            each
            for each in self._workers
            if each.has_told_end
            and (each.replaced is None or (each.fate == "failed" and (each.heard or 0) > recent))
        ]

    def answered(self, number: int, status: Json | None) -> Worker:
        """`status` is None from a worker that is there, but gave no answer."""
        worker, pid = self.live().get(number), (status or {}).get("run", {}).get("pid")
        if worker and worker.pid and pid and worker.pid != pid:
            self.ended(worker, "killed" if worker.has_promised else "finished")
            worker = None
        worker = worker or self._admit(number)
        if status is None:
            worker.fate = "no_answer"
        else:
            worker.status, worker.fate, worker.heard = worker.updated(status), "up", self._clock()
        return worker

    def ended(self, worker: Worker, fate: Fate, last_word: Json | None = None) -> None:
        """A last word counts even if it comes after the worker was seen to be gone."""
        if last_word:
            worker.status, worker.heard = worker.updated(last_word), self._clock()
            worker.has_told_end = True
        if last_word or not worker.is_gone:
            worker.fate = fate

    def review(self) -> None:
        """Forgets whom it need not keep, and compares the rest."""
        expired = self._clock() - REPLACED_SECONDS
        gone = [each for each in self._workers if each.is_gone]
        self._workers = [
            each
            for each in self._workers
            if each not in gone[:-MOST_GONE]
            and (each.replaced is None or (each.fate != "finished" and each.replaced > expired))
        ]
        running = {
            each.name: each for each in self._workers if each.fate == "up" and each.pid is not None
        }
        now, earlier, self.comparisons = time.time(), self.comparisons, {}
        for finding in self._compare({name: w.status["timeline"] for name, w in running.items()}):
            worker = running[finding.subject]
            first_seen = earlier[worker].first_seen if worker in earlier else now
            self.comparisons[worker] = worker.compared = dataclasses.replace(
                finding, first_seen=first_seen, last_seen=now
            )

    def chosen(self, name: str | None) -> Worker | None:
        """By default the first that is not gone."""
        ranked = sorted(self._workers, key=lambda w: (w.name != name, w.is_gone, w.number))
        return next(iter(ranked), None)

    def as_json(self, detail: str | None) -> Json:
        shown = self.chosen(detail)
        workers = sorted(self._workers, key=lambda each: each.number)
        listed = {each: self._entry(each, each is shown and detail is not None) for each in workers}
        findings: dict[str, list[Json]] = {"findings": [], "past_findings": []}
        for worker, entry in listed.items():
            for key, merged in findings.items():
                held = findings["past_findings"] if worker.is_gone else merged
                held += [{**each, "process": worker.name} for each in entry.get(key, [])]
        findings["findings"].sort(key=lambda each: SEVERITIES.index(each["severity"]))
        states = [each["state"] if each["up"] else _state_of(w) for w, each in listed.items()]
        blind_spots = [spot for each in listed.values() for spot in each.get("blind_spots", [])]
        return _answer.whole(list(listed.values()), listed[shown] if shown else None) | {
            **findings,
            "blind_spots": list(dict.fromkeys(blind_spots)),
            "state": min(states, key=_STATES.index, default="starting"),
            "process": shown and shown.name,
        }

    def _admit(self, number: int) -> Worker:
        is_new_run = not self.live()
        for each in self._workers:
            if each.replaced is None and (is_new_run or each.number == number):
                each.replaced = self._clock()
        self._workers.append(worker := Worker(number))
        return worker

    def _entry(self, worker: Worker, has_detail: bool) -> Json:
        left_out = () if has_detail else ("charts", "metrics")
        entry = {key: value for key, value in worker.status.items() if key not in left_out}
        # A worker of release 0.1 gives neither a severity nor a state.
        findings = [{"severity": "warning", **each} for each in entry.get("findings", [])]
        if worker in self.comparisons:
            findings.append(dataclasses.asdict(self.comparisons[worker]))
        elif worker.compared:
            past = [*entry.get("past_findings", []), dataclasses.asdict(worker.compared)]
            entry["past_findings"] = past
        is_troubled = any(each["severity"] != "info" for each in findings)
        state = "problem" if is_troubled else entry.get("state")
        return entry | {
            "process": worker.name,
            "up": worker.fate == "up",
            "fate": worker.fate,
            "state": "finished" if worker.is_gone else state if state in _STATES else "too_early",
            "age_seconds": None if worker.heard is None else self._clock() - worker.heard,
            "findings": findings,
        }


def _state_of(worker: Worker) -> str:
    return "finished" if worker.fate == "finished" else "problem"
