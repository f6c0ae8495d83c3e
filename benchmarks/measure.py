"""What the benchmarks share."""

import contextlib
import http.client
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import tfmetrics
from tfmetrics._session import current

MIB = 2**20
# As Prometheus asks.
HEADERS = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}


def report(measure: str, value: float, detail: str, least: float = 0, most: float = 0) -> None:
    goal = f">= {least:g}" if least else f"<= {most:g}" if most else ""
    verdict = "" if not goal else "ok" if (value >= least if least else value <= most) else "MISSED"
    print(f"{measure:<70}{value:>8.3f} {goal:<8}{verdict:<7}{detail}", flush=True)


def interleaved(
    rounds: int,
    *tasks: Callable[[], object],
    rest: float = 0.05,
    before: Callable[[], object] = lambda: None,
) -> list[float]:
    """Each task's median time. The rest lets the pause between collections pass."""
    times: list[list[float]] = [[] for _ in tasks]
    for _ in range(rounds):
        for task, taken in zip(tasks, times, strict=True):
            before()
            time.sleep(rest)
            started = time.perf_counter()
            task()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken) for taken in times]


def fetch(port: int | None, headers: dict[str, str] = HEADERS, route: str = "/metrics") -> bytes:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", route, headers=headers)
        response = connection.getresponse()
        assert response.status == 200, response.status
        return response.read()


def bare_fetch(port: int | None) -> None:
    """Parses nothing, so that the time is the server's and not that of Python's client."""
    headers = {**HEADERS, "Host": "localhost", "Connection": "close"}
    lines = ["GET /metrics HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    with socket.socket() as connection:
        connection.connect(("127.0.0.1", port))
        connection.sendall("\r\n".join(lines).encode())
        assert connection.recv(MIB).partition(b" ")[2].startswith(b"200")
        while connection.recv(MIB):
            pass


def resident(pid: int | str = "self", field: str = "VmRSS") -> float:
    """In MiB. VmHWM is the peak."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def start_watching() -> Callable[[], float]:
    """As `run` does. Returns a clock for the CPU time of the threads that this has started."""
    before = set(os.listdir("/proc/self/task"))
    current().watch()
    ours = set(os.listdir("/proc/self/task")) - before
    return lambda: sum(map(_cpu_seconds, ours))


def _cpu_seconds(task: str) -> float:
    return int(Path(f"/proc/self/task/{task}/schedstat").read_text().split()[0]) / 1e9


def cell_labels(count: int) -> list[tuple[str, str]]:
    return [(f"model-{number % 100}", f"shard-{number // 100:06}") for number in range(count)]


def fill_registry(count: int) -> None:
    """Grow one counter with two labels to this many cells."""
    counter = tfmetrics.Counter("/bench/rows", "Rows.", "model", "shard")
    for number, labels in enumerate(cell_labels(count)):
        counter.get_cell(*labels).increase_by(number)


def bare_collection() -> None:
    """TensorFlow's CollectMetrics, and freeing its result."""
    from tfmetrics.reader import _core

    _core.free(_core.collect())


@contextlib.contextmanager
def scrapers(port: int | None, count: int, pause: float) -> Iterator[list[int]]:
    """Scrapes from another process. The list gets the number of responses, all of them whole."""
    command = [sys.executable, "-m", "benchmarks.scrapers", str(port), str(count), str(pause)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        responses: list[int] = []
        yield responses
        output = process.communicate()[0]
        assert process.returncode == 0, "a response was not whole"
        responses.append(int(output))
