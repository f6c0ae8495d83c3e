"""Bounds what scraping costs the host, however many scrapers there are."""

import asyncio
import contextlib
import functools
import math
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from tfmetrics._host import _fork, _unpatched
from tfmetrics._host._threads import spawn

PAUSE_SECONDS = 0.02
_PAUSE_PER_REQUEST_SECONDS = 0.01  # answering each costs the host too
_LONGEST_PAUSE_SECONDS = 1.0

_Data = TypeVar("_Data")
_View = TypeVar("_View", bound=Hashable)


class Batcher(Generic[_Data, _View]):
    """Requests share the next collection to begin, so none gets data older than itself.

    A batch runs in a thread of its own, a pause after the one before. No thread lives, and no
    data is kept, between batches, and no batch waits for a client.
    """

    def __init__(
        self,
        collect: Callable[[], _Data],
        show: Callable[[_Data, _View], bytes],
        patience: float | None = None,
    ) -> None:
        """With `patience`, a batch begins at most that many seconds after its first request, even
        if the one before still runs."""
        self._collect = collect
        self._show = show
        self._patience = patience
        self._not_before = 0.0
        self._requests = 0
        self.after_fork()
        _fork.renew_in_children(self)

    def after_fork(self) -> None:
        self._joining = _unpatched.allocate_lock()
        self._turn = _unpatched.allocate_lock()
        self._next: dict[_View, list[asyncio.Future[bytes]]] = {}

    def request(self, view: _View) -> asyncio.Future[bytes]:
        """Call it in any event loop."""
        answer = asyncio.get_running_loop().create_future()
        with self._joining:
            if not self._next:
                spawn("collect", self._run)
            self._requests += 1
            self._next.setdefault(view, []).append(answer)
        return answer

    def _run(self) -> None:
        latest_start = time.monotonic() + (self._patience or math.inf)
        has_turn = self._turn.acquire(timeout=self._patience or -1)
        try:
            _unpatched.sleep(max(0, min(self._not_before, latest_start) - time.monotonic()))
            self._answer_batch()
        finally:
            if has_turn:
                self._turn.release()

    def _answer_batch(self) -> None:
        with self._joining:
            batch, self._next = self._next, {}
            served, self._requests = self._requests, 0
        started = time.monotonic()
        collected: list[_Data] = []

        def show(view: _View) -> bytes:
            if not collected:
                collected.append(self._collect())
            return self._show(collected[0], view)

        for view, answers in batch.items():
            settle(answers, functools.partial(show, view))
        ended = time.monotonic()
        self._not_before = ended + _pause(served + self._requests, ended - started)


def settle(answers: list[asyncio.Future[_Data]], work: Callable[[], _Data]) -> None:
    """Does the work in this thread, and gives its result or error to futures of any event loop."""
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
    return min(_LONGEST_PAUSE_SECONDS, max(took, competing * _PAUSE_PER_REQUEST_SECONDS))
