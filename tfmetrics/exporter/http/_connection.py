"""Answers one client's requests with an ASGI app whose routes take no body.

h11 speaks the protocol. uvicorn's public interface is no fit for a guest: it adds a level to the
host's logging, logs to loggers that the host's own uvicorn shares, and wakes ten times a second.
"""

import asyncio
import math
import urllib.parse
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import h11
from starlette.types import ASGIApp, Message, Scope

from tfmetrics._host._faults import describe, warn_once
from tfmetrics.exporter.http._guard import MAX_HEADER_BYTES
from tfmetrics.exporter.http._listening import IDLE_SECONDS

_BAD = b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class Connection:
    def __init__(self, app: ASGIApp, admits: Callable[[Any], bool]) -> None:
        """`admits` judges the client's certificate, at each request."""
        self._app, self._admits = app, admits
        self._http = h11.Connection(h11.SERVER, MAX_HEADER_BYTES)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        try:
            while request := await asyncio.wait_for(self._next_request(), IDLE_SECONDS):
                # In a task of its own, which /api/end waits for when the job ends.
                await asyncio.create_task(self._answer(request))
                await self._flush()
                if self._http.our_state is not h11.DONE:
                    break
                self._http.start_next_cycle()
            writer.close()
            await asyncio.wait_for(writer.wait_closed(), IDLE_SECONDS)
        except (OSError, asyncio.TimeoutError, asyncio.CancelledError):
            pass  # the client has left or stalled, or we are closing
        except Exception as error:
            warn_once("connection", f"cannot answer a request: {describe(error)}")
        finally:
            writer.transport.abort()

    async def _next_request(self) -> h11.Request | None:
        request = None
        try:
            while not isinstance(event := self._http.next_event(), h11.ConnectionClosed):
                if event is h11.NEED_DATA:
                    self._http.receive_data(await self._reader.read(MAX_HEADER_BYTES * 4))
                elif isinstance(event, h11.Request):
                    request = event
                elif isinstance(event, h11.EndOfMessage):
                    is_admitted = self._admits(self._writer.get_extra_info("peercert"))
                    return request if is_admitted else None
        except h11.RemoteProtocolError:
            self._writer.write(_BAD)
        return None

    async def _answer(self, request: h11.Request) -> None:
        async def receive() -> Message:
            return {"type": "http.request"}

        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                status, headers = HTTPStatus(message["status"]), message["headers"]
                self._write(h11.Response(status_code=status, reason=status.phrase, headers=headers))
                return
            if request.method != b"HEAD":
                self._write(h11.Data(message.get("body", b"")))
            if not message.get("more_body"):
                self._write(h11.EndOfMessage())

        await self._app(self._scope(request), receive, send)

    def _write(self, event: h11.Event) -> None:
        data = self._http.send(event)
        if data and not self._writer.is_closing():  # asyncio would log writes to a closed socket
            self._writer.write(data)

    def _scope(self, request: h11.Request) -> Scope:
        path, _, query = request.target.partition(b"?")
        return {
            "type": "http",
            "asgi": {"version": "3.0"},
            "http_version": request.http_version.decode(),
            "scheme": "https" if self._writer.get_extra_info("sslcontext") else "http",
            "method": request.method.decode(),
            "path": urllib.parse.unquote(path),
            "raw_path": path,
            "query_string": query,
            "headers": list(request.headers),
        }

    async def _flush(self) -> None:
        """A slow client may take as long as it needs, while it takes anything."""
        unsent = math.inf
        while True:
            try:
                return await asyncio.wait_for(self._writer.drain(), IDLE_SECONDS)
            except asyncio.TimeoutError:
                before, unsent = unsent, self._writer.transport.get_write_buffer_size()
                if unsent >= before:
                    raise
