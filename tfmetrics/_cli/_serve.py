"""`tfmetrics serve`: one port for all the workers of a directory."""

import functools
import gc
import signal

from tfmetrics._diagnosis._check import Mutes
from tfmetrics._diagnosis._monitor import compare_workers
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._runtime import _clock
from tfmetrics._server import CLOSE_SECONDS
from tfmetrics._session import current
from tfmetrics.exporter.http import _app, _server, _web_config
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.workers._hub import Hub
from tfmetrics.exporter.workers._totals import Totals

_ENDINGS = {signal.SIGINT, signal.SIGTERM}
_COLLECTION_SECONDS = 60


def until_signal(options: Options) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
    server = start(options)
    print(f"Serving {server.address}/metrics for the workers in {options.directory}", flush=True)
    while not signal.sigtimedwait(_ENDINGS, _COLLECTION_SECONDS):
        gc.collect()  # our threads leave that to the main one
    server.stop()
    server.join(_clock.monotonic() + CLOSE_SECONDS)


def start(options: Options, totals: Totals | None = None) -> _server.HttpServer:
    """Once the server has stopped, `totals` holds every worker that it has met."""
    threads, access = current().threads, _web_config.load(options.web_config)
    compare = functools.partial(compare_workers, CHECKS, Mutes.parse(options.mute, CHECKS))
    hub = Hub(options.directory, compare, totals.add if totals else lambda _: None, threads)
    return _server.HttpServer(
        _app.application(hub),
        options,
        access,
        threads,
        while_serving=hub.keep_watch,
        before_closing=hub.forget_all if totals else None,
    )
