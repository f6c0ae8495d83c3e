"""20,000 scrapes of a training job. Fails unless memory, descriptors and threads stay flat."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras

import tfmetrics
from benchmarks import measure
from benchmarks.job import Job
from tfmetrics.keras import MetricsCallback

ROUNDS, SCRAPES_PER_ROUND, SCRAPERS = 10, 2000, 4
WARM_UP_ROUNDS = 5  # the monitor fills its window of five minutes
MOST_MIB = 5


def main() -> bool:
    job, done = Job(), threading.Event()
    stop: Any = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: setattr(stop.model, "stop_training", done.is_set())
    )
    training = threading.Thread(target=job.step_rate, args=(10**8, MetricsCallback(), stop))
    training.start()
    held = []
    try:
        with tfmetrics.start(0) as server, ThreadPoolExecutor(SCRAPERS) as pool:
            for number in range(1, ROUNDS + 1):
                sizes = pool.map(
                    lambda _: len(measure.fetch(server.port)), range(SCRAPES_PER_ROUND)
                )
                assert min(sizes) > 1000 and training.is_alive()
                done.wait(0.5)  # until the last connections have closed
                counts = [len(os.listdir(f"/proc/self/{each}")) for each in ("fd", "task")]
                held.append((measure.resident(), counts))
                print(
                    f"{number * SCRAPES_PER_ROUND:>6} scrapes: {held[-1][0]:.1f} MiB, "
                    f"{counts[0]} descriptors, {counts[1]} threads",
                    flush=True,
                )
    finally:
        done.set()
        training.join()
    (first_memory, first_counts), (memory, counts) = held[WARM_UP_ROUNDS - 1], held[-1]
    return memory - first_memory < MOST_MIB and counts == first_counts


sys.exit(0 if main() else "not flat")
