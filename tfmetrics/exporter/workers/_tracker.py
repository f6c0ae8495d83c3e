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
from tfmetrics.exporter.workers._roster import Compare, Roster, Worker, WorkerState, ending_of

PERIOD_SECONDS = 5.0
WAIT_SECONDS = 2.0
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
        on_forgotten: Callable[[Worker], None],
        run_started_at: float | None,
    ) -> None:
        self.client = WorkerClient(directory, self._found_dead)  # first: it checks the directory
        self._records = ExitRecords(directory)
        self.roster = Roster(
            compare, self._records.read(), on_forgotten=on_forgotten, run_started_at=run_started_at
        )
        self._exit_watchers: dict[Worker, asyncio.Task[None]] = {}

    async def run(self) -> None:
        clock, due = asyncio.get_running_loop().time, 0.0
        while True:
            try:
                new_numbers = set(self.client.numbers()) - self.roster.live().keys()
                if new_numbers or clock() >= due:
                    due = clock() + PERIOD_SECONDS
                    await self.update(dict.fromkeys(self.client.numbers(), View("heartbeat")))
                    await self._refresh_metrics()
            except Exception as error:
                log_fault("watch", "cannot track the workers", error)
            await asyncio.sleep(_DISCOVERY_SECONDS)

    async def search(self, number: int, view: View) -> Json:
        """Returns a worker's matching metrics. They are not stored in the roster."""
        answer = json.loads((await self._ask({number: view})).get(number) or "{}")
        return {key: answer[key] for key in ("metrics", "searched") if key in answer}

    async def update(self, views: dict[int, View]) -> None:
        before = self.roster.live()
        answers = await self._ask(views)
        for number, answer in answers.items():
            if number in before and before[number].is_gone:  # it exited during the request
                continue
            if not answer and any(each.number == number for each in self.roster.missing()):
                continue  # a dying worker's socket may outlast its exit connection
            worker = self.roster.answered(number, json.loads(answer) if answer else None)
            if worker.pid and worker not in self._exit_watchers:
                self._exit_watchers[worker] = asyncio.create_task(self._await_end(worker))
        for number in before.keys() - answers.keys():
            if before[number] not in self._exit_watchers:
                self.roster.ended(before[number], "finished")
            elif not before[number].is_gone:  # its socket was deleted, or it is exiting
                self.roster.answered(number, None)
        self.roster.review()
        self._save_records()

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
            status, worker = json.loads(answer or "{}"), due[number]
            if not worker.is_gone and status.get("run", {}).get("pid") == worker.pid:
                worker.merge_status(status)

    def _save_records(self) -> None:
        self._records.update(self.roster.ended_badly())

    async def _ask(self, views: dict[int, View]) -> dict[int, bytes | None]:
        subjects = {number: _protocol.subject_of(view) for number, view in views.items()}
        return await self.client.ask(subjects, WAIT_SECONDS)

    async def _await_end(self, worker: Worker) -> None:
        try:
            async with self.client.request(worker.number, _protocol.END) as next_answer:
                if await next_answer() != str(worker.pid).encode():  # it has been replaced
                    return
                worker.will_report_exit = True
                final_status = json.loads(await next_answer())
            _, outcome = ending_of(final_status)
            state: WorkerState = "failed" if outcome == "failure" else "finished"
            self.roster.ended(worker, state, final_status)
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
        return sorted(workers, key=lambda each: each.first_seen_at)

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
