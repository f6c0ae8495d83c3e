"""Keeps the roster of `serve` up to date in the background, and saves failed workers to disk."""

import asyncio
import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from tfmetrics._runtime import _clock
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types._status import Json
from tfmetrics.exporter.http._views import View
from tfmetrics.exporter.workers import _protocol
from tfmetrics.exporter.workers._client import UnusableAnswer, WorkerClient
from tfmetrics.exporter.workers._ledger import Ledger
from tfmetrics.exporter.workers._protocol import Sender, WorkerAnswer
from tfmetrics.exporter.workers._roster import Compare, Roster
from tfmetrics.exporter.workers._service import AllWorkers, Judge
from tfmetrics.exporter.workers._worker import Worker, state_at_exit

PERIOD_SECONDS = 5.0
WAIT_SECONDS = 2.0
_TURN_SECONDS = 30.0  # a tracker that takes turns still polls this often for its own roster
_DISCOVERY_SECONDS = 0.5  # listing the directory costs the workers nothing
# A killed worker leaves only the metrics that were last fetched. They change fastest at the start.
_METRICS_SECONDS = 60
_METRICS_SHARE_OF_AGE = 0.25

# The fields of Worker that have another key in an .ended file. The file's keys must not change.
_FIELD_BY_KEY = {
    "met": "first_seen_at",
    "has_promised": "will_report_exit",
    "heard": "last_report_at",
    "metrics_asked": "metrics_requested_at",
    "replaced": "replaced_at",
}
_KEY_BY_FIELD = {field: key for key, field in _FIELD_BY_KEY.items()}


class WorkerTracker:
    """Polls the workers for heartbeats, and holds a connection to each to learn of its exit."""

    def __init__(
        self,
        directory: str,
        compare: Compare,
        judge: Judge,
        on_forgotten: Callable[[Worker], None],
        run_started_at: float | None,
    ) -> None:
        self.client = WorkerClient(directory, self._found_dead)  # first: it checks the directory
        self._records = ExitRecords(directory)
        self.roster = Roster(
            compare, self._records.read(), on_forgotten=on_forgotten, run_started_at=run_started_at
        )
        self._exit_watchers: dict[Worker, asyncio.Task[None]] = {}
        self._last_exits: dict[int, Sender] = {}
        self.ledger = Ledger(directory, self._found_note, run_started_at)
        self.all_workers = AllWorkers(judge)

    async def run(self, takes_turns: bool) -> None:
        """If each worker has a tracker, they take turns, or the cost would grow as the square."""
        clock, due = asyncio.get_running_loop().time, 0.0
        while True:
            try:
                new_numbers = set(self.client.numbers()) - self.roster.live().keys()
                is_due = clock() >= due or (takes_turns and not self._has_another_polled())
                if new_numbers or self.ledger.has_news() or is_due:
                    due = clock() + (_TURN_SECONDS if takes_turns else PERIOD_SECONDS)
                    await self.update(dict.fromkeys(self.client.numbers(), View("heartbeat")))
                    await self._refresh_metrics()
            except Exception as error:
                log_fault("watch", "cannot track the workers", error)
            await asyncio.sleep(_DISCOVERY_SECONDS)

    def _has_another_polled(self) -> bool:
        self.ledger.refresh_traffic()
        self.all_workers.follow(traffic := self.ledger.traffic)
        return any(_clock.wall_time() - time < PERIOD_SECONDS for time, _ in traffic.samples)

    async def search(self, number: int, view: View) -> Json:
        """Returns a worker's matching metrics. They are not stored in the roster."""
        answer = _status_in((await self._ask({number: view})).get(number))
        return {key: answer[key] for key in ("metrics", "searched") if key in answer}

    async def update(self, views: dict[int, View]) -> None:
        before = self.roster.live()
        answers = await self._ask(views)
        statuses = {number: _status_in(answer) for number, answer in answers.items()}
        for number, answer in answers.items():
            if answer and answer.sender.is_overtaken_by(
                self._last_exits.get(number, answer.sender)
            ):
                continue  # its exit note has been read in the meantime
            if number in before and before[number].is_gone:  # it exited during the request
                continue
            if not answer and any(each.number == number for each in self.roster.missing()):
                continue  # a dying worker's socket may outlast its exit connection
            worker = self.roster.answered(number, statuses[number] or None)
            if answer:
                worker.parent_pid = answer.sender.parent_pid
            if worker.pid and worker not in self._exit_watchers:
                self._exit_watchers[worker] = asyncio.create_task(self._await_end(worker))
        for number in before.keys() - answers.keys():
            if before[number] not in self._exit_watchers:
                self.roster.ended(before[number], "finished")
            elif not before[number].is_gone:  # its socket was deleted, or it is exiting
                self.roster.answered(number, None)
        await self._add_up(answers, statuses)
        self.roster.review()
        self._save_records()

    async def _add_up(
        self, answers: dict[int, WorkerAnswer | None], statuses: dict[int, Json]
    ) -> None:
        async with self.ledger.changing_traffic() as traffic:
            for number, answer in answers.items():
                if answer:
                    traffic.take(number, answer.sender, statuses[number])
            traffic.sample(_clock.wall_time())
        self.all_workers.follow(traffic)

    async def wait_for_exit(self, pid: int, seconds: float) -> None:
        """Waits for the final status of this process, if it is a worker."""
        if tasks := [task for worker, task in self._exit_watchers.items() if worker.pid == pid]:
            await asyncio.wait(tasks, timeout=seconds)

    async def _refresh_metrics(self) -> None:
        """Separate from the heartbeat, so that slow collectors do not make a worker look dead."""
        due = {n: each for n, each in self.roster.live().items() if _has_stale_metrics(each)}
        for worker in due.values():
            worker.metrics_requested_at = _clock.wall_time()
        for number, answer in (await self._ask(dict.fromkeys(due, View("detail")))).items():
            status, worker = _status_in(answer), due[number]
            if not worker.is_gone and status.get("run", {}).get("pid") == worker.pid:
                worker.merge_status(status)

    def _save_records(self) -> None:
        self._records.update(self.roster.ended_badly())

    async def _ask(self, views: dict[int, View]) -> dict[int, WorkerAnswer | None]:
        subjects = {number: _protocol.subject_of(view) for number, view in views.items()}
        return await self.client.ask(subjects, WAIT_SECONDS)

    async def _await_end(self, worker: Worker) -> None:
        try:
            async with self.client.request(worker.number, _protocol.END) as next_answer:
                if await next_answer() != str(worker.pid).encode():  # it has been replaced
                    return
                worker.will_report_exit = True
                final_status = json.loads(await next_answer())
            self.roster.ended(worker, state_at_exit(final_status), final_status)
        except (ConnectionError, asyncio.IncompleteReadError):
            if worker.will_report_exit:
                self.roster.ended(worker, "killed")
        except (OSError, UnusableAnswer):
            pass  # the next poll of its socket decides
        finally:
            del self._exit_watchers[worker]
            self._save_records()

    def _found_dead(self, number: int, published_at: float) -> None:
        self.roster.found_dead(number, published_at)
        self._save_records()

    def _found_note(self, number: int, sender: Sender, status: Json) -> None:
        self._last_exits[number] = sender
        self.roster.left(number, status, sender.joined_at, sender.parent_pid)


def _status_in(answer: WorkerAnswer | None) -> Json:
    status: Json = json.loads(answer.body) if answer else {}
    return status


def _has_stale_metrics(worker: Worker) -> bool:
    if worker.fate != "up" or worker.pid is None:
        return False
    max_age = min(_METRICS_SECONDS, worker.status["wall_seconds"] * _METRICS_SHARE_OF_AGE)
    return _clock.wall_time() - worker.metrics_requested_at > max_age


class ExitRecords:
    """Stores each worker that ended badly in an .ended file, so that it survives a restart."""

    def __init__(self, directory: str) -> None:
        self._directory = Path(directory)
        self._written: dict[Path, object] = {}  # the state of each worker in its file

    def read(self) -> list[Worker]:
        workers = []
        for path in self._directory.glob("*.ended"):
            try:
                stored = json.loads(path.read_bytes())
                worker = Worker(**{_FIELD_BY_KEY.get(key, key): v for key, v in stored.items()})
                if self._path(worker) == path and worker.has_ended_badly:
                    workers.append(worker)
                    self._written[path] = _state(worker)
            except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
                log_fault(f"record {path}", f"cannot read {path}", error)
        # Several trackers may have stored the same worker.
        unique = {(w.number, w.pid, w.pid or w.first_seen_at): w for w in workers}
        return sorted(unique.values(), key=lambda each: each.first_seen_at)

    def update(self, workers: Iterable[Worker]) -> None:
        """Writes the files of these workers, and deletes those of all others."""
        kept = {self._path(each): each for each in workers}
        for path in self._written.keys() - kept.keys():
            with contextlib.suppress(OSError):
                path.unlink()
        for path, worker in kept.items():
            if self._written.get(path) != _state(worker):
                _write(path, worker)
        self._written = {path: _state(worker) for path, worker in kept.items()}

    def _path(self, worker: Worker) -> Path:
        return self._directory / f"{worker.number:d}-{worker.first_seen_at * 1000:.0f}.ended"


def _state(worker: Worker) -> object:
    """The fields that can still change after a worker has exited."""
    replacement = worker.replaced_at, worker.replaced_by, worker.is_of_earlier_run
    return worker.fate, worker.last_report_at, replacement


def _write(path: Path, worker: Worker) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    fields = vars(dataclasses.replace(worker, compared=None))
    try:
        draft.write_text(
            json.dumps({_KEY_BY_FIELD.get(name, name): v for name, v in fields.items()})
        )
        os.replace(draft, path)
    except OSError as error:
        log_fault("records", "cannot save a worker's final status", error)
