"""The output through which a worker answers `tfmetrics serve`. It does not import FastAPI."""

import asyncio
import contextlib
import dataclasses
import json
import os
import socket

from tfmetrics._runtime import _clock, _fork
from tfmetrics._runtime._descriptors import Socket
from tfmetrics._runtime._faults import ignoring, log_fault
from tfmetrics._types._ending import Ending
from tfmetrics._types._errors import AddressError, ConfigError
from tfmetrics.exporter import _status_json
from tfmetrics.exporter._process import Process, RunEnd
from tfmetrics.exporter.http._event_loop import IDLE_SECONDS, MAX_CONNECTIONS, Listener, Service
from tfmetrics.exporter.http._views import LocalViews
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.workers import _exit_notes, _protocol
from tfmetrics.exporter.workers._protocol import Sender, WorkerAnswer
from tfmetrics.exporter.workers._slots import Slot, lowest_free

_FINAL_STATUS_SECONDS = 0.5
_LEFT = Ending("exit", "unknown")  # for a worker that gives up its number but may keep running
_joined_at = _fork.PerProcess(_clock.wall_time)


def check(options: Options) -> None:
    _protocol.prepare(options.directory)


def start(options: Options, process: Process) -> "Publisher":
    return Publisher(options, process)


class Publisher(Service):
    """Serves a Unix socket in the shared directory, and recreates it if it is deleted."""

    def __init__(self, options: Options, process: Process) -> None:
        self._options = options
        self._process = process
        self._files = _fork.Lock()
        self._is_withdrawn = False
        self._parent_pid = os.getppid()
        _joined_at.get()
        self._awaiting_end: set[asyncio.StreamWriter] = set()
        try:
            listener = self._publish()
        except OSError as error:
            message = f"cannot create a socket in {options.directory}: {error.strerror}"
            raise AddressError(error.errno, message) from None
        self._label_series()
        super().__init__("publish", listener, process.threads)

    def join(self, deadline: float) -> None:
        super().join(deadline)
        self._leave()  # in case its thread has not got that far

    def _leave(self) -> None:
        with self._files:
            if not self._is_withdrawn:
                self._is_withdrawn = True
                self._withdraw()

    def _publish(self, *preferred: int) -> Listener:
        folder = _protocol.prepare(self._options.directory)
        with contextlib.ExitStack() as undo, _fork.fork_lock:
            slot = lowest_free(lambda n: Slot(n, _protocol.lock_path(folder, n)), preferred)
            undo.callback(slot.release)
            path = _protocol.socket_path(folder, slot.number)
            _exit_notes.remove_dead_socket(folder, slot.number)
            bound = undo.enter_context(Socket.open(socket.AF_UNIX))
            with _protocol.short_address(path) as address:
                bound.bind(address)
            bound.listen(MAX_CONNECTIONS)
            listener = Listener(bound)
            undo.pop_all()
        self._slot, self._path = slot, path
        return listener

    def _withdraw(self) -> None:
        if self._slot.is_held():  # otherwise the name may belong to a later worker
            with ignoring(OSError):
                self._path.unlink()
        self._slot.release()

    def _label_series(self) -> None:
        self._views = LocalViews(self._options, self._process, {"process": str(self._slot.number)})

    async def _serve(self) -> None:
        server = await self._loop.create_server(self._connection, sock=self._listener)
        while not self._stopping.is_set():
            with ignoring(asyncio.TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), self._process.periods.directory)
            number = self._slot.number
            if not self._stopping.is_set() and (listener := self._published_again()):
                if self._slot.number != number:  # `serve` must see the old number as exited
                    await self._send_final_status(_LEFT)
                    self._label_series()
                self._listener = listener
                server.close()
                server = await self._loop.create_server(self._connection, sock=listener)
        ending = self._process.end.ending or _LEFT
        self._write_exit_note(ending)  # first, so that it is there before any successor
        self._leave()
        await self._send_final_status(ending)
        server.close()

    def _sender(self) -> Sender:
        labels, now = dict(self._options.labels), _clock.wall_time()
        return Sender(os.getpid(), _joined_at.get(), self._parent_pid, labels, now)

    def _write_exit_note(self, ending: Ending) -> None:
        try:
            if self._slot.is_held() and _exit_notes.is_wanted(self._path.parent):
                end = RunEnd(ending, self._process.end.report)
                sender, page = self._sender(), self._views.final_page()
                status = _status_json.of_process(dataclasses.replace(self._process, end=end), None)
                cause = "failed" if ending.outcome == "failure" else "finished"
                note = _exit_notes.ExitNote(self._slot.number, cause, sender, status, page.decode())
                _exit_notes.write(self._path.parent, note)
        except FileNotFoundError:  # the directory has just been removed, so nobody wants the note
            pass
        except Exception as error:
            log_fault("exit note", "cannot save this worker's last counts", error)

    async def _send_final_status(self, ending: Ending) -> None:
        if self._awaiting_end:
            status = json.dumps(
                _status_json.final_status(self._process, self._options, ending)
            ).encode()
            sending = [asyncio.create_task(_send(each, status)) for each in self._awaiting_end]
            await asyncio.wait(sending, timeout=_FINAL_STATUS_SECONDS)

    def _published_again(self) -> Listener | None:
        with self._files:
            if self._is_withdrawn or (self._slot.is_held() and os.path.exists(self._path)):
                return None
            self._withdraw()
            try:
                return self._publish(self._slot.number)
            except (OSError, ConfigError) as error:
                log_fault("publish again", "cannot recreate the socket for tfmetrics serve", error)
                return None

    def _connection(self) -> asyncio.Protocol:
        reader = asyncio.StreamReader(limit=_protocol.MAX_REQUEST_BYTES)
        return asyncio.StreamReaderProtocol(reader, self._serve_one)

    async def _serve_one(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            if _protocol.is_own_user(writer.get_extra_info("socket")):
                await self._answer(reader, writer)
        except (OSError, ValueError, asyncio.TimeoutError, asyncio.CancelledError):
            pass  # serve has given up, or we are closing
        except Exception as error:
            log_fault("publish", "cannot answer tfmetrics serve", error)
        finally:
            self._awaiting_end.discard(writer)
            writer.transport.abort()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = await asyncio.wait_for(reader.readline(), IDLE_SECONDS)
        subject = request.removeprefix(_protocol.GREETING).strip()
        if subject == _protocol.END:
            if not self._stopping.is_set():  # otherwise the final status may already be sent
                self._awaiting_end.add(writer)
                writer.write(_framed(b"%d" % os.getpid()))
                await reader.read(1)  # until either end closes
            return
        sender, body = self._sender(), b""  # a serve of another version gets only our greeting
        if view := _protocol.view_of(subject):
            content = await asyncio.wait_for(self._views.fetch(view), IDLE_SECONDS)
            body = WorkerAnswer(sender, content).encode()
        await asyncio.wait_for(_send(writer, body), IDLE_SECONDS)


def _framed(body: bytes) -> bytes:
    return b"%s%d\n%s" % (_protocol.GREETING, len(body), body)


async def _send(writer: asyncio.StreamWriter, body: bytes) -> None:
    with ignoring(OSError):  # serve has given up
        writer.write(_framed(body))
        writer.close()
        await writer.wait_closed()
