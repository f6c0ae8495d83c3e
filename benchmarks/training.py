"""What a call and a Keras job's step rate pay for being watched, and for scraping.

Whole runs on a shared machine differ by more than these costs. So each is also measured within
one run, in short blocks of steps that alternate.
"""

import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import keras
import prometheus_client
import tensorflow as tf

import tfmetrics
from benchmarks import measure
from benchmarks.job import Job
from benchmarks.measure import report
from tfmetrics._instrumentation import _recorder
from tfmetrics._session import current

STEPS = 6000
SCRAPE_ON_DEMAND = """
import sys
from benchmarks.measure import fetch
for _ in sys.stdin:
    fetch(int(sys.argv[1]))
"""


def mean_and_margin(values: list[float]) -> tuple[float, float]:
    return statistics.mean(values), 2 * statistics.stdev(values) / len(values) ** 0.5


def whole_runs(name: str, pairs: int, *runs: Callable[[], float], least: float = 0) -> None:
    """The first run's rate over the second's. Their order alternates, so that drift cancels."""
    logs = []
    for pair in range(pairs):
        rates = {run: run() for run in (runs if pair % 2 else runs[::-1])}
        logs.append(math.log(rates[runs[0]] / rates[runs[1]]))
    mean, margin = mean_and_margin(logs)
    detail = f"{math.exp(mean - margin):.3f} to {math.exp(mean + margin):.3f}, {pairs} pairs"
    report(name, math.exp(mean), detail, least=least)


class Blocks(keras.callbacks.Callback):  # type: ignore[misc]  # Keras has no types
    """Times blocks of steps in the order off, on, on, off."""

    def __init__(self, steps: int, turn: Callable[[bool], object]) -> None:
        super().__init__()
        self._steps, self._turn, self._on, self._started = steps, turn, False, 0.0
        self.seconds: list[list[float]] = [[], []]

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if batch % self._steps == 0:
            if batch:
                self.seconds[self._on].append(time.perf_counter() - self._started)
            self._on = batch // self._steps % 4 in (1, 2)
            self._turn(self._on)
            self._started = time.perf_counter()


def without_outliers(values: list[float]) -> list[float]:
    """A neighbour on the machine delays a few blocks by more than all of them cost."""
    return sorted(values)[len(values) // 20 : -len(values) // 20]


def lost_per_block(
    job: Job, steps: int, blocks: Blocks, *callbacks: Any
) -> tuple[float, float, float]:
    """Seconds lost in a block that is on, their margin, and the seconds of a block that is off."""
    job.step_rate(steps + 1, *callbacks, blocks)
    off, on = blocks.seconds
    lost = without_outliers([b - a for a, b in zip(off, on, strict=True)])
    return *mean_and_margin(lost), statistics.mean(off)


def turn_probes(on: bool) -> None:
    current().probes.record(on, with_keras_values=True)


def watched_call() -> None:
    """Whatever our own thread has to do for a call counts too."""
    function, x = tf.function(tf.identity), tf.ones([1, 1])
    labels, registry = ("model", "version", "function"), prometheus_client.CollectorRegistry()
    calls = prometheus_client.Counter("calls", "", (*labels, "status"), registry=registry)
    seconds = prometheus_client.Histogram("seconds", "", labels, registry=registry)

    def by_hand() -> None:
        with seconds.labels("ranker", "3", "score").time():
            function(x)
        calls.labels("ranker", "3", "score", "ok").inc()

    def block(call: Callable[[], object], is_watched: bool) -> float:
        turn_probes(is_watched)
        with (recorder := current().watcher().recorder).aggregator():  # keeps the sampler out
            began = time.perf_counter()
            for _ in range(10):
                call()
            recorder.catch_up()
            return (time.perf_counter() - began) / 10

    ways = [(lambda: function(x), False), (lambda: function(x), True), (by_hand, False)]
    rounds = [[block(*way) for way in ways] for _ in range(1000)]
    ours, theirs = (statistics.median(each[way] - each[0] for each in rounds) for way in (1, 2))
    detail = f"{ours * 1e6:.1f} µs against {theirs * 1e6:.1f} µs"
    report(
        "cost of a call, watched / by hand with prometheus_client", ours / theirs, detail, most=1
    )
    turn_probes(True)


class ByHand(keras.callbacks.Callback):  # type: ignore[misc]  # Keras has no types
    """What a user would write instead: steps, their duration and the loss, in prometheus_client."""

    def __init__(self) -> None:
        super().__init__()
        registry = prometheus_client.CollectorRegistry()
        self._steps = prometheus_client.Counter("steps", "", ["phase"], registry=registry)
        self._seconds = prometheus_client.Histogram("seconds", "", ["phase"], registry=registry)
        self._values = prometheus_client.Gauge("value", "", ["phase", "name"], registry=registry)
        self._is_on, self._started = False, 0.0

    def turn(self, on: bool) -> None:
        self._is_on = on

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._is_on:
            self._started = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._is_on:
            self._seconds.labels("train").observe(time.perf_counter() - self._started)
            self._steps.labels("train").inc()
            self._values.labels("train", "loss").set(logs["loss"])


def watched(job: Job, our_threads: Callable[[], float]) -> None:
    began, used = time.monotonic(), our_threads()
    job.step_rate(round(10 * job.step_rate(200)))
    # Our threads run in all blocks, so their whole CPU time is counted as lost on top.
    threads = (our_threads() - used) / (time.monotonic() - began)
    lost, margin, step = lost_per_block(job, STEPS, Blocks(1, turn_probes))
    turn_probes(False)
    peer = ByHand()
    peer_lost, peer_margin, _ = lost_per_block(job, STEPS, Blocks(1, peer.turn), peer)
    turn_probes(True)
    ours = lost + threads * step
    detail = f"{ours * 1e6:.0f} ± {margin * 1e6:.0f} µs against "
    detail += f"{peer_lost * 1e6:.0f} ± {peer_margin * 1e6:.0f} µs"
    name = f"cost of a step of {step * 1e3:.1f} ms, watched / by hand with prometheus_client"
    report(name, ours / peer_lost, detail, most=1)
    name = f"step rate at {step * 1e3:.1f} ms a step, watched / not watched"
    detail = f"± {margin / step:.4f}; a step loses {lost * 1e6:.0f} µs; threads take {threads:.4f}"
    report(name, step / (step + lost) - threads, detail, least=0.99)


def scraped(job: Job) -> None:
    with tfmetrics.start(0) as server:
        command = [sys.executable, "-c", SCRAPE_ON_DEMAND, str(server.port)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as scraper:
            assert scraper.stdin
            ask = scraper.stdin.write
            blocks = Blocks(10, lambda on: on and ask(b"\n"))
            lost, margin, _ = lost_per_block(job, STEPS, blocks)
    detail = f"± {margin:.3f}; a scrape costs the job {lost * 1e3:.1f} ms"
    report("step rate, scraped each second / not scraped", 1 - lost, detail, least=0.99)


def main() -> None:
    job, tiny, our_threads = Job(), Job(width=1), measure.start_watching()
    _recorder._YOUNG_SECONDS = 0  # benchmarks/monitor.py has the cost of the first minute
    watched_call()
    watched(tiny, our_threads)
    watched(job, our_threads)
    scraped(job)
    steps = 2 * round(job.step_rate(200))

    def besieged() -> float:
        with tfmetrics.start(0) as server, measure.scrapers(server.port, 16, 0):
            return job.step_rate(steps)

    name = "step rate, 16 scrapers that never pause / no exporter"
    whole_runs(name, 6, besieged, lambda: job.step_rate(steps), least=0.5)


if __name__ == "__main__":
    main()
