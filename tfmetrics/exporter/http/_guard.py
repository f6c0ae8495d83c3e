"""What stands before every route: limits, passwords, and the headers that web_config adds."""

import math

from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tfmetrics._host import _clock
from tfmetrics._host._faults import log_fault
from tfmetrics._host._threads import Threads
from tfmetrics.exporter.http._passwords import BasicAuth
from tfmetrics.exporter.http._web_config import LiveConfig, RateLimit, WebConfig

MAX_HEADER_BYTES = 16 * 1024


class Guard:
    def __init__(self, app: ASGIApp, access: LiveConfig, threads: Threads) -> None:
        self._app = app
        self._access = access
        self._passwords = BasicAuth(threads)
        self._tokens = math.inf
        self._counted_at = _clock.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        config = self._access.config

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # A route's own header stands: the status page runs only under its own policy.
                own = dict(message["headers"])
                added = [each for each in config.headers.items() if each[0] not in own]
                message["headers"] = [*message["headers"], *added]
            await send(message)

        try:
            answer = await self._refusal(scope, config) or self._app
            await answer(scope, receive, send_with_headers if config.headers else send)
        except Exception as error:  # uvicorn answers with 500, but its log is off
            log_fault("connection", "cannot answer a request", error)

    async def _refusal(self, scope: Scope, config: WebConfig) -> Response | None:
        # h11's own limit applies only to a head that arrives in several pieces.
        size = len(scope["raw_path"]) + len(scope["query_string"])
        size += sum(len(name) + len(value) for name, value in scope["headers"])
        if size > MAX_HEADER_BYTES:
            message = f"the request's head is over {MAX_HEADER_BYTES} bytes\n"
            return PlainTextResponse(message, 431, {"Connection": "close"})
        if config.rate_limit and not self._take_token(config.rate_limit):
            return PlainTextResponse("too many requests for the rate_limit of web_config\n", 429)
        if not config.users:
            return None
        login = dict(scope["headers"]).get(b"authorization", b"")
        return await self._passwords.refusal(login, config.users)

    def _take_token(self, limit: RateLimit) -> bool:
        before, self._counted_at = self._counted_at, _clock.monotonic()
        self._tokens = min(limit.burst, self._tokens + (self._counted_at - before) / limit.seconds)
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True
