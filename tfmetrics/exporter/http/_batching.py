"""Batches scrapes, so that their cost to the program is bounded for any number of scrapers."""

import asyncio
import contextlib
import functools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from tfmetrics._runtime import _clock
from tfmetrics._runtime._fork import Lock, PerProcess
from tfmetrics._runtime._threads import Threads, sleep

PAUSE_SECONDS = 0.02
_PAUSE_PER_REQUEST_SECONDS = 0.01  # each response costs the program some CPU time too
_MAX_PAUSE_SECONDS = 1.0

_Data = TypeVar("_Data")
_View = TypeVar("_View", bound=Hashable)


@dataclass
class _Queue(Generic[_View]):
    """The requests that wait for the next batch."""

    answers: dict[_View, list[asyncio.Future[bytes]]] = field(default_factory=dict)
    requests: int = 0
    running: int = 0  # tasks that answer batches


class Batcher(Generic[_Data, _View]):
    """Answers all waiting requests from one collection, which starts after they have arrived.

    Batches run in one of our threads, with a pause between them. No data is kept between batches,
    and no batch waits for a client.
    """

    def __init__(
        self,
        collect: Callable[[], _Data],
        show: Callable[[_Data, _View], bytes],
        threads: Threads,
        max_delay: float | None = None,
    ) -> None:
        """With `max_delay`, a batch starts within that many seconds, even if another is running."""
        self._collect, self._show, self._threads = collect, show, threads
        self._max_delay = max_delay
        self._lock, self._turn = Lock(), Lock()
        self._queue: PerProcess[_Queue[_View]] = PerProcess(_Queue)
        self._not_before = 0.0

    def request(self, view: _View) -> asyncio.Future[bytes]:
        """Returns a future for the response. It may be called from any event loop."""
        answer = asyncio.get_running_loop().create_future()
        with self._lock:
            queue = self._queue.get()
            if not queue.answers and (self._max_delay or not queue.running):
                self._threads.run("collect", self._run)
                queue.running += 1
            queue.requests += 1
            queue.answers.setdefault(view, []).append(answer)
        return answer

    def _run(self) -> None:
        queue = self._queue.get()
        while True:
            self._answer_in_turn(queue)
            with self._lock:
                if self._max_delay or not queue.answers:
                    queue.running -= 1
                    return

    def _answer_in_turn(self, queue: _Queue[_View]) -> None:
        latest_start = _clock.monotonic() + (self._max_delay or math.inf)
        self._turn.acquire(self._max_delay or -1)
        try:
            sleep(min(self._not_before, latest_start) - _clock.monotonic())
            self._answer_batch(queue)
        finally:
            self._turn.release()

    def _answer_batch(self, queue: _Queue[_View]) -> None:
        with self._lock:
            batch, queue.answers = queue.answers, {}
            served, queue.requests = queue.requests, 0
        started = _clock.monotonic()
        collected: list[_Data] = []

        def show(view: _View) -> bytes:
            if not collected:
                collected.append(self._collect())
            return self._show(collected[0], view)

        for view, answers in batch.items():
            settle(answers, functools.partial(show, view))
        ended = _clock.monotonic()
        self._not_before = ended + _pause(served + queue.requests, ended - started)


def settle(answers: list[asyncio.Future[_Data]], work: Callable[[], _Data]) -> None:
    """Runs `work` in this thread, and passes its result or error to futures of any event loop."""
    result: _Data | Exception
    try:
        result = work()
    except Exception as error:
        result = error
    for answer in answers:
        with contextlib.suppress(RuntimeError):  # its loop has been closed
            answer.get_loop().call_soon_threadsafe(_set, answer, result)


def _set(answer: asyncio.Future[_Data], result: _Data | Exception) -> None:
    if answer.cancelled():
        return
    if isinstance(result, Exception):
        answer.set_exception(result)
    else:
        answer.set_result(result)


def _pause(competing: int, took: float) -> float:
    if competing == 1:
        return PAUSE_SECONDS
    return min(_MAX_PAUSE_SECONDS, max(took, competing * _PAUSE_PER_REQUEST_SECONDS))
