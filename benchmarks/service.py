"""What a service with a model of 1 ms pays for being watched: FastAPI on uvicorn, never idle.

The probes are off and on for every other pair of requests, so that drift cancels. Our own threads
work at any time, so their CPU time is taken apart from that, and all of it counts as lost.
"""

import contextlib
import math
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import fastapi
import numpy as np
import tensorflow as tf
import uvicorn

import tfmetrics
from benchmarks import measure
from benchmarks.measure import report
from benchmarks.training import mean_and_margin, turn_probes, without_outliers
from tfmetrics._instrumentation import _call_sites, _recorder
from tfmetrics._session import current
from tfmetrics._types._events import CallSite

SECONDS, WIDTH = 60, 256
REQUESTS_IN_BLOCK = 1000  # for one 99th percentile
ORDER = (False, True, True, False)
# With a second connection, a request is always waiting.
CLIENT = """
import socket, sys
connections = [socket.create_connection(("127.0.0.1", int(sys.argv[1]))) for _ in range(2)]
request = b"GET / HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n"
for each in connections:
    each.sendall(request)
while True:
    for each in connections:
        while not each.recv(4096).endswith(b"]"):
            pass
        each.sendall(request)
"""


def model(folder: str) -> Callable[[Any], Any]:
    module = tf.Module()
    module.weights = tf.Variable(tf.random.normal([WIDTH, WIDTH]))
    module.score = tf.function(
        lambda rows: tf.reduce_mean(tf.tanh(rows @ module.weights) @ module.weights, axis=1),
        input_signature=[tf.TensorSpec([None, WIDTH])],
    )
    tf.saved_model.save(module, folder)
    loaded = tf.saved_model.load(folder)
    return lambda rows: loaded.score(tf.constant(rows)).numpy()


class Service:
    def __init__(self, answer: Callable[[Any], Any]) -> None:
        self._answer, self._rows = answer, np.ones([100, WIDTH], "float32")
        self._turn: Callable[[int], object] = lambda _: None
        self._began: list[float] = []
        self._calls: list[float] = []
        self._wanted, self._done = 0, threading.Event()
        self.app = fastapi.FastAPI()
        self.app.get("/")(self._handle)

    async def _handle(self) -> list[float]:
        if is_wanted := len(self._calls) < self._wanted:
            self._turn(len(self._calls))
        began = time.perf_counter()
        scores = self._answer(self._rows)
        if is_wanted:
            self._calls.append(time.perf_counter() - began)
            self._began.append(began)
            if len(self._calls) == self._wanted:
                self._turn(self._wanted)
                self._done.set()
        return [float(scores[0])]

    def come_to_a_millisecond(self) -> None:
        for _ in range(10):
            seconds = statistics.median(self.timed(1000, lambda _: None)[1])
            rows = round(len(self._rows) * (0.001 / seconds) ** 0.7)  # by steps, past the noise
            self._rows = np.ones([rows, WIDTH], "float32")

    def timed(self, count: int, turn: Callable[[int], object]) -> tuple[list[float], list[float]]:
        """When each of the next calls began, and its seconds. `turn` comes before and after."""
        self._done.clear()
        self._began, self._calls, self._turn, self._wanted = [], [], turn, count
        assert self._done.wait(10 * SECONDS), "the requests have stopped"
        return self._began, self._calls


@contextlib.contextmanager
def under_load(service: Service) -> Iterator[None]:
    server = uvicorn.Server(uvicorn.Config(service.app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (serving := threading.Thread(target=server.run, args=([listener],))).start()
        client = subprocess.Popen([sys.executable, "-c", CLIENT, str(listener.getsockname()[1])])
        try:
            yield
        finally:
            client.kill()
            client.wait()
            server.should_exit = True
            serving.join()


def time_looks() -> Callable[[], float]:
    """A probe looks at its stack in few calls, which would be dropped with the outliers."""
    look, used = _call_sites.capture_call_site, [0.0]

    def timed_look() -> CallSite:
        began = time.perf_counter()
        site = look()
        used[0] += time.perf_counter() - began
        return site

    _call_sites.capture_call_site = timed_look
    return lambda: used[0]


def throughput(service: Service, clocks: list[Callable[[], float]]) -> None:
    count, used = SECONDS * 500, sum(clock() for clock in clocks)
    service.timed(count, lambda number: turn_probes(number < count))
    threads = (sum(clock() for clock in clocks) - used) / count
    counted = sum(each.count for each in tfmetrics.status().calls)
    began, calls = service.timed(2 * count, lambda number: turn_probes(ORDER[number % 4]))
    counted = sum(each.count for each in tfmetrics.status().calls) - counted
    assert counted == count, "the watched calls, and only those, must count"
    fours = zip(*[iter(calls)] * 4, strict=True)
    probes, margin = mean_and_margin(
        without_outliers([(b + c - a - d) / 2 for a, b, c, d in fours])
    )
    # Medians, since a neighbour's delays would make the cost look smaller.
    request = statistics.median(b - a for a, b in zip(began, began[4:], strict=False)) / 4
    call, lost = statistics.median(calls), probes + threads
    detail = f"probes {probes * 1e6:.1f} ± {margin * 1e6:.1f} µs, the rest {threads * 1e6:.1f} µs"
    name = f"throughput at {request * 1e3:.2f} ms a request, watched / not watched"
    report(name, 1 - lost / request, detail, least=0.99)
    report(f"the same of the model alone, at {call * 1e3:.2f} ms a call", 1 - lost / call, "")


def slowest(service: Service) -> None:
    """An unwatched block locks our threads out, so that their work falls into the others."""
    locked = contextlib.ExitStack()

    def turn(number: int) -> None:
        if number % REQUESTS_IN_BLOCK == 0:
            locked.close()
            turn_probes(is_watched := ORDER[number // REQUESTS_IN_BLOCK % 4])
            if not is_watched:
                locked.enter_context(current().watcher().recorder.aggregator())

    _, calls = service.timed(SECONDS * REQUESTS_IN_BLOCK, turn)
    service.timed(1, lambda _: locked.close())
    p99s = [
        statistics.quantiles(calls[first : first + REQUESTS_IN_BLOCK], n=100)[-1]
        for first in range(0, len(calls), REQUESTS_IN_BLOCK)
    ]
    fours = zip(*[iter(p99s)] * 4, strict=True)
    mean, margin = mean_and_margin([math.log(b * c / (a * d)) / 2 for a, b, c, d in fours])
    detail = f"± {margin:.3f}; about {statistics.median(p99s) * 1e3:.1f} ms"
    report("99th percentile of a call, watched / not watched", math.exp(mean), detail, most=1.05)


def main() -> None:
    _recorder._YOUNG_SECONDS = 0  # benchmarks/monitor.py has the cost of the first minute
    clocks = [time_looks(), measure.start_watching()]
    with tempfile.TemporaryDirectory() as folder, under_load(service := Service(model(folder))):
        service.come_to_a_millisecond()
        throughput(service, clocks)
        slowest(service)


if __name__ == "__main__":
    main()
