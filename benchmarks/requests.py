"""What it costs to watch a request, beside the cost of prometheus-fastapi-instrumentator.

Each is the extra CPU time of the whole process, for FastAPI on uvicorn. Ours includes adding up the
events, which our thread otherwise does later.
"""

import asyncio
import contextlib
import socket
import statistics
import time
from collections.abc import AsyncIterator
from typing import TypeAlias

import fastapi
import uvicorn
from prometheus_client import CollectorRegistry
from prometheus_fastapi_instrumentator import Instrumentator

import tfmetrics
from benchmarks.measure import report
from tfmetrics._instrumentation import _recorder
from tfmetrics._session import current

ROUNDS, REQUESTS = 60, 100
Connection: TypeAlias = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def in_loop(item: int) -> int:
    return item


def in_thread(item: int) -> int:
    return item


def new_app() -> fastapi.FastAPI:
    app = fastapi.FastAPI()
    app.get("/loop/{item}")(in_loop)
    app.get("/thread/{item}")(in_thread)
    return app


@contextlib.asynccontextmanager
async def connected(app: fastapi.FastAPI) -> AsyncIterator[Connection]:
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=600))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        serving = asyncio.create_task(server.serve([listener]))
        yield await asyncio.open_connection(*listener.getsockname())
        server.should_exit = True
        await serving


async def seconds_for(connection: Connection, path: str) -> float:
    """The CPU time of all threads for one request."""
    (reader, writer), began = connection, time.process_time()
    for _ in range(REQUESTS):
        writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert (await reader.readuntil(b"\r\n\r\n1")).startswith(b"HTTP/1.1 200")
    current().watcher().recorder.catch_up()
    return (time.process_time() - began) / REQUESTS


async def compare(name: str, path: str, plain: Connection, instrumented: Connection) -> None:
    before, rounds = sum(each.count for each in tfmetrics.status().requests), []
    for _ in range(ROUNDS):
        current().stop()
        # Changing a class slows Python's next calls of it, so each figure comes after a warm-up.
        await seconds_for(instrumented, path)
        bare, theirs = await seconds_for(plain, path), await seconds_for(instrumented, path)
        current().watch()
        await seconds_for(plain, path)
        rounds.append((bare, theirs - bare, await seconds_for(plain, path) - bare))
    counted = sum(each.count for each in tfmetrics.status().requests) - before
    assert counted == 2 * ROUNDS * REQUESTS, "the watched requests, and only those, must count"
    bare, theirs, ours = (statistics.median(column) * 1e6 for column in zip(*rounds, strict=True))
    detail = f"{ours:.1f} µs and {theirs:.1f} µs, on a request of {bare:.0f} µs"
    report(f"watching {name}, tfmetrics / the instrumentator", ours / theirs, detail, most=0.5)


async def main() -> None:
    _recorder._YOUNG_SECONDS = 0  # benchmarks/monitor.py has the cost of the first minute
    other = new_app()
    Instrumentator(registry=CollectorRegistry()).instrument(other)
    async with connected(new_app()) as plain, connected(other) as instrumented:
        await compare("an async handler", "/loop/1", plain, instrumented)
        await compare("a handler in a thread", "/thread/1", plain, instrumented)


if __name__ == "__main__":
    asyncio.run(main())
