"""Basic authentication against bcrypt hashes, at a bounded cost to the host."""

import asyncio
import base64
import hmac
import os
from collections.abc import Mapping

import bcrypt
from starlette.responses import PlainTextResponse, Response

from tfmetrics._host import _clock
from tfmetrics._host._threads import Threads
from tfmetrics.exporter.http._batching import settle

MAX_WAITING = 32
_LONGEST_PASSWORD = 72  # bcrypt reads no further, and its newer releases raise


class BasicAuth:
    """Runs on one event loop."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._key = os.urandom(32)
        self._accepted: dict[bytes, bytes] = {}  # hash: keyed digest of the right password
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def refusal(self, header: bytes, users: Mapping[bytes, bytes]) -> Response | None:
        """The answer to a request with this Authorization header; None lets it in."""
        refusal = PlainTextResponse(
            "a user name and password are needed\n",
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
        password = password[:_LONGEST_PASSWORD]
        if self._is_known(users.get(user), password):
            return None
        if self._waiting >= MAX_WAITING:
            return PlainTextResponse("too many passwords wait to be checked\n", 429)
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
        # An unknown user takes as long as a known one: the one whose hash costs least.
        hashed = users.get(user) or min(users.values(), key=lambda each: each.split(b"$")[2])
        started = _clock.monotonic()
        matches: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._threads.run(
            "bcrypt", lambda: settle([matches], lambda: bcrypt.checkpw(password, hashed))
        )
        if await matches and user in users:
            self._accepted[hashed] = self._digest(password)
            return True
        await asyncio.sleep(_clock.monotonic() - started)  # guessing gets half a core at most
        return False
