"""The FastAPI routes: /metrics, /healthz, the status page and its API."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol, TypeAlias

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from starlette.background import BackgroundTask

from tfmetrics._report import _files
from tfmetrics._runtime._faults import describe, log_fault
from tfmetrics._types._status import Json
from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.http import _views
from tfmetrics.exporter.http._views import Scraper, compress

ANSWER_SECONDS = 30
LONGEST_SEARCH = 200  # characters
_LONGEST_SCRAPER_NAME = 120
_UNCACHED = {"Cache-Control": "no-store"}

_Handler: TypeAlias = Callable[[Request], Awaitable[Response]]

# A browser has six connections for all its tabs, so a refresh may have to wait this long for one.
_HOLD_SECONDS = 4
_SENDING_SECONDS = 0.1  # only a page that has stopped reading takes so long


class Views(Protocol):
    """The data behind the routes, for one process or for all the workers of a directory."""

    async def page(
        self, text_format: Format, compressed: bool, scraper: Scraper | None
    ) -> bytes: ...

    async def delivered(self, scraper: Scraper) -> None:
        """Called if the scraper was still waiting when its page was ready."""

    async def status(self, detail: str | None, search: str) -> Json:
        """The status, with the metrics table of the process that `detail` names, if any."""


def router(
    views: Views,
    status_path: str | None,
    on_startup: Callable[[], object],
    on_shutdown: Callable[[], object],
) -> APIRouter:
    """Both callbacks run in each process that serves the app."""

    @contextlib.asynccontextmanager
    async def lifespan(app: object) -> AsyncIterator[None]:
        on_startup()
        yield
        on_shutdown()

    scrape = _metrics_endpoint(views)
    endpoints: dict[str, _Handler] = {"/metrics": scrape}
    if status_path is not None:
        endpoints |= {
            status_path or "/": _status_page,
            f"{status_path}/api/status": _status_endpoint(views),
            f"{status_path}/metrics": scrape,  # which the page links to
        }
    routes = APIRouter(include_in_schema=False, lifespan=lifespan)
    for path, endpoint in endpoints.items():
        # API routes, so that the app's dependencies, such as authentication, apply to them.
        routes.add_api_route(path, endpoint, methods=["GET", "HEAD"])
    return routes


def application(views: Views) -> FastAPI:
    # FastAPI would otherwise report our requests to the program's OpenTelemetry providers.
    silent: Any = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    app = FastAPI(title="tfmetrics", openapi_url=None, telemetry=silent)

    async def healthz(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    # Plain routes: FastAPI caches the endpoints of API routes, and with them a closed server.
    app.add_route("/metrics", _metrics_endpoint(views))
    app.add_route("/healthz", healthz)
    app.add_route("/", _status_page)
    app.add_route("/api/status", _status_endpoint(views))
    return app


def _metrics_endpoint(views: Views) -> _Handler:
    async def exposition(request: Request) -> Response:
        headers = request.headers
        text_format = _views.choose_format(headers.get("accept", ""))
        compressed = _views.accepts_gzip(headers.get("accept-encoding", ""))
        answer = {"Content-Type": text_format.value, "Vary": "Accept, Accept-Encoding", **_UNCACHED}
        if compressed:
            answer["Content-Encoding"] = "gzip"
        page = await views.page(text_format, compressed, scraper := _scraper(request))
        if not scraper or await request.is_disconnected():
            return Response(page, headers=answer)
        return Response(page, headers=answer, background=BackgroundTask(confirm, scraper))

    async def confirm(scraper: Scraper) -> None:
        try:
            await views.delivered(scraper)
        except Exception as error:
            log_fault("delivered", "cannot record a scrape", error)

    async def metrics(request: Request) -> Response:
        return await _answer_or_503(exposition(request))

    return metrics


def _scraper(request: Request) -> Scraper | None:
    timeout = _views.scrape_timeout(request.headers.get("x-prometheus-scrape-timeout-seconds", ""))
    address, agent = (
        request.client.host if request.client else "",
        request.headers.get("user-agent"),
    )
    return Scraper(f"{address} {agent}"[:_LONGEST_SCRAPER_NAME], timeout) if timeout else None


def _status_endpoint(views: Views) -> _Handler:
    async def answer(detail: str | None, search: str) -> Response:
        # JSON escapes are used, because a file name may not be valid UTF-8.
        text = json.dumps(await views.status(detail, search), separators=(",", ":"))
        return Response(text, media_type="application/json", headers=_UNCACHED)

    async def status(request: Request) -> Response:
        if len(search := request.query_params.get("search", "")) > LONGEST_SEARCH:
            return PlainTextResponse(f"search takes at most {LONGEST_SEARCH} characters\n", 400)
        return await _answer_or_503(answer(request.query_params.get("detail"), search))

    return status


async def _status_page(request: Request) -> Response:
    return HTMLResponse(
        _files.page(), headers={"Content-Security-Policy": _files.security_policy()}
    )


async def _answer_or_503(response: Awaitable[Response]) -> Response:
    try:
        return await asyncio.wait_for(response, ANSWER_SECONDS)
    except Exception as error:
        log_fault("answer", "cannot answer a request", error)
        return PlainTextResponse(f"tfmetrics cannot answer: {describe(error)}\n", 503)


class EndRoute:
    """/api/end, a long poll that gives an open status page the final status before the port closes.

    It is not added to the user's own app, whose server would wait for the request when it shuts
    down.
    """

    def __init__(self, final_status: Callable[[str], Awaitable[Json | None]]) -> None:
        """`final_status` takes the name of the process that the page shows."""
        self._final_status = final_status
        self._closing = asyncio.Event()
        self._requests: dict[asyncio.Task[Any], str] = {}
        self._bodies: dict[str, bytes] = {}

    async def answer(self, request: Request) -> Response:
        """The final status if the job ends during the request, or else status 204."""
        detail = request.query_params.get("detail", "")
        if task := asyncio.current_task():
            self._requests[task] = detail
            task.add_done_callback(self._requests.pop)
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._closing.wait(), _HOLD_SECONDS)
        body, headers = self._bodies.get(detail), {"Cache-Control": "no-store"}
        if not body:
            return Response(status_code=204, headers=headers)
        # Compressed, it fits the socket's buffer, which is sent even after the process exits.
        if _views.accepts_gzip(request.headers.get("accept-encoding", "")):
            body, headers["Content-Encoding"] = compress(body), "gzip"
        return Response(body, media_type="application/json", headers=headers)

    async def notify(self) -> None:
        """Answers every pending request."""
        try:
            for detail in set(self._requests.values()):
                status = await self._final_status(detail)
                self._bodies[detail] = json.dumps(status).encode() if status else b""
        except Exception as error:
            log_fault("final status", "cannot send the final status to the status page", error)
        self._closing.set()
        if self._requests:
            await asyncio.wait(self._requests, timeout=_SENDING_SECONDS)
