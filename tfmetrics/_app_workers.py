"""The views of all workers: for `serve`, and for a `router()` that runs in several processes."""

import functools
import os
import sys
import tempfile
from collections.abc import Callable

from tfmetrics import _wiring
from tfmetrics._diagnosis._all_workers import judge_errors
from tfmetrics._diagnosis._check import Mutes
from tfmetrics._diagnosis._monitor import compare_workers
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._runtime._faults import describe, warn_once
from tfmetrics._runtime._fork import PerProcess
from tfmetrics._server import Server
from tfmetrics._session import current
from tfmetrics._types._errors import ConfigError
from tfmetrics._types._status import Json
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.http import _siblings
from tfmetrics.exporter.http._views import LocalViews, Scraper
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.outputs import _socket
from tfmetrics.exporter.workers._hub import Hub
from tfmetrics.exporter.workers._merged_views import MergedViews, ServingParent
from tfmetrics.exporter.workers._worker import Worker

_MAX_SEARCHES = 10  # for siblings, at the app's start and its first scrapes


def merged_views(
    options: Options,
    on_forgotten: Callable[[Worker], None] = lambda _: None,
    program: ServingParent | None = None,
) -> MergedViews:
    """The views of the workers in the options' directory, judged by all checks."""
    mutes = Mutes.parse(options.mute, CHECKS)
    compare = functools.partial(compare_workers, CHECKS, mutes)
    judge = functools.partial(judge_errors, CHECKS, mutes)
    return MergedViews(options.directory, compare, judge, on_forgotten, current().threads, program)


class _Membership:
    """What one worker holds. A router may have been made before a fork."""

    def __init__(self) -> None:
        self.server: Server | None = None
        self.hub: Hub | None = None
        self.searches = 0


class AppViews:
    """The views of this process, or those of all workers once it has found that it is one."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._local = LocalViews(options, _wiring.process(options))
        self._own = PerProcess(_Membership).get

    async def page(self, text_format: Format, compressed: bool, scraper: Scraper | None) -> bytes:
        return await (self.join() or self._local).page(text_format, compressed, scraper)

    async def delivered(self, scraper: Scraper) -> None:
        if hub := self._hub():
            await hub.delivered(scraper)

    async def status(self, detail: str | None, search: str) -> Json:
        return await (self.join() or self._local).status(detail, search)

    def join(self) -> Hub | None:
        """Publishes this worker's metrics to its siblings, if it has any."""
        own, session = self._own(), current()
        if own.server is None and own.searches < _MAX_SEARCHES and sys.platform == "linux":
            own.searches += 1
            try:
                if session.may_start() and not session.is_stopped:
                    self._join_siblings(own)
            except Exception as error:
                self.leave()
                warn_once(
                    "workers",
                    "router() cannot reach the app's other workers, so each scrape shows only one "
                    f"of them: {describe(error)}",
                )
        return self._hub()

    def _hub(self) -> Hub | None:
        return self._own().hub if self._own().server in current().servers else None

    def leave(self) -> None:
        if server := self._own().server:
            server.close()

    def _join_siblings(self, own: _Membership) -> None:
        if (listener := _siblings.shared_listener()) is None:
            return
        name = f"tfmetrics-{os.geteuid()}-{os.getppid()}-{listener}"
        if os.path.islink(directory := os.path.join(tempfile.gettempdir(), name)):
            raise ConfigError(f"{directory} is a symbolic link")
        session, options = current(), self._options.replace(directory=directory, port=None)
        process = _wiring.process(options)
        views = merged_views(options)
        with session.lock:
            session.watch_exit_status(is_worker=True)
            own.server = session.add_server(options, process.end)
            own.server._open(
                {
                    "directory": functools.partial(_socket.start, options, process),
                    "hub": functools.partial(Hub, views, session.threads),
                }
            )
            own.hub = own.server._outputs["hub"]
