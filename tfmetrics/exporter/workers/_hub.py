"""Lets a worker answer for all workers, without using the event loop of its app."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from tfmetrics._runtime._threads import Threads
from tfmetrics._types._status import Json
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.http._event_loop import Service
from tfmetrics.exporter.http._views import Scraper
from tfmetrics.exporter.workers._merged_views import MergedViews

_Result = TypeVar("_Result")


class Hub(Service):
    """Runs the merged views in one of our threads. Its methods may be awaited in any loop."""

    def __init__(self, views: MergedViews, threads: Threads) -> None:
        self._views = views
        super().__init__("workers", None, threads)

    async def page(self, text_format: Format, compressed: bool, scraper: Scraper | None) -> bytes:
        return await self._in_own_loop(self._views.page(text_format, compressed, scraper))

    async def delivered(self, scraper: Scraper) -> None:
        await self._in_own_loop(self._views.delivered(scraper))

    async def status(self, detail: str | None, search: str) -> Json:
        return await self._in_own_loop(self._views.status(detail, search))

    async def _in_own_loop(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def _serve(self) -> None:
        self._tracking = asyncio.create_task(self._views.track_workers(takes_turns=True))
        await self._stopping.wait()
