"""/api/end, through which an open page learns how its job has ended before the port closes.

An app of the user's has no such route, since its server would wait for the request at its end.
"""

import asyncio
import contextlib
import json
from typing import Any

from fastapi import Request, Response

from tfmetrics._host._faults import log_fault
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.http import _negotiation
from tfmetrics.exporter.http._views import compress
from tfmetrics.exporter.status import _answer

# A browser has six connections for all its tabs, so a refresh may have to wait this long for one.
_HOLD_SECONDS = 4
_SENDING_SECONDS = 0.1  # only a page that has stopped reading takes so long


class EndRoute:
    """Runs on one event loop."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._closing = asyncio.Event()
        self._requests: set[asyncio.Task[Any]] = set()
        self._last_status = b""

    async def answer(self, request: Request) -> Response:
        """The last status if the job ends meanwhile, and otherwise nothing."""
        if task := asyncio.current_task():
            self._requests.add(task)
            task.add_done_callback(self._requests.discard)
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._closing.wait(), _HOLD_SECONDS)
        body, headers = self._last_status, {"Cache-Control": "no-store"}
        if not body:
            return Response(status_code=204, headers=headers)
        # So that it fits the socket's buffer, from which it is sent even after the job has gone.
        if _negotiation.accepts_gzip(request.headers.get("accept-encoding", "")):
            body, headers["Content-Encoding"] = compress(body), "gzip"
        return Response(body, media_type="application/json", headers=headers)

    async def tell(self) -> None:
        """Answers every request that waits."""
        if not self._requests:
            return
        try:
            if self._process.end.ending:
                status = _answer.alone(_answer.of_process(self._process, None))
                self._last_status = json.dumps(status).encode()
        except Exception as error:
            log_fault("last status", "cannot tell the status page of the end", error)
        self._closing.set()
        await asyncio.wait(self._requests, timeout=_SENDING_SECONDS)
