"""The public functions that export metrics. An output's libraries are imported on demand."""

import errno
import functools
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from tfmetrics import _wiring
from tfmetrics._server import Server
from tfmetrics._session import current
from tfmetrics._types._errors import AddressError, ConfigError, Error
from tfmetrics.exporter import outputs
from tfmetrics.exporter._process import RunEnd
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


def start(
    port: int | None = None, host: str | None = None, **options: "Unpack[StartOptions]"
) -> Server:
    """Serve this process's metrics in the background, by default at 127.0.0.1:10606.

    Returns once the port is open. If a server with the same options is running, returns that
    server.
    """
    address = {name: value for name, value in [("port", port), ("host", host)] if value is not None}
    resolved = resolve({**options, **address}, FOR_START)
    if "keras" in options or not resolved.keras:  # the default must not undo `run --no-keras`
        current().configure(keras=resolved.keras)
    return start_server(resolved, _raise)


def stop() -> None:
    """Close every server, stop tfmetrics's threads and remove its probes.

    The metrics collected so far stay readable. Starting a server or recording a step resumes
    monitoring.
    """
    current().stop()


def start_server(options: Options, on_error: Callable[[Error], None]) -> Server:
    """Opens the requested outputs. If `on_error` returns, the failed one is skipped."""
    session = current()
    if not session.may_start():
        return Server(options, RunEnd(), close=lambda _: None)
    process = _wiring.process(options, delivers=True)
    with session.lock:
        for server in session.servers:
            if server._options == options:
                return server
            if server._yields_port and server.port and server.port == options.port:
                server._give_up_port()
        starts = {
            name: functools.partial(output.start, options, process)
            for name, output in outputs.wanted(options)
        }
        session.watch_exit_status(is_worker=options.directory is not None)
        server = session.add_server(options, process.end)
        try:
            server._open(starts, lambda error: on_error(_explained(error, options)))
        except BaseException:
            server.close()
            raise
    if options.catch_sigterm:
        session.sigterm_handler.install()
    # A multiprocessing child skips atexit, but runs finalizers. A forkserver's child clears them
    # after autostart has run, so they are also registered by an after-fork hook.
    if util := sys.modules.get("multiprocessing.util"):
        util.register_after_fork(server, _close_with_child)
        if util.process.parent_process():
            _close_with_child(server)
    return server


def _close_with_child(server: Server) -> None:
    sys.modules["multiprocessing.util"].Finalize(None, server.close, exitpriority=0)


def _explained(error: Error, options: Options) -> Error:
    is_ours = any(server.port == options.port for server in current().servers if server.port)
    if not (is_ours and isinstance(error, AddressError) and error.errno == errno.EADDRINUSE):
        return error
    return AddressError(
        error.errno,
        f"{error.strerror}: tfmetrics is already serving there with different options. "
        "Call tfmetrics.stop() first, or pass another port",
    )


def render(**options: "Unpack[PageOptions]") -> bytes:
    """Return the metrics in Prometheus's text format. No state is kept between calls."""
    return _page(resolve(options, FOR_PAGE)).render()


def router(*, status_path: str | None = None, **options: "Unpack[PageOptions]") -> "APIRouter":
    """Return a /metrics route for a FastAPI app: `app.include_router(tfmetrics.router())`.

    With `status_path`, such as "/tfmetrics", the status page and its API are served under that
    path. If a server runs the app in several workers, each of them answers for all.
    """
    from tfmetrics._app_workers import AppViews
    from tfmetrics.exporter.http import _app

    if status_path is not None and not (
        isinstance(status_path, str) and re.fullmatch(r"/[^{}?#\s]*", status_path)
    ):
        raise ConfigError(f'status_path={status_path!r}: expected a path such as "/tfmetrics"')
    views = AppViews(resolve(options, FOR_PAGE))
    return _app.router(views, status_path and status_path.rstrip("/"), views.join, views.leave)


def create_app(**options: "Unpack[PageOptions]") -> "FastAPI":
    """Return an ASGI app with /metrics, /healthz and the status page."""
    from tfmetrics.exporter.http import _app

    return _app.application(_views(options))


class Collector:
    """A prometheus_client collector: `registry.register(tfmetrics.Collector())`."""

    def __init__(self, **options: "Unpack[CollectorOptions]") -> None:
        self._page = _page(resolve(options, FOR_COLLECTOR).replace(registry=None))

    def describe(self) -> "list[ClientFamily]":
        """Return nothing, because TensorFlow keeps registering metrics while it runs."""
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
