"""The responses for a single process, and the negotiation of format and compression."""

import functools
import json
import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from isal import igzip

from tfmetrics._types._status import Json
from tfmetrics.exporter import _metric_table, _status_json
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.exposition._page import Collection, Page
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.http._batching import Batcher
from tfmetrics.exporter.options._options import Options


class View(NamedTuple):
    """What a request asks for.

    "detail" is the status with the metrics table. "heartbeat" is the status without collecting any
    metrics.
    """

    subject: Format | Literal["status", "detail", "heartbeat"]
    compressed: bool = False
    search: str = ""


class Scraper(NamedTuple):
    """A Prometheus server, or any other client that announces a scrape timeout."""

    name: str  # its address and user agent
    timeout: float


def compress(page: bytes) -> bytes:
    # zlib's fastest level takes four times as long, for the same size.
    return bytes(igzip.compress(page, compresslevel=1, mtime=0))


class LocalViews:
    """Answers /metrics and /api/status for the current process."""

    def __init__(
        self, options: Options, process: Process, identity: Mapping[str, str] | None = None
    ) -> None:
        self._page = Page(options, process, identity)
        self._process = process
        uncapped = functools.cache(lambda: Page(options.replace(max_cells=None), process, identity))
        self._collections = Batcher(self._page.collect, self._show, process.threads)
        self._searches = Batcher(lambda: uncapped().collect(), self._show, process.threads)
        self._heartbeats: Batcher[Json, View] = Batcher(
            lambda: _status_json.of_process(process, None),
            lambda status, _: json.dumps(status).encode(),
            process.threads,
        )

    async def fetch(self, view: View) -> bytes:
        if view.subject == "heartbeat":
            return await self._heartbeats.request(view)
        return await (self._searches if view.search else self._collections).request(view)

    async def page(self, text_format: Format, compressed: bool, scraper: Scraper | None) -> bytes:
        return await self.fetch(View(text_format, compressed))

    async def delivered(self, scraper: Scraper) -> None:
        """A single process gives every scraper the same page."""

    def final_page(self) -> bytes:
        """The metrics at the exit, for which the user's collectors get less time."""
        self._page.closing.set()
        return self._page.render()

    async def status(self, detail: str | None, search: str) -> Json:
        view = View("status") if detail is None else View("detail", search=search)
        return _status_json.alone(json.loads(await self.fetch(view)))

    async def final_status(self, detail: str) -> Json | None:
        """The status with the ending, or None if only the port is closing."""
        if not self._process.end.ending:
            return None
        return _status_json.alone(_status_json.of_process(self._process, None))

    def _show(self, collection: Collection, view: View) -> bytes:
        if isinstance(view.subject, Format):
            page = self._page.encode(collection, view.subject)
            return compress(page) if view.compressed else page
        status = _status_json.of_process(self._process, collection)
        if view.subject == "detail":
            status["metrics"] = _metric_table.table(collection, view.search)
            status["searched"] = bool(view.search)
        return json.dumps(status).encode()


def choose_format(accept: str) -> Format:
    """OpenMetrics if the Accept header rates it at least as high as text, or else text."""
    openmetrics = text = 0.0
    for name, parameters, quality in _choices(accept):
        if name == "application/openmetrics-text":
            if parameters.get("version", "1.0.0") in ("1.0.0", "0.0.1"):
                openmetrics = max(openmetrics, quality)
        elif name in ("text/plain", "text/*", "*/*"):
            text = max(text, quality)
    return Format.OPENMETRICS if openmetrics > 0 and openmetrics >= text else Format.TEXT


def accepts_gzip(accept_encoding: str) -> bool:
    return any(name == "gzip" and quality > 0 for name, _, quality in _choices(accept_encoding))


def scrape_timeout(header: str) -> float | None:
    seconds = _number(header)
    return seconds if seconds > 0 else None


def _choices(header: str) -> list[tuple[str, dict[str, str], float]]:
    choices = []
    for entry in header.lower().split(","):
        name, *pairs = entry.split(";")
        parameters = {
            key.strip(): value.strip(' "') for key, _, value in (p.partition("=") for p in pairs)
        }
        choices.append((name.strip(), parameters, _number(parameters.get("q", "1"))))
    return choices


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        return 0.0
    return number if math.isfinite(number) else 0.0
