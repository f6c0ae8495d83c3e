"""What a service with a model of 1 ms pays for being watched, in blocks that alternate.

The handler is the model alone, and never waits. A server's own work would only dilute the cost.
"""

import contextlib
import functools
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import tensorflow as tf

import tfmetrics
from benchmarks.measure import report
from benchmarks.training import mean_and_margin, turn_probes, without_outliers
from tfmetrics import _watching
from tfmetrics._training import _recorder

SECONDS, CALLS_IN_BLOCK, WIDTH = 60, 200, 256


class Block(NamedTuple):
    seconds: float
    calls: list[float]


def handler(folder: str) -> Callable[[], object]:
    """With the number of rows that comes closest to 1 ms on this machine."""
    module = tf.Module()
    module.weights = tf.Variable(tf.random.normal([WIDTH, WIDTH]))
    module.score = tf.function(
        lambda rows: tf.reduce_mean(tf.tanh(rows @ module.weights) @ module.weights, axis=1),
        input_signature=[tf.TensorSpec([None, WIDTH])],
    )
    tf.saved_model.save(module, folder)
    model = tf.saved_model.load(folder)

    def answer(rows: Any) -> object:
        return model.score(rows).numpy()

    sized = [functools.partial(answer, tf.ones([round(1.3**n), WIDTH])) for n in range(8, 26)]
    return min(sized, key=lambda each: abs(statistics.median(block(each, True, 30).calls) - 0.001))


def block(handle: Callable[[], object], is_watched: bool, count: int = CALLS_IN_BLOCK) -> Block:
    """An unwatched block locks our threads out, so that their work falls into the others."""
    recorder, calls = _watching.recorder(), []
    turn_probes(is_watched)
    with contextlib.nullcontext() if is_watched else recorder.accounts():
        began = time.perf_counter()
        for _ in range(count):
            called = time.perf_counter()
            handle()
            calls.append(time.perf_counter() - called)
        if is_watched:
            recorder.catch_up()
        return Block(time.perf_counter() - began, calls)


def alternate(handle: Callable[[], object]) -> list[list[Block]]:
    """The unwatched blocks and the watched ones, made in the order off, on, on, off."""
    blocks: list[list[Block]] = [[], []]
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        for is_watched in (False, True, True, False):
            blocks[is_watched].append(block(handle, is_watched))
    return blocks


def p99(blocks: list[Block]) -> float:
    return statistics.quantiles([call for each in blocks for call in each.calls], n=100)[-1]


def main() -> None:
    _recorder._YOUNG_SECONDS = 0  # benchmarks/monitor.py has the cost of the first minute
    tfmetrics.findings()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as requests:
        handle = handler(folder)
        before = sum(each.count for each in tfmetrics.status().calls)
        off, on = requests.submit(alternate, handle).result()
    counted = sum(each.count for each in tfmetrics.status().calls) - before
    assert counted == len(on) * CALLS_IN_BLOCK, "the watched blocks, and only those, must count"

    logs = [math.log(a.seconds / b.seconds) for a, b in zip(off, on, strict=True)]
    mean, margin = mean_and_margin(without_outliers(logs))
    call = statistics.mean(each.seconds for each in off) / CALLS_IN_BLOCK
    name = f"throughput at {call * 1e3:.1f} ms a call, watched / not watched"
    report(name, math.exp(mean), f"± {margin:.4f}, {len(on)} pairs of blocks", least=0.99)
    detail = f"{p99(on) * 1e3:.2f} ms against {p99(off) * 1e3:.2f} ms"
    report("99th percentile, watched / not watched", p99(on) / p99(off), detail, most=1.05)


if __name__ == "__main__":
    main()
