"""An HTTP client that is safe in our threads: it imports nothing, and no fork inherits it."""

import _socket
import base64
import encodings.idna  # noqa: F401 - else our thread would import it, perhaps across a fork
import functools
import http.client
import socket
import ssl
import urllib.parse
from collections.abc import Callable, Mapping

from tfmetrics._runtime._descriptors import Socket
from tfmetrics.exporter.outputs._answers import Answer

_MAX_BODY_BYTES = 64 * 1024  # the rest of a response is not read


class Endpoint:
    """A URL to send requests to. It follows no redirect, and keeps no connection open."""

    def __init__(
        self,
        url: str,
        timeout: float,
        new_tls: Callable[[], ssl.SSLContext] = ssl.create_default_context,
        proxy: str | None = None,
    ) -> None:
        self._url = parts = urllib.parse.urlsplit(url)
        self._address = _address(parts)
        self._timeout, self._new_tls = timeout, new_tls
        self._tls: ssl.SSLContext | None = None
        self._proxy = urllib.parse.urlsplit(proxy) if proxy else None
        self.shown = f"{parts.scheme}://{self._address}{parts.path}"  # without the login
        # Each form in which an answer could repeat the login.
        self.secrets = [_encoded_login(parts), urllib.parse.unquote(parts.password or "")]

    def request(self, method: str, subpath: str, body: bytes, headers: Mapping[str, str]) -> Answer:
        headers = {**headers, **_authorization("Authorization", self._url)}
        target = self._url.path + subpath
        connection = self._connection()
        sockets: list[Socket] = []  # kept until the end, even if TLS takes their descriptors
        vars(connection)["_create_connection"] = functools.partial(_connect, sockets)
        if self._proxy and self._url.scheme == "https":
            connection.set_tunnel(self._address, headers=self._proxy_authorization())
        elif self._proxy:
            target, headers = self.shown + subpath, headers | self._proxy_authorization()
        try:
            connection.request(method, target, body, headers)
            with connection.getresponse() as response:
                return Answer(
                    response.status,
                    response.getheader("Content-Type", ""),
                    response.getheader("Retry-After", ""),
                    response.read(_MAX_BODY_BYTES),
                )
        finally:
            connection.close()
            for each in sockets:
                each.close()

    def _connection(self) -> http.client.HTTPConnection:
        address = _address(self._proxy or self._url)
        if self._proxy and self._proxy.scheme != "http":
            raise OSError(f"the proxy's URL must start with http://, not {self._proxy.scheme}://")
        if self._url.scheme == "http":
            connection = http.client.HTTPConnection(address, timeout=self._timeout)
        else:
            if type(self._tls) is not ssl.SSLContext:  # none yet, or gevent has patched ssl since
                self._tls = self._new_tls()
            connection = http.client.HTTPSConnection(
                address, timeout=self._timeout, context=self._tls
            )
        return connection

    def _proxy_authorization(self) -> dict[str, str]:
        return _authorization("Proxy-Authorization", self._proxy) if self._proxy else {}


def _connect(
    sockets: list[Socket], address: tuple[str, int], timeout: float, source: None
) -> socket.socket:
    """Like socket.create_connection, with a socket of ours, which it adds to `sockets`."""
    failure = OSError(f"{address[0]} has no address")
    # gevent replaces socket.getaddrinfo with one that needs a loop and threads of its own.
    for family, *_, found in _socket.getaddrinfo(*address, type=socket.SOCK_STREAM):
        sockets.append(connection := Socket.open(family))
        try:
            connection.settimeout(timeout)
            connection.connect(found)
            return connection
        except OSError as error:
            connection.close()
            failure = error
    raise failure


def _address(url: urllib.parse.SplitResult) -> str:
    return url.netloc.rpartition("@")[2]


def _encoded_login(url: urllib.parse.SplitResult) -> str:
    if url.username is None:
        return ""
    login = urllib.parse.unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return base64.b64encode(login).decode()


def _authorization(header: str, url: urllib.parse.SplitResult) -> dict[str, str]:
    return {header: f"Basic {login}"} if (login := _encoded_login(url)) else {}
