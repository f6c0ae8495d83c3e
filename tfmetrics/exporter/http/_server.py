"""Serves an ASGI app with uvicorn's HTTP protocol, within limits and leaving no trace on the host.

uvicorn.Server is not used: it logs to loggers that the host's own uvicorn shares, and wakes ten
times a second.
"""

import asyncio
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from tfmetrics._host import _fork
from tfmetrics._model._errors import AddressError
from tfmetrics.exporter.http._guard import MAX_HEADER_BYTES, Guard
from tfmetrics.exporter.http._listening import IDLE_SECONDS, Listener, Service
from tfmetrics.exporter.http._web_config import LiveConfig, WebConfig

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"

# Outside the tree of loggers. What uvicorn would log is a client's doing, not the job's.
_silent = logging.Logger("tfmetrics.http", logging.CRITICAL + 1)


class HttpServer(Service):
    def __init__(
        self,
        app: ASGIApp,
        host: str,
        port: int,
        access: WebConfig,
        before_closing: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._before_closing = before_closing
        live = LiveConfig(access)
        tls = _renewed_tls(live) if access.tls else None
        guarded = Guard(app, live)
        config = _Config(
            guarded,
            http=_Protocol,
            ws="none",
            lifespan="off",
            interface="asgi3",
            workers=1,
            proxy_headers=False,
            timeout_keep_alive=IDLE_SECONDS,
            h11_max_incomplete_event_size=MAX_HEADER_BYTES,
        )
        config.load()
        config.loaded_app = guarded  # without the tracer that it gets if the host logs at NOTSET
        state = ServerState()
        listener = _listen(host, port, b"" if access.tls else _BUSY)
        self.port: int = listener.getsockname()[1]
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.address = f"{'https' if access.tls else 'http'}://{_joined(reachable, self.port)}"
        super().__init__("http", listener, lambda: _Protocol(live, config, state, {}), tls)

    async def _until_stopped(self) -> None:
        await super()._until_stopped()
        if self._before_closing:
            await self._before_closing()


def _listen(host: str, port: int, refusal: bytes) -> Listener:
    try:
        # Sorted, so that a name with both kinds of address gets IPv4.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        with _fork.postponed:
            bound = socket.create_server(address, family=family, dualstack_ipv6=host == "::")
            return Listener(bound, refusal)
    except (OSError, ValueError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        message = f"cannot listen on {_joined(host, port)}: {reason}"
        raise AddressError(getattr(error, "errno", None), message) from None


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _renewed_tls(access: LiveConfig) -> ssl.SSLContext:
    """asyncio keeps one context for good. This one hands each connection to the latest."""

    def wrap_bio(*args: Any, **options: Any) -> ssl.SSLObject:
        latest = access.refreshed().tls
        assert latest is not None  # a file without TLS is not taken over
        return latest.wrap_bio(*args, **options)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    vars(context)["wrap_bio"] = wrap_bio  # gevent would warn the host of a subclass
    return context


class _Config(uvicorn.Config):
    def configure_logging(self) -> None:
        """Even with log_config=None, uvicorn's would add a level to the host's logging."""


class _Protocol(H11Protocol):
    """Drops a client that neither completes a request nor takes its answer, and one whose
    certificate has none of the allowed names."""

    def __init__(self, access: LiveConfig, *args: Any) -> None:
        super().__init__(*args)
        self._access = access
        self.logger = _silent
        self.access_log = False
        self._watchdog: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]  # as uvicorn's
        super().connection_made(transport)
        self._watch()

    def data_received(self, data: bytes) -> None:
        if self._access.refreshed().admits(self.transport.get_extra_info("peercert")):
            super().data_received(data)
        else:
            self.transport.abort()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unwatch()

    def _unwatch(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()

    def _watch(self) -> None:
        self._unwatch()
        if self in self.connections:
            unsent = self.transport.get_write_buffer_size()
            self._watchdog = self.loop.call_later(IDLE_SECONDS, self._check, unsent)

    def _check(self, unsent_before: int) -> None:
        unsent = self.transport.get_write_buffer_size()
        answering = self.cycle is not None and not self.cycle.response_complete
        if 0 < unsent < unsent_before or (answering and not unsent):
            self._watch()
        else:
            self.transport.abort()
