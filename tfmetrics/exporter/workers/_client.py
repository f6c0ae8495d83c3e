"""The client with which `tfmetrics serve` finds its workers and queries them."""

import asyncio
import contextlib
import os
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from tfmetrics._runtime._descriptors import Socket
from tfmetrics._runtime._faults import warn_once
from tfmetrics.exporter.workers import _exit_notes, _protocol
from tfmetrics.exporter.workers._protocol import WorkerAnswer
from tfmetrics.exporter.workers._slots import Slot

MAX_ANSWER_BYTES = 64 * 1024 * 1024


class UnusableAnswer(Exception):
    """Raised with the reason why a worker's answer cannot be used."""


class WorkerClient:
    """Sends requests to the workers' sockets in one directory."""

    def __init__(self, directory: str, on_dead: Callable[[int, float], None]) -> None:
        """`on_dead` gets the number and creation time of each socket that a dead worker left."""
        self._directory = _protocol.prepare(directory)
        self._on_dead = on_dead

    def numbers(self) -> list[int]:
        try:
            names = os.listdir(self._directory)
        except FileNotFoundError:  # it was deleted, and the next worker will create it again
            return []
        found = (re.fullmatch(r"(0|[1-9][0-9]*)\.sock", name) for name in names)
        return sorted(int(match[1]) for match in found if match)

    async def ask(
        self, subjects: Mapping[int, bytes], wait: float
    ) -> dict[int, WorkerAnswer | None]:
        """The answer of each live worker, or None if it gave no usable answer in `wait` seconds."""
        asked = (asyncio.wait_for(self._exchange(*each), wait) for each in subjects.items())
        results = await asyncio.gather(*asked, return_exceptions=True)
        answers: dict[int, WorkerAnswer | None] = {}
        for number, result in zip(subjects, results, strict=True):
            if isinstance(result, WorkerAnswer):
                answers[number] = result
            elif isinstance(result, UnusableAnswer):
                warn_once(f"worker {number} {result}", f"process {number} is left out: {result}")
                answers[number] = None
            elif isinstance(result, ConnectionRefusedError):
                self._remove_dead_socket(number)
            elif _protocol.socket_path(self._directory, number).exists():
                answers[number] = None
        return answers

    @contextlib.asynccontextmanager
    async def request(
        self, number: int, subject: bytes
    ) -> AsyncIterator[Callable[[], Awaitable[bytes]]]:
        """Sends a request, and yields a function that waits for the worker's next answer."""
        with contextlib.ExitStack() as undo:
            connection = undo.enter_context(Socket.open(socket.AF_UNIX))
            connection.setblocking(False)  # a Unix socket connects at once, or not at all
            with _protocol.short_address(_protocol.socket_path(self._directory, number)) as name:
                connection.connect(name)
            if not _protocol.is_own_user(connection):
                raise UnusableAnswer("it belongs to another user")
            undo.pop_all()
        reader, writer = await asyncio.open_unix_connection(sock=connection)
        try:
            writer.write(_protocol.GREETING + subject + b"\n")
            yield lambda: _read_answer(reader)
        finally:
            writer.transport.abort()

    async def _exchange(self, number: int, subject: bytes) -> WorkerAnswer:
        async with self.request(number, subject) as next_answer:
            return WorkerAnswer.decode(await next_answer())

    def _remove_dead_socket(self, number: int) -> None:
        # With the slot's lock held, no new worker can have bound this name in the meantime.
        with contextlib.suppress(OSError):
            slot = Slot(number, _protocol.lock_path(self._directory, number))
            try:
                path = _protocol.socket_path(self._directory, number)
                self._on_dead(number, path.stat().st_mtime)
                _exit_notes.remove_dead_socket(self._directory, number)
            finally:
                slot.release()


async def _read_answer(reader: asyncio.StreamReader) -> bytes:
    head = await reader.readuntil(b"\n")
    if not head.startswith(_protocol.GREETING):
        raise UnusableAnswer("it speaks another version of the protocol; upgrade both alike")
    if (size := int(head.removeprefix(_protocol.GREETING))) > MAX_ANSWER_BYTES:
        raise UnusableAnswer(f"its metrics are over {MAX_ANSWER_BYTES} bytes; lower its max_cells")
    return await reader.readexactly(size)
