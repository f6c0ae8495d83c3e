"""The middleware that applies size limits, the rate limit, passwords and extra headers."""

import asyncio
import base64
import hmac
import math
import os
from collections.abc import Mapping

import bcrypt
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tfmetrics._runtime import _clock
from tfmetrics._runtime._faults import log_fault
from tfmetrics._runtime._threads import Threads
from tfmetrics.exporter.http._batching import settle
from tfmetrics.exporter.http._web_config import LiveConfig, RateLimit, WebConfig

MAX_HEADER_BYTES = 16 * 1024

MAX_WAITING = 32
_MAX_PASSWORD_BYTES = 72  # bcrypt reads no further, and its newer releases raise


class Guard:
    """ASGI middleware that enforces the web configuration on every route."""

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
                # A route's own header wins, because the status page needs its own policy.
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
            message = f"the request's headers are over {MAX_HEADER_BYTES} bytes\n"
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


class BasicAuth:
    """Checks passwords against bcrypt hashes, at a bounded cost. Runs on one event loop."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._key = os.urandom(32)
        self._accepted: dict[bytes, bytes] = {}  # hash: keyed digest of the right password
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def refusal(self, header: bytes, users: Mapping[bytes, bytes]) -> Response | None:
        """The error response for this Authorization header, or None if it is accepted."""
        refusal = PlainTextResponse(
            "a user name and password are required\n",
            401,
            {"WWW-Authenticate": 'Basic realm="tfmetrics", charset="UTF-8"'},
        )
        scheme, _, encoded = header.partition(b" ")
        try:
            user, colon, password = base64.b64decode(encoded).partition(b":")
        except ValueError:
            return refusal
        if scheme.lower() != b"basic" or not colon:
            return refusal
        password = password[:_MAX_PASSWORD_BYTES]
        if self._is_known(users.get(user), password):
            return None
        if self._waiting >= MAX_WAITING:
            return PlainTextResponse("too many password checks are pending\n", 429)
        self._waiting += 1
        try:
            async with self._turn:
                right = self._is_known(users.get(user), password)
                right = right or await self._check(users, user, password)
        finally:
            self._waiting -= 1
        return None if right else refusal

    def _digest(self, password: bytes) -> bytes:
        return hmac.digest(self._key, password, "sha256")

    def _is_known(self, hashed: bytes | None, password: bytes) -> bool:
        return hmac.compare_digest(self._accepted.get(hashed or b"", b""), self._digest(password))

    async def _check(self, users: Mapping[bytes, bytes], user: bytes, password: bytes) -> bool:
        # An unknown user is checked against the cheapest hash, so that timing reveals no names.
        hashed = users.get(user) or min(users.values(), key=lambda each: each.split(b"$")[2])
        started = _clock.monotonic()
        matches: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._threads.run(
            "bcrypt", lambda: settle([matches], lambda: bcrypt.checkpw(password, hashed))
        )
        if await matches and user in users:
            self._accepted[hashed] = self._digest(password)
            return True
        await asyncio.sleep(_clock.monotonic() - started)  # limits guessing to half a core
        return False
