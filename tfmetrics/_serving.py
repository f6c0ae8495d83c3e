"""The public ways to serve. Each output's libraries are imported only when it is asked for."""

import atexit
import errno
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tfmetrics import _watching, _wiring
from tfmetrics._host import _endings, _fork, _termination
from tfmetrics._host._faults import say
from tfmetrics._model._ending import Ending
from tfmetrics._model._errors import AddressError, ConfigError, Error
from tfmetrics.exporter import outputs
from tfmetrics.exporter.exposition import _client, _collectors
from tfmetrics.exporter.exposition._page import Page
from tfmetrics.exporter.http._views import LocalViews
from tfmetrics.exporter.options._declarations import (
    FOR_COLLECTOR,
    FOR_PAGE,
    FOR_START,
    CollectorOptions,
    PageOptions,
    StartOptions,
)
from tfmetrics.exporter.options._options import Options, resolve

if TYPE_CHECKING:
    from fastapi import APIRouter, FastAPI
    from prometheus_client.metrics_core import Metric as ClientFamily
    from typing_extensions import Unpack

CLOSE_SECONDS = 3


class Server:
    """What `start` returns. `url` and `port` are None when no port is open."""

    def __init__(self, options: Options, on_error: Callable[[Error], None]) -> None:
        self.url: str | None = None
        self.port: int | None = None
        self._options = options
        self._is_guest = False  # started by `run` or autostart, unknown to the program
        self._outputs: dict[str, Any] = {}
        self._process = _wiring.process(options, delivers=True)
        try:
            for name, output in outputs.wanted(options):
                try:
                    self._outputs[name] = output.start(options, self._process)
                except Error as error:
                    on_error(error)
        except BaseException:
            _stop([self], _endings.at_close())
            raise
        if listening := self._outputs.get("port"):
            self.url, self.port = f"{listening.address}/metrics", listening.port

    def close(self) -> None:
        """Deliver once more, and stop. Takes at most a few seconds, and is done at exit anyway."""
        with _lock:
            if self not in _running:  # closed already, or a parent process's
                return
            _running.remove(self)
        _stop([self], _endings.at_close())

    def _give_up_port(self) -> None:
        """Its other outputs go on."""
        say(f"the program's own start() takes over port {self.port}, with its own options")
        self.url = self.port = None
        self._outputs["port"].stop()
        self._outputs["port"].join(time.monotonic() + CLOSE_SECONDS)

    def _is_serving(self) -> bool:
        """Not once the program has closed our descriptors. It may then start again."""
        services = [self._outputs.get(name) for name in ("port", "directory")]
        return all(service.is_serving() for service in services if service)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tfmetrics.Server {self.url or 'without a port'}>"


_lock = _fork.Lock()
_stopping = _fork.Lock()  # held during last deliveries, so that SIGTERM lets them finish
_running: list[Server] = []
_epilogues: list[Callable[[Ending], None]] = []
_inherited: list[Server] = []  # kept from the garbage collector, which would finalise their loops


def start(
    port: int | None = None, host: str | None = None, **options: "Unpack[StartOptions]"
) -> Server:
    """Serve this process's metrics in the background, by default at 127.0.0.1:10606.

    Returns once it listens. Given the options of a running server, it returns that server.
    """
    address = {name: value for name, value in [("port", port), ("host", host)] if value is not None}
    return _start(resolve({**options, **address}, FOR_START), _raise)


def start_as_guest(options: Options, on_error: Callable[[Error], None]) -> Server:
    """Gives way if the program asks for its port, since the program must run as it does alone."""
    server = _start(options, on_error)
    server._is_guest = True
    _termination.before_dying(_on_sigterm)
    return server


def at_end(epilogue: Callable[[Ending], None]) -> None:
    """Has it called when this process ends, after the last deliveries."""
    _epilogues.append(epilogue)


def _start(options: Options, on_error: Callable[[Error], None]) -> Server:
    """If `on_error` returns, the server goes on without the output that could not be opened."""
    _endings.watch()
    for server in _running.copy():
        if server._options == options and not server._is_serving():
            server.close()
        is_in_the_way = server.port and server.port == options.port and server._options != options
        if server._is_guest and is_in_the_way:
            server._give_up_port()
    with _lock:
        for server in _running:
            if server._options == options:
                return server
        server = Server(options, lambda error: on_error(_explained(error, options)))
        _running.append(server)
    # A process of multiprocessing's leaves without running atexit, but runs these. A forkserver's
    # child forgets them after it has imported the program, which is when autostart gets here.
    if util := sys.modules.get("multiprocessing.util"):
        util.register_after_fork(server, _close_with_child)
        if util.process.parent_process():
            _close_with_child(server)
    return server


def _close_with_child(server: Server) -> None:
    sys.modules["multiprocessing.util"].Finalize(None, server.close, exitpriority=0)


def _explained(error: Error, options: Options) -> Error:
    is_ours = any(server.port == options.port for server in _running if server.port)
    if not (is_ours and isinstance(error, AddressError) and error.errno == errno.EADDRINUSE):
        return error
    return AddressError(
        error.errno,
        f"{error.strerror}: tfmetrics serves there already, with other options. "
        "Call tfmetrics.stop() first, or pass another port",
    )


def render(**options: "Unpack[PageOptions]") -> bytes:
    """The metrics in Prometheus's text format. Nothing is remembered between calls."""
    return _page(resolve(options, FOR_PAGE)).render()


def router(*, status_path: str | None = None, **options: "Unpack[PageOptions]") -> "APIRouter":
    """/metrics, for a FastAPI app of one process: `app.include_router(tfmetrics.router())`.

    With `status_path`, such as "/tfmetrics", also the status page and its API under that path.
    """
    from tfmetrics.exporter.http import _app

    if status_path is not None and not (
        isinstance(status_path, str) and re.fullmatch(r"/[^{}?#\s]*", status_path)
    ):
        raise ConfigError(f'status_path={status_path!r}: expected a path such as "/tfmetrics"')
    return _app.router(_views(options), status_path and status_path.rstrip("/"))


def create_app(**options: "Unpack[PageOptions]") -> "FastAPI":
    """The ASGI app that `start` serves."""
    from tfmetrics.exporter.http import _app

    return _app.application(_views(options))


class Collector:
    """A prometheus_client collector: `registry.register(tfmetrics.Collector())`."""

    def __init__(self, **options: "Unpack[CollectorOptions]") -> None:
        self._page = _page(resolve(options, FOR_COLLECTOR).replace(registry=None))

    def describe(self) -> "list[ClientFamily]":
        """Empty, since TensorFlow registers metrics as it goes."""
        return []

    def collect(self) -> "Iterator[ClientFamily]":
        if not _collectors.appending.get():
            yield from map(_client.to_client, self._page.collect().own_families())


def _page(options: Options) -> Page:
    return Page(options, _wiring.process(options))


def _views(given: Mapping[str, object]) -> LocalViews:
    options = resolve(given, FOR_PAGE)
    return LocalViews(options, _wiring.process(options))


def _raise(error: Error) -> None:
    raise error


def _stop(servers: list[Server], ending: Ending, seconds: float = CLOSE_SECONDS) -> None:
    if not servers:
        return
    deadline = time.monotonic() + seconds
    with _stopping:
        _watching.catch_up()
        running: list[outputs.Running] = []
        for server in servers:
            server._process.end.ending = ending
            running += server._outputs.values()
        for output in running:
            output.stop()
        for output in running:
            output.join(deadline)
        for server in servers:
            _wiring.stop_delivering(server._options)


def stop() -> None:
    """Close every server that `start` has opened in this process."""
    _stop(_take_running(), _endings.at_close())


def _take_running() -> list[Server]:
    with _lock:
        servers = _running.copy()
        _running.clear()
    return servers


def _on_exit() -> None:
    # A program that runs the exit functions itself then leaves with a status of its own.
    is_called_by_program = sys._getframe().f_back is not None
    _end(_endings.at_close() if is_called_by_program else _endings.at_exit(), CLOSE_SECONDS)


def _on_sigterm() -> None:
    _end(_endings.by_sigterm(), _termination.DELIVERY_SECONDS)


def _end(ending: Ending, seconds: float) -> None:
    with _stopping:
        _stop(_take_running(), ending, seconds)
        while _epilogues:
            _epilogues.pop()(ending)


def _disown() -> None:
    _inherited.extend(_running)
    _running.clear()
    _epilogues.clear()


atexit.register(_on_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
