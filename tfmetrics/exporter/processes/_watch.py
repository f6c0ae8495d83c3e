"""Keeps `serve`'s roster up to date, whether or not anybody looks."""

import asyncio
import json

from tfmetrics._host._faults import describe, warn_once
from tfmetrics._model._status import Json
from tfmetrics.exporter.http._views import View
from tfmetrics.exporter.processes import _directory
from tfmetrics.exporter.processes._roster import Compare, Fate, Roster, Worker, ending_of
from tfmetrics.exporter.processes._workers import Unusable, Workers

PERIOD_SECONDS = 5.0
WAIT_SECONDS = 2.0
_ARRIVALS_SECONDS = 0.5  # listing the directory costs the workers nothing


class Watch:
    def __init__(self, directory: str, compare: Compare) -> None:
        self.roster = Roster(compare)
        self.workers = Workers(directory, self._found_dead)
        self._vigils: dict[Worker, asyncio.Task[None]] = {}

    async def keep(self) -> None:
        clock, due = asyncio.get_running_loop().time, 0.0
        while True:
            try:
                if clock() >= due or not self.roster.live().keys() >= {*self.workers.numbers()}:
                    due = clock() + PERIOD_SECONDS
                    await self.update(dict.fromkeys(self.workers.numbers(), View("pulse")))
            except Exception as error:
                warn_once("watch", f"cannot follow the workers: {describe(error)}")
            await asyncio.sleep(_ARRIVALS_SECONDS)

    async def search(self, number: int, view: View) -> Json:
        """The rows that match are for the asker alone, so the roster does not keep them."""
        answer = json.loads((await self._ask({number: view})).get(number) or "{}")
        return {key: answer[key] for key in ("metrics", "searched") if key in answer}

    async def update(self, views: dict[int, View]) -> None:
        before = self.roster.live()
        answers = await self._ask(views)
        # A worker of release 0.1 knows no pulse, and answers with nothing.
        answers |= await self._ask({n: View("status") for n in answers if answers[n] == b""})
        for number, answer in answers.items():
            if number in before and before[number].is_gone:  # while it was being asked
                continue
            if not answer and any(each.number == number for each in self.roster.missing()):
                continue  # a dying worker's socket may outlast the connection that told of it
            worker = self.roster.answered(number, json.loads(answer) if answer else None)
            if worker.pid and worker not in self._vigils:
                self._vigils[worker] = asyncio.create_task(self._await_end(worker))
        for number in before.keys() - answers.keys():
            if before[number] not in self._vigils:
                self.roster.ended(before[number], "finished")
            elif not before[number].is_gone:  # its socket was cleaned away, or it is ending
                self.roster.answered(number, None)
        self.roster.review()

    async def _ask(self, views: dict[int, View]) -> dict[int, bytes | None]:
        subjects = {number: _directory.subject_of(view) for number, view in views.items()}
        return await self.workers.ask(subjects, WAIT_SECONDS)

    async def _await_end(self, worker: Worker) -> None:
        try:
            async with self.workers.request(worker.number, _directory.END) as next_answer:
                if await next_answer() != str(worker.pid).encode():  # a later worker answers
                    return
                worker.has_promised = True
                last_word = json.loads(await next_answer())
            fate: Fate = "failed" if ending_of(last_word)[1] == "failure" else "finished"
            self.roster.ended(worker, fate, last_word)
        except (ConnectionError, asyncio.IncompleteReadError):
            if worker.has_promised:
                self.roster.ended(worker, "killed")
        except (OSError, Unusable):
            pass  # its socket will tell
        finally:
            del self._vigils[worker]

    def _found_dead(self, number: int) -> None:
        if worker := self.roster.live().get(number):
            self.roster.ended(worker, "killed")
