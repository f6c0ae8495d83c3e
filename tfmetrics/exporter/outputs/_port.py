"""The output that serves /metrics and the status page on a port."""

from typing import TYPE_CHECKING

from tfmetrics._runtime._descriptors import is_stream
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.http import _web_config
from tfmetrics.exporter.options._options import Options

if TYPE_CHECKING:
    from tfmetrics.exporter.http._server import HttpServer


def check(options: Options) -> None:
    if not (options.web_config and is_stream(options.web_config)):
        _web_config.load(options.web_config)


def start(options: Options, process: Process) -> "HttpServer":
    from tfmetrics.exporter.http import _app, _server, _views

    access = _web_config.load(options.web_config)
    views = _views.LocalViews(options, process)
    app, end = _app.application(views), _app.EndRoute(views.final_status)
    app.add_route("/api/end", end.answer)
    return _server.HttpServer(app, options, access, process.threads, before_closing=end.notify)
