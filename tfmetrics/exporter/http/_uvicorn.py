"""Configures uvicorn to stay out of the program's logging, and adds the limits that it lacks."""

import asyncio
import functools
import logging
import math
import ssl
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from tfmetrics.exporter.http._event_loop import IDLE_SECONDS, MAX_CONNECTIONS
from tfmetrics.exporter.http._guard import MAX_HEADER_BYTES

# Not from getLogger: the loggers of that name belong to the program's own uvicorn.
_SILENT = logging.Logger("uvicorn", logging.CRITICAL + 1)


def server(
    app: ASGIApp, tls: ssl.SSLContext | None, admits: Callable[[Any], bool]
) -> uvicorn.Server:
    """Ready for `startup`. Its `serve` would log, and would wake ten times a second.

    `admits` judges the client's certificate, at each request.
    """
    protocol: Any = functools.partial(_Protocol, admits)
    config = _Config(
        app,
        http=protocol,
        ws="none",
        lifespan="off",
        interface="asgi3",
        workers=1,  # or uvicorn would read WEB_CONCURRENCY
        proxy_headers=False,
        backlog=2 * MAX_CONNECTIONS,
        timeout_keep_alive=IDLE_SECONDS,
        h11_max_incomplete_event_size=MAX_HEADER_BYTES,
    )
    config.load()
    config.ssl = tls
    config.loaded_app = app  # without the wrapper that logs each message at a low enough level
    ready = uvicorn.Server(config)
    ready.lifespan = config.lifespan_class(config)
    return ready


class _Config(uvicorn.Config):
    def configure_logging(self) -> None:
        """uvicorn's own would add a level, and change loggers that the program shares."""


class _Protocol(H11Protocol):
    """Drops a client that stalls while it sends its request or reads the answer."""

    def __init__(self, admits: Callable[[Any], bool], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.logger = self.access_logger = _SILENT
        self._admits = admits
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]  # as in uvicorn
        super().connection_made(transport)
        self._restart_timer()

    def data_received(self, data: bytes) -> None:
        if self._admits(self.transport.get_extra_info("peercert")):
            super().data_received(data)
        else:
            self.transport.close()

    def on_response_complete(self) -> None:
        self._restart_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._timer:
            self._timer.cancel()

    def _restart_timer(self, unsent: float = math.inf) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(IDLE_SECONDS, self._drop_if_stalled, unsent)

    def _drop_if_stalled(self, unsent_before: float) -> None:
        """A slow client may take as long as it needs, while it takes anything."""
        unsent = self.transport.get_write_buffer_size()
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if 0 < unsent < unsent_before or (is_answering and not unsent):
            self._restart_timer(unsent or math.inf)
        else:
            self.transport.abort()
