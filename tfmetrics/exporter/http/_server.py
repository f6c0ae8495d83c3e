"""Serves an ASGI app with uvicorn, which is kept out of the program's logging."""

import asyncio
import functools
import logging
import math
import socket
import ssl
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from tfmetrics._runtime._faults import raise_if_from_signal_handler
from tfmetrics._runtime._fork import fork_lock
from tfmetrics._runtime._threads import Threads
from tfmetrics._types._errors import AddressError
from tfmetrics.exporter.http._event_loop import IDLE_SECONDS, MAX_CONNECTIONS, Listener, Service
from tfmetrics.exporter.http._guard import MAX_HEADER_BYTES, Guard
from tfmetrics.exporter.http._web_config import LiveConfig, WebConfig
from tfmetrics.exporter.options._options import Options

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"

# Not from getLogger: the loggers of that name belong to the program's own uvicorn.
_SILENT = logging.Logger("uvicorn", logging.CRITICAL + 1)


class HttpServer(Service):
    """An HTTP server in a thread. It binds in the constructor, so a port in use raises there."""

    def __init__(
        self,
        app: ASGIApp,
        options: Options,
        access: WebConfig,
        threads: Threads,
        while_serving: Callable[[], Coroutine[Any, Any, None]] | None = None,
        before_closing: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Both callbacks run in the server's event loop."""
        self._while_serving, self._before_closing = while_serving, before_closing
        live = LiveConfig(access)
        self._uvicorn = _uvicorn_server(
            Guard(app, live, threads),
            _renewed_tls(live) if access.tls else None,
            admits=lambda certificate: live.refreshed().admits(certificate),
        )
        listener = _listen(options.host, options.port, b"" if access.tls else _BUSY)
        self.port: int = listener.getsockname()[1]
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
        self.address = f"{'https' if access.tls else 'http'}://{_joined(reachable, self.port)}"
        self._sockets: list[socket.socket] = [listener]
        super().__init__("http", listener, threads)

    async def _serve(self) -> None:
        await self._uvicorn.startup(sockets=self._sockets)
        if self._while_serving:
            self._background = asyncio.create_task(self._while_serving())
        await self._stopping.wait()
        if self._before_closing:
            await self._before_closing()
        # Not uvicorn's shutdown(), which logs, and delays the program's exit by 0.1 s or more.
        for server in self._uvicorn.servers:
            server.close()


def _listen(host: str, port: int, refusal: bytes) -> Listener:
    try:
        # Sorted, so that a name with both kinds of address gets IPv4.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        with fork_lock:
            bound = socket.create_server(address, family=family, dualstack_ipv6=host == "::")
            return Listener(bound, refusal)
    except (OSError, ValueError) as error:
        raise_if_from_signal_handler(error)
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        message = f"cannot listen on {_joined(host, port)}: {reason}"
        raise AddressError(getattr(error, "errno", None), message) from None


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _renewed_tls(access: LiveConfig) -> ssl.SSLContext:
    """A context that delegates to the latest configuration, as asyncio never replaces its own."""

    def wrap_bio(*args: Any, **options: Any) -> ssl.SSLObject:
        latest = access.refreshed().tls
        assert latest is not None  # a reload that turns TLS off is refused
        return latest.wrap_bio(*args, **options)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    vars(context)["wrap_bio"] = wrap_bio  # gevent would warn the program of a subclass
    return context


def _uvicorn_server(
    app: ASGIApp, tls: ssl.SSLContext | None, admits: Callable[[Any], bool]
) -> uvicorn.Server:
    """A server to run with `startup`, because `serve` logs and wakes ten times a second.

    `admits` checks the client's certificate on each request.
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
    """uvicorn's configuration without its logging set-up."""

    def configure_logging(self) -> None:
        """Does nothing. uvicorn would add a log level, and change the program's loggers."""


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
        """Keeps a slow client for as long as it keeps reading."""
        unsent = self.transport.get_write_buffer_size()
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if 0 < unsent < unsent_before or (is_answering and not unsent):
            self._restart_timer(unsent or math.inf)
        else:
            self.transport.abort()
