"""`tfmetrics serve`: one port for all the workers of a directory."""

import gc
import signal

from tfmetrics._app_workers import merged_views
from tfmetrics._runtime import _clock
from tfmetrics._server import CLOSE_SECONDS, addresses
from tfmetrics._session import current
from tfmetrics.exporter.http import _app, _server, _web_config
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.workers._merged_views import ServingParent
from tfmetrics.exporter.workers._totals import ExitTotals

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_GC_INTERVAL_SECONDS = 60


def until_signal(options: Options) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    server = start(options)
    print(f"Serving {addresses(f'{server.address}/metrics')}")
    print(f"Collecting from the workers in {options.directory}", flush=True)
    while not signal.sigtimedwait(_STOP_SIGNALS, _GC_INTERVAL_SECONDS):
        gc.collect()  # our own threads never run the garbage collector
    server.stop()
    server.join(_clock.monotonic() + CLOSE_SECONDS)


def start(
    options: Options, totals: ExitTotals | None = None, program: ServingParent | None = None
) -> _server.HttpServer:
    """Starts the server. Once it has stopped, `totals` includes every worker that it has seen."""
    threads, access = current().threads, _web_config.load(options.web_config)
    views = merged_views(options, totals.add if totals else lambda _: None, program)
    app, end = _app.application(views), _app.EndRoute(views.final_status)
    if program:
        app.add_route("/api/end", end.answer)

    async def before_closing() -> None:
        await views.catch_up()
        await end.notify()
        views.forget_all()
        for finding in views.findings_of_all_workers():
            if totals:
                totals.add_finding(finding)

    return _server.HttpServer(
        app,
        options,
        access,
        threads,
        while_serving=views.track_workers,
        before_closing=before_closing if program else None,
    )
