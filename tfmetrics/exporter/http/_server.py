"""Serves an ASGI app on a port with uvicorn, behind the guard of `web_config`."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from starlette.types import ASGIApp

from tfmetrics._host._faults import raise_if_from_signal_handler
from tfmetrics._host._fork import fork_lock
from tfmetrics._host._threads import Threads
from tfmetrics._model._errors import AddressError
from tfmetrics.exporter.http import _uvicorn
from tfmetrics.exporter.http._event_loop import Listener, Service
from tfmetrics.exporter.http._guard import Guard
from tfmetrics.exporter.http._web_config import LiveConfig, WebConfig
from tfmetrics.exporter.options._options import Options

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class HttpServer(Service):
    """It listens as soon as it is made, so that a taken port raises in the caller's thread."""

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
        self._uvicorn = _uvicorn.server(
            Guard(app, live, threads),
            _renewed_tls(live) if access.tls else None,
            admits=lambda certificate: live.refreshed().admits(certificate),
        )
        listener = _listen(options.host, options.port, b"" if access.tls else _BUSY)
        self.port: int = listener.getsockname()[1]
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
        self.address = f"{'https' if access.tls else 'http'}://{_joined(reachable, self.port)}"
        super().__init__("http", listener, threads)

    async def _serve(self) -> None:
        await self._uvicorn.startup(sockets=[self._listener])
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
    """asyncio keeps one context for good. This one hands each connection to the latest."""

    def wrap_bio(*args: Any, **options: Any) -> ssl.SSLObject:
        latest = access.refreshed().tls
        assert latest is not None  # a file without TLS is not taken over
        return latest.wrap_bio(*args, **options)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    vars(context)["wrap_bio"] = wrap_bio  # gevent would warn the program of a subclass
    return context
