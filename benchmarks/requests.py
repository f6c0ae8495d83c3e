"""What it costs to watch a request, beside the cost of prometheus-fastapi-instrumentator.

Requests are handed straight to the app, since a server's own time would only add noise. Ours
includes adding up the events, which our thread otherwise does later.
"""

import asyncio
import statistics
import time
from collections.abc import MutableMapping
from typing import Any

import fastapi
from prometheus_client import CollectorRegistry
from prometheus_fastapi_instrumentator import Instrumentator

import tfmetrics
from benchmarks.measure import report
from tfmetrics._session import current

ROUNDS, REQUESTS = 60, 200


async def in_loop(item: int) -> int:
    return item


def in_thread(item: int) -> int:
    return item


def new_app() -> fastapi.FastAPI:
    app = fastapi.FastAPI()
    app.get("/loop/{item}")(in_loop)
    app.get("/thread/{item}")(in_thread)
    return app


async def receive() -> dict[str, Any]:
    return {"type": "http.request", "body": b""}


async def send(message: MutableMapping[str, Any]) -> None:
    assert message.get("status", 200) == 200


async def seconds_for(app: fastapi.FastAPI, path: str) -> float:
    """The CPU time of all threads for one request."""
    scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": []}
    began = time.process_time()
    for _ in range(REQUESTS):
        await app(dict(scope), receive, send)
    current().watcher().recorder.catch_up()
    return (time.process_time() - began) / REQUESTS


async def compare(name: str, path: str) -> None:
    plain, instrumented = new_app(), new_app()
    Instrumentator(registry=CollectorRegistry()).instrument(instrumented)
    before, rounds = sum(each.count for each in tfmetrics.status().requests), []
    for _ in range(ROUNDS):
        current().stop()
        bare, theirs = await seconds_for(plain, path), await seconds_for(instrumented, path)
        current().watch()
        await seconds_for(plain, path)  # the first requests install the rest of the probes
        rounds.append((bare, theirs - bare, await seconds_for(plain, path) - bare))
    counted = sum(each.count for each in tfmetrics.status().requests) - before
    assert counted == 2 * ROUNDS * REQUESTS, "the watched requests, and only those, must count"
    bare, theirs, ours = (statistics.median(column) * 1e6 for column in zip(*rounds, strict=True))
    detail = f"{ours:.1f} µs and {theirs:.1f} µs, on a request of {bare:.0f} µs"
    report(f"watching {name}, tfmetrics / the instrumentator", ours / theirs, detail, most=0.5)


async def main() -> None:
    await compare("an async handler", "/loop/1")
    await compare("a handler in a thread", "/thread/1")


if __name__ == "__main__":
    asyncio.run(main())
