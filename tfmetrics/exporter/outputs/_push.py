"""A Pushgateway as a destination."""

import _socket
import base64
import encodings.idna  # noqa: F401 - else our thread would import it, perhaps across a fork
import http.client
import socket
import ssl
import urllib.parse
from collections.abc import Mapping

from tfmetrics._host._descriptors import Socket
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.exposition._page import Collection
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.outputs._delivery import Delivery
from tfmetrics.exporter.outputs._rank import rank
from tfmetrics.exporter.processes._slots import HostSlot, lowest_free

TIMEOUT_SECONDS = 5


def start(options: Options, process: Process) -> Delivery:
    gateway = Gateway(options.push, options.push_job, options.push_group)
    return Delivery("push", gateway, options, process)


class Gateway:
    def __init__(self, url: str, job: str, group: Mapping[str, str]) -> None:
        self._url = parts = urllib.parse.urlsplit(url)
        self._address = parts.netloc.rpartition("@")[2]
        self.shown = f"{parts.scheme}://{self._address}{parts.path}"
        self.identity: Mapping[str, str] = {}  # the gateway adds the group's labels itself
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._headers = {"Content-Type": Format.TEXT.value}
        if parts.username is not None:
            login = urllib.parse.unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

        labels = {"instance": socket.gethostname(), **({"rank": r} if (r := rank()) else {})}
        pairs = [("job", job), *sorted({**labels, **group}.items())]
        path = f"{parts.path}/metrics" + "".join(_segment(*pair) for pair in pairs)
        # Not keyed on the gateway's address, which two processes may spell differently.
        self._slot = lowest_free(lambda number: HostSlot(number, path))
        self._path = path + _segment("process", str(self._slot.number))

    def send(self, collection: Collection) -> None:
        text = collection.text()
        connection = http.client.HTTPConnection(self._address)
        connection.sock = self._connect()
        try:
            connection.request("PUT", self._path, text, self._headers)
            with connection.getresponse() as response:
                if response.status not in (200, 202):
                    # Only a 400 explains itself; a proxy's answer might repeat the password.
                    detail = response.read(300) if response.status == 400 else b""
                    raise OSError(f"HTTP {response.status} {detail.decode(errors='replace')}")
        finally:
            connection.close()

    def close(self) -> None:
        self._slot.release()

    def _connect(self) -> socket.socket:
        """Like socket.create_connection, but no child forked meanwhile gets the socket."""
        host, port = self._url.hostname, self._url.port or (443 if self._tls else 80)
        if self._tls and type(self._tls) is not ssl.SSLContext:  # gevent has patched ssl since
            self._tls = ssl.create_default_context()
        failure = OSError(f"{host} has no address")
        # gevent replaces socket.getaddrinfo with one that needs a loop and threads of its own.
        for family, *_, address in _socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            plain = Socket.open(family)
            try:
                plain.settimeout(TIMEOUT_SECONDS)
                plain.connect(address)
                return self._tls.wrap_socket(plain, server_hostname=host) if self._tls else plain
            except OSError as error:
                plain.close()
                failure = error
        raise failure


def _segment(name: str, value: str) -> str:
    # Always base64: a value may be empty, or hold a slash.
    return f"/{name}@base64/{base64.urlsafe_b64encode(value.encode()).decode() or '='}"
