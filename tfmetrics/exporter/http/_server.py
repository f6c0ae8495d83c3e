"""Serves an ASGI app on a port, behind the guard of `web_config`."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.types import ASGIApp

from tfmetrics._host import _fork
from tfmetrics._model._errors import AddressError
from tfmetrics.exporter.http._connection import Connection
from tfmetrics.exporter.http._guard import Guard
from tfmetrics.exporter.http._listening import Listener, Service
from tfmetrics.exporter.http._web_config import LiveConfig, WebConfig

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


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

        def protocol() -> asyncio.Protocol:
            connection = Connection(guarded, lambda peer: live.refreshed().admits(peer))
            return asyncio.StreamReaderProtocol(asyncio.StreamReader(), connection.serve)

        listener = _listen(host, port, b"" if access.tls else _BUSY)
        self.port: int = listener.getsockname()[1]
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.address = f"{'https' if access.tls else 'http'}://{_joined(reachable, self.port)}"
        super().__init__("http", listener, protocol, tls)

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
