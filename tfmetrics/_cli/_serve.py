"""`tfmetrics serve`: one port for all the workers of a directory."""

import contextlib
import signal
import time
from collections.abc import Iterator

from tfmetrics import _wiring
from tfmetrics.exporter.http import _app, _server, _web_config
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.processes import _hub
from tfmetrics.exporter.processes._totals import Totals

ENDINGS = {signal.SIGINT, signal.SIGTERM}
_CLOSE_SECONDS = 3


def until_signal(options: Options) -> None:
    with serving(options, _web_config.load(options.web_config)) as url:
        print(f"Serving {url} for the workers in {options.directory}", flush=True)
        signal.sigwait(ENDINGS)


@contextlib.contextmanager
def serving(
    options: Options, access: _web_config.WebConfig, totals: Totals | None = None
) -> Iterator[str]:
    """Afterwards, `totals` holds every worker that was met."""
    signal.pthread_sigmask(signal.SIG_BLOCK, ENDINGS)
    compare = _wiring.comparison(options)
    hub = _hub.Hub(options.directory, compare, totals.add if totals else lambda _: None)
    app, before_closing = _app.application(hub), hub.forget_all if totals else None
    server = _server.HttpServer(app, options.host, options.port, access, before_closing)
    server.run_beside(hub.keep_watch())
    yield f"{server.address}/metrics"
    server.stop()
    server.join(time.monotonic() + _CLOSE_SECONDS)
