"""The counts of all workers of a directory, including those that have exited.

They are stored in the directory. So they survive a restart of `serve`, and each worker of an app
with `router()` gives the same answer.
"""

import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Generic, TypeVar

from tfmetrics._runtime import _clock
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types._status import Json
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.workers import _exit_notes
from tfmetrics.exporter.workers._counters import KEPT_SECONDS, LastingCounters
from tfmetrics.exporter.workers._exit_notes import ExitNote
from tfmetrics.exporter.workers._protocol import Sender
from tfmetrics.exporter.workers._slots import Slot
from tfmetrics.exporter.workers._traffic import LastingTraffic

_LOCK_TRIES, _LOCK_PAUSE_SECONDS = 200, 0.01


_Counts = TypeVar("_Counts", LastingCounters, LastingTraffic)


class _SharedFile(Generic[_Counts]):
    """A value that several processes update in turn. Without its file, it lives on in memory."""

    def __init__(self, path: Path, load: Callable[[Json | None], _Counts]) -> None:
        self._path = path
        self._load: Callable[[Json | None], _Counts] = load
        self._version: object = None
        self.value: _Counts = load(None)

    def refresh(self) -> None:
        try:
            if (version := self._version_on_disk()) != self._version:
                self._version = version
                self.value = self._load(json.loads(self._path.read_bytes()))
        except FileNotFoundError:
            pass
        except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
            log_fault(f"read {self._path}", f"cannot read {self._path}", error)

    def save(self) -> None:
        try:
            _exit_notes.replace_file(self._path, json.dumps(self.value.as_json()))
            self._version = self._version_on_disk()
        except FileNotFoundError:  # the next worker creates the directory again
            pass
        except OSError as error:
            log_fault(f"write {self._path}", f"cannot write {self._path}", error)

    def _version_on_disk(self) -> object:
        status = os.stat(self._path)
        return status.st_ino, status.st_mtime_ns, status.st_size


class Ledger:
    """Gives access to the counts, with the notes of all workers that have exited applied."""

    def __init__(
        self,
        directory: str,
        on_exit: Callable[[int, Sender, Json], None],
        run_started_at: float | None,
    ) -> None:
        """`on_exit` gets the number, sender and final status of each exit note."""
        self._directory, self._on_exit = Path(directory), on_exit
        self._run_started_at = run_started_at
        self._counters = _SharedFile(self._directory / "counters.json", LastingCounters)
        self._traffic = _SharedFile(self._directory / _exit_notes.READER_FILE, LastingTraffic)
        with contextlib.suppress(BlockingIOError), self._lock():  # from now on, workers leave notes
            self._traffic.refresh()
            if run_started_at is not None:
                self.traffic.begin_run(run_started_at)
            self._traffic.save()

    @property
    def traffic(self) -> LastingTraffic:
        return self._traffic.value

    def refresh_traffic(self) -> None:
        """Reads what another process has stored."""
        self._traffic.refresh()

    def has_news(self) -> bool:
        return bool(_exit_notes.waiting(self._directory))

    @contextlib.asynccontextmanager
    async def changing_counters(self) -> AsyncIterator[LastingCounters]:
        """Enter it after the workers have answered, and do not await anything inside."""
        with await self._turn():
            self._take_notes()
            self._counters.refresh()
            yield self._counters.value
            self._counters.save()

    @contextlib.asynccontextmanager
    async def changing_traffic(self) -> AsyncIterator[LastingTraffic]:
        """The same for the calls and requests."""
        with await self._turn():
            self._take_notes()
            self._traffic.refresh()
            yield self.traffic
            self._traffic.save()

    async def _turn(self) -> contextlib.ExitStack:
        for _ in range(_LOCK_TRIES):
            with contextlib.suppress(BlockingIOError):
                return self._lock()
            await asyncio.sleep(_LOCK_PAUSE_SECONDS)
        raise TimeoutError(f"another process keeps the counts in {self._directory} locked")

    def _lock(self) -> contextlib.ExitStack:
        held = contextlib.ExitStack()
        try:
            held.callback(Slot(0, self._directory / "counts.lock").release)
        except BlockingIOError:
            raise
        except OSError:  # the directory is gone or full, so nothing is shared
            pass
        return held

    def _take_notes(self) -> None:
        if not (paths := _exit_notes.waiting(self._directory)):
            return
        self._counters.refresh()
        self._traffic.refresh()
        for note in filter(None, map(_exit_notes.take, paths)):
            self._take_note(note)
        self._counters.save()
        self._traffic.save()

    def _take_note(self, note: ExitNote) -> None:
        counters, now = self._counters.value, _clock.wall_time()
        if note.sender is None or note.status is None:
            sender = self.traffic.sender_of(note.number) or Sender(0, now, 0, {}, now)
            counters.count_exit(sender._replace(at=now), note.cause)
        elif now - note.sender.at < KEPT_SECONDS:
            counters.take(note.number, note.sender, note.page, Format.TEXT)
            counters.count_exit(note.sender, note.cause)
            if note.sender.at >= (self._run_started_at or 0):
                self.traffic.take(note.number, note.sender, note.status)
                self._on_exit(note.number, note.sender, note.status)
