"""Keeps `serve`'s roster up to date, whether or not anybody looks."""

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
from tfmetrics.exporter.workers._client import Unusable, Workers
from tfmetrics.exporter.workers._roster import Compare, Roster, Worker, WorkerState, ending_of

PERIOD_SECONDS = 5.0
WAIT_SECONDS = 2.0
_ARRIVALS_SECONDS = 0.5  # listing the directory costs the workers nothing
# A killed worker leaves only the metrics that were read before. A young one's change fastest.
_METRICS_SECONDS = 60
_METRICS_SHARE_OF_AGE = 0.25


class Watch:
    def __init__(
        self, directory: str, compare: Compare, on_forgotten: Callable[[Worker], None]
    ) -> None:
        self.workers = Workers(directory, self._found_dead)  # first, as it vets the directory
        self._records = Records(directory)
        self.roster = Roster(compare, self._records.read(), on_forgotten=on_forgotten)
        self._exit_watchers: dict[Worker, asyncio.Task[None]] = {}

    async def keep(self) -> None:
        clock, due = asyncio.get_running_loop().time, 0.0
        while True:
            try:
                if clock() >= due or not self.roster.live().keys() >= {*self.workers.numbers()}:
                    due = clock() + PERIOD_SECONDS
                    await self.update(dict.fromkeys(self.workers.numbers(), View("pulse")))
                    await self._renew_metrics()
            except Exception as error:
                log_fault("watch", "cannot follow the workers", error)
            await asyncio.sleep(_ARRIVALS_SECONDS)

    async def search(self, number: int, view: View) -> Json:
        """The rows that match are for the asker alone, so the roster does not keep them."""
        answer = json.loads((await self._ask({number: view})).get(number) or "{}")
        return {key: answer[key] for key in ("metrics", "searched") if key in answer}

    async def update(self, views: dict[int, View]) -> None:
        before = self.roster.live()
        answers = await self._ask(views)
        for number, answer in answers.items():
            if number in before and before[number].is_gone:  # while it was being asked
                continue
            if not answer and any(each.number == number for each in self.roster.missing()):
                continue  # a dying worker's socket may outlast the connection that told of it
            worker = self.roster.answered(number, json.loads(answer) if answer else None)
            if worker.pid and worker not in self._exit_watchers:
                self._exit_watchers[worker] = asyncio.create_task(self._await_end(worker))
        for number in before.keys() - answers.keys():
            if before[number] not in self._exit_watchers:
                self.roster.ended(before[number], "finished")
            elif not before[number].is_gone:  # its socket was cleaned away, or it is ending
                self.roster.answered(number, None)
        self.roster.review()
        self._keep_records()

    async def _renew_metrics(self) -> None:
        """Apart from the pulse, since a worker with slow collectors has not stopped answering."""
        due = {n: each for n, each in self.roster.live().items() if _has_old_metrics(each)}
        for worker in due.values():
            worker.metrics_asked = _clock.wall_time()
        for number, answer in (await self._ask(dict.fromkeys(due, View("detail")))).items():
            status, worker = json.loads(answer or "{}"), due[number]
            if not worker.is_gone and status.get("run", {}).get("pid") == worker.pid:
                worker.take(status)

    def _keep_records(self) -> None:
        self._records.update(self.roster.ended_badly())

    async def _ask(self, views: dict[int, View]) -> dict[int, bytes | None]:
        subjects = {number: _protocol.subject_of(view) for number, view in views.items()}
        return await self.workers.ask(subjects, WAIT_SECONDS)

    async def _await_end(self, worker: Worker) -> None:
        try:
            async with self.workers.request(worker.number, _protocol.END) as next_answer:
                if await next_answer() != str(worker.pid).encode():  # a later worker answers
                    return
                worker.has_promised = True
                final_status = json.loads(await next_answer())
            fate: WorkerState = "failed" if ending_of(final_status)[1] == "failure" else "finished"
            self.roster.ended(worker, fate, final_status)
        except (ConnectionError, asyncio.IncompleteReadError):
            if worker.has_promised:
                self.roster.ended(worker, "killed")
        except (OSError, Unusable):
            pass  # its socket will tell
        finally:
            del self._exit_watchers[worker]
            self._keep_records()

    def _found_dead(self, number: int, published_at: float) -> None:
        self.roster.found_dead(number, published_at)
        self._keep_records()


def _has_old_metrics(worker: Worker) -> bool:
    if worker.fate != "up" or worker.pid is None:
        return False
    longest = min(_METRICS_SECONDS, worker.status["wall_seconds"] * _METRICS_SHARE_OF_AGE)
    return _clock.wall_time() - worker.metrics_asked > longest


class Records:
    """Keeps the workers that ended badly as files, for a `serve` that restarts."""

    def __init__(self, directory: str) -> None:
        self._directory = Path(directory)
        self._written: dict[Path, object] = {}  # the state of each worker in its file

    def read(self) -> list[Worker]:
        workers = []
        for path in self._directory.glob("*.ended"):
            try:
                worker = Worker(**json.loads(path.read_bytes()))
                if self._path(worker) == path and worker.has_ended_badly:
                    workers.append(worker)
                    self._written[path] = _state(worker)
            except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
                log_fault(f"record {path}", f"cannot read {path}", error)
        return sorted(workers, key=lambda each: each.met)

    def update(self, workers: Iterable[Worker]) -> None:
        """Keeps these, and no others."""
        kept = {self._path(each): each for each in workers}
        for path in self._written.keys() - kept.keys():
            with contextlib.suppress(OSError):
                path.unlink()
        for path, worker in kept.items():
            if self._written.get(path) != _state(worker):
                _write(path, worker)
        self._written = {path: _state(worker) for path, worker in kept.items()}

    def _path(self, worker: Worker) -> Path:
        return self._directory / f"{worker.number:d}-{worker.met * 1000:.0f}.ended"


def _state(worker: Worker) -> object:
    """What can still change once a worker is gone."""
    return worker.fate, worker.heard, worker.replaced, worker.is_of_earlier_run


def _write(path: Path, worker: Worker) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        draft.write_text(json.dumps(vars(dataclasses.replace(worker, compared=None))))
        os.replace(draft, path)
    except OSError as error:
        log_fault("records", "cannot keep the end of a worker", error)
