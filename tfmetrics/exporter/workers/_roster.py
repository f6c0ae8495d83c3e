"""The workers that `serve` has seen, including those that have exited."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from tfmetrics._runtime import _clock
from tfmetrics._types._findings import SEVERITIES, Finding
from tfmetrics._types._status import Json
from tfmetrics.exporter import _status_json
from tfmetrics.exporter.workers._worker import (
    Worker,
    WorkerState,
    invalidates_result,
    state_at_exit,
)

REPLACED_SECONDS = 600  # a failed worker stays listed this long after it is replaced
FAILURE_SECONDS = 60  # a failure counts this long, even if a new worker comes at once
IMPORT_SECONDS = 120  # loading TensorFlow's libraries holds the GIL, and a network disk is slow
MAX_EXITED_WORKERS = 100
RESTART_SECONDS = 120  # a service whose workers have all exited counts as starting for this long

Compare: TypeAlias = Callable[[Mapping[str, Json]], Iterable[Finding]]  # takes the statuses by name
# The job's state is the first of these that any worker has.
_STATES = ("problem", "too_early", "healthy", "starting", "idle", "finished")


class Roster:
    """The live and exited workers, and the job's status across them. It does no I/O."""

    def __init__(
        self,
        compare: Compare,
        remembered: Iterable[Worker] = (),
        clock: Callable[[], float] = _clock.wall_time,
        on_forgotten: Callable[[Worker], None] = lambda _: None,
        run_started_at: float | None = None,
    ) -> None:
        """`run_started_at` is known if one program starts all the workers."""
        self._run_started_at = run_started_at
        self._compare, self._clock, self._on_forgotten = compare, clock, on_forgotten
        self._workers = list(remembered)
        self.comparisons: dict[Worker, Finding] = {}

    def ended_badly(self) -> list[Worker]:
        return [each for each in self._workers if each.has_ended_badly]

    def live(self) -> dict[int, Worker]:
        return {each.number: each for each in self._workers if not each.is_gone}

    def missing(self) -> list[Worker]:
        """The workers that were killed and have not been replaced."""
        return [
            each for each in self._workers if each.fate == "killed" and each.replaced_at is None
        ]

    def endings(self) -> list[Worker]:
        """The workers whose exit /metrics shows: those not replaced, and recent failures."""
        recent = self._clock() - FAILURE_SECONDS
        return [
            each
            for each in self._workers
            if each.has_told_end
            and (
                each.replaced_at is None
                or (each.fate == "failed" and (each.last_report_at or 0) > recent)
            )
        ]

    def answered(self, number: int, status: Json | None) -> Worker:
        """Records a report. `status` is None if the worker is alive but did not answer."""
        worker, pid = self.live().get(number), (status or {}).get("run", {}).get("pid")
        if worker and worker.pid and pid and worker.pid != pid:
            self.ended(worker, "killed" if worker.will_report_exit else "finished")
            worker = None
        worker = worker or self._admit(number)
        if status is None:
            worker.fate = "no_answer"
        else:
            worker.merge_status(status)
            worker.fate, worker.last_report_at = "up", self._clock()
        return worker

    def ended(self, worker: Worker, state: WorkerState, final_status: Json | None = None) -> None:
        """Records an exit. A final status overrides a state that was inferred earlier."""
        if final_status:
            worker.merge_status(final_status)
            worker.last_report_at, worker.has_told_end = self._clock(), True
        if final_status or not worker.is_gone:
            worker.fate, worker.gone_at = state, worker.gone_at or self._clock()

    def left(self, number: int, final_status: Json, joined_at: float, parent_pid: int) -> None:
        """Records an exit note. Its worker may have lived too briefly to have been seen."""
        pid = final_status["run"]["pid"]
        known = [w for w in self._workers if (w.number, w.pid) == (number, pid)]
        if not known or known[-1].last_known_alive < joined_at:
            successor = self.live().get(number)
            if successor and successor.first_seen_at > joined_at and successor.pid:
                worker = Worker(number, joined_at, replaced_at=self._clock())
                self._workers.append(worker)
            else:
                worker = self.answered(number, final_status)
        elif (worker := known[-1]).status["wall_seconds"] > final_status["wall_seconds"]:
            return  # it has published again since, or has told its end already
        worker.parent_pid = parent_pid
        self.ended(worker, state_at_exit(final_status), final_status)

    def found_dead(self, number: int, published_at: float) -> None:
        """Records a leftover socket, whose worker may have died while no `serve` was running."""
        if worker := self.live().get(number):
            self.ended(worker, "killed")
        elif not any(each.number == number for each in self.missing()):
            worker = self._admit(number)
            worker.first_seen_at, worker.fate = published_at, "killed"

    def review(self) -> None:
        """Drops the workers that have expired, and compares the remaining ones."""
        self._notice_restarts()
        self._notice_new_run()
        parents = {each.parent_pid for each in self._workers if each.serves} - {None}
        for each in self.live().values():
            each.has_serving_children |= each.pid in parents
        expired = self._clock() - REPLACED_SECONDS
        gone = [each for each in self._workers if each.is_gone]
        for each in list(self._workers):
            is_over = each.replaced_at is not None and not (
                each.has_ended_badly and each.replaced_at > expired
            )
            if is_over or each in gone[:-MAX_EXITED_WORKERS]:
                self._forget(each)
        peers = self._peers()
        statuses = {name: each.status | {"fate": each.fate} for name, each in peers.items()}
        now, earlier, self.comparisons = _clock.wall_time(), self.comparisons, {}
        for finding in self._compare(statuses):
            worker = peers[finding.subject]
            first_seen = earlier[worker].first_seen if worker in earlier else now
            self.comparisons[worker] = worker.compared = dataclasses.replace(
                finding, first_seen=first_seen, last_seen=now
            )

    def forget_all(self) -> None:
        while self._workers:
            self._forget(self._workers[0])

    def chosen(self, name: str | None) -> Worker | None:
        """The worker with this name, or else the first one that is working."""

        def rank(worker: Worker) -> tuple[int, ...]:
            unfit = worker.is_of_earlier_run, worker.is_idle_parent, worker.is_gone
            return worker.name != name, *unfit, not worker.status.get("workload"), worker.number

        return min(self._workers, key=rank, default=None)

    def as_json(self, detail: str | None, has_program_ended: bool = False) -> Json:
        shown = self.chosen(detail)
        workers = sorted(self._workers, key=lambda each: each.number)
        listed = {each: self._entry(each, each is shown and detail is not None) for each in workers}
        findings: dict[str, list[Json]] = {"findings": [], "past_findings": []}
        working = self._working()
        for worker, entry in listed.items():
            if worker.is_idle_parent and worker not in working:
                continue
            is_current = not worker.is_of_earlier_run
            for key in findings:
                for each in entry.get(key, []):
                    is_compared = key == "findings" and self._is_comparison(worker, each)
                    holds = (
                        not worker.is_gone
                        or is_compared
                        or (is_current and invalidates_result(each))
                    )
                    named = {**each, "process": worker.name, "worker": worker.title}
                    findings[key if holds else "past_findings"].append(named)
        findings["findings"].sort(key=lambda each: SEVERITIES.index(each["severity"]))
        state = min(
            (listed[each]["state"] for each in working), key=_STATES.index, default="starting"
        )
        if state == "finished" and not has_program_ended:
            state = self._state_without_workers(working)
        if any(each["is_lost"] and not each["of_earlier_run"] for each in listed.values()):
            state = "problem"
        blind_spots = [spot for each in working for spot in each.status.get("blind_spots", [])]
        return _status_json.whole(list(listed.values()), listed[shown] if shown else None) | {
            **findings,
            "blind_spots": list(dict.fromkeys(blind_spots)),
            "state": state,
            "process": shown and shown.name,
        }

    def _working(self) -> list[Worker]:
        """The workers of this run, without a parent that only manages them."""
        current = [each for each in self._workers if not each.is_of_earlier_run]
        return [each for each in current if not each.is_idle_parent] or current

    def _state_without_workers(self, exited: list[Worker]) -> str:
        """A server may be restarting all its workers at once."""
        has_parent = self._run_started_at is not None or bool(self.live())
        servers = [w for w in exited if w.status.get("requests") or (w.serves and has_parent)]
        if any(self._clock() - (each.gone_at or 0) < RESTART_SECONDS for each in servers):
            return "starting"
        return "idle" if self.live() else "finished"

    def _forget(self, worker: Worker) -> None:
        """If the directory was deleted, the same process may be back under another number."""
        self._workers.remove(worker)
        if not any(
            each.pid == worker.pid and each.first_seen_at > worker.first_seen_at
            for each in self._workers
        ):
            self._on_forgotten(worker)

    def _peers(self) -> dict[str, Worker]:
        """The training workers of this run, keyed by rank if that is unique, or else by name."""
        peers = [
            each
            for each in self._workers
            if each.replaced_at is None and "train" in each.status.get("steps", ())
        ]
        holders = collections.Counter(each.title for each in peers)
        return {
            each.title if each.title and holders[each.title] == 1 else each.name: each
            for each in peers
        }

    def _is_comparison(self, worker: Worker, finding: Json) -> bool:
        return worker in self.comparisons and finding["kind"] == self.comparisons[worker].kind

    def _admit(self, number: int) -> Worker:
        for each in self._workers:
            if each.replaced_at is None and each.number == number:
                each.replaced_at = self._clock()
        self._workers.append(worker := Worker(number, first_seen_at=self._clock()))
        return worker

    def _notice_restarts(self) -> None:
        """Pairs each worker that ended badly with the one that was started in its place."""
        for old in self.ended_badly():
            if old.replaced_by is not None:
                continue
            taken = {each.replaced_by for each in self._workers}
            later = [w for w in self._workers if w.pid not in taken and w.is_restart_of(old)]
            if new := min(later, key=lambda each: each.number != old.number, default=None):
                old.replaced_by, old.replaced_at = new.pid, old.replaced_at or self._clock()

    def _notice_new_run(self) -> None:
        for each in self._of_earlier_runs():
            each.replaced_at, each.is_of_earlier_run = each.replaced_at or self._clock(), True

    def _of_earlier_runs(self) -> list[Worker]:
        gone = [each for each in self._workers if each.is_gone]
        if self._run_started_at is not None:
            return [each for each in gone if each.last_known_alive < self._run_started_at]
        # A run is new if all live workers started after the others were last seen alive.
        starts = [w.status.get("run", {}).get("started_at", 0) for w in self.live().values()]
        is_new = starts and all(each.last_known_alive < min(starts) for each in gone)
        return gone if is_new else []

    def _is_lost(self, worker: Worker) -> bool:
        """A replaced worker counts for a while, so that one that keeps crashing is a problem."""
        if worker.fate == "no_answer":
            return not self._is_importing(worker)
        if worker.replaced_by is None or worker.has_invalid_result:
            return worker.has_ended_badly
        return self._clock() - (worker.replaced_at or 0) < FAILURE_SECONDS

    def _is_importing(self, worker: Worker) -> bool:
        """Whether the worker may be unresponsive only because it is importing TensorFlow."""
        return (
            worker.fate == "no_answer"
            and worker.status.get("state", "starting") == "starting"
            and self._clock() - worker.last_known_alive < IMPORT_SECONDS
        )

    def _entry(self, worker: Worker, has_detail: bool) -> Json:
        left_out = () if has_detail else ("metrics",)
        entry = {key: value for key, value in worker.status.items() if key not in left_out}
        findings = list(entry.get("findings", []))
        if worker in self.comparisons:
            findings.append(dataclasses.asdict(self.comparisons[worker]))
        elif worker.compared:
            past = [*entry.get("past_findings", []), dataclasses.asdict(worker.compared)]
            entry["past_findings"] = past
        is_troubled = any(each["severity"] != "info" for each in findings)
        state = "problem" if is_troubled else entry.get("state", "starting")
        return entry | {
            "process": worker.name,
            "worker": worker.title,
            "up": worker.fate == "up",
            "fate": worker.fate,
            "is_lost": self._is_lost(worker),
            "replaced_by": worker.replaced_by,
            "of_earlier_run": worker.is_of_earlier_run,
            "state": "finished" if worker.is_gone else state,
            "age_seconds": None
            if worker.last_report_at is None
            else self._clock() - worker.last_report_at,
            "findings": findings,
        }
