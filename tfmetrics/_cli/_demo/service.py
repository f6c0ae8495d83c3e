"""The demo's service: threads call a SavedModel, which a new version replaces periodically."""

import contextlib
import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

FEATURES, WIDTH, THREADS = 64, 512, 4
SECONDS_PER_VERSION = 120
BAD_SHARE = 0.002  # of requests fail: enough to be visible, but too few for a finding


def serve(folder: Path, should_stop: Callable[[], bool]) -> None:
    model = _release(folder / "ranker" / "1")

    def answer_requests(seed: int) -> None:
        random = np.random.default_rng(seed)
        while not should_stop():
            time.sleep(random.exponential(0.04))
            rows = random.normal(size=(random.integers(1, 65), FEATURES)).astype("float32")
            if random.random() < BAD_SHARE:
                rows[0, 0] = np.nan
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                model.score(tf.constant(rows))

    with ThreadPoolExecutor(THREADS) as pool:
        answering = [pool.submit(answer_requests, seed) for seed in range(THREADS)]
        versions, due = itertools.count(2), time.monotonic() + SECONDS_PER_VERSION
        while not should_stop():
            time.sleep(0.1)
            if time.monotonic() > due:
                model = _release(folder / "ranker" / str(next(versions)))
                due += SECONDS_PER_VERSION
        for each in answering:
            each.result()


def _release(path: Path) -> Any:
    """Exports, loads and warms up a version, so that no request pays for its first call."""
    module = tf.Module()
    module.weights = tf.Variable(tf.random.normal([FEATURES, WIDTH]))

    def score(rows: Any) -> Any:
        hidden = tf.nn.relu(tf.debugging.check_numerics(rows, "rows") @ module.weights)
        return tf.reduce_mean(hidden, axis=1)

    module.score = tf.function(score, input_signature=[tf.TensorSpec([None, FEATURES])])
    tf.saved_model.save(module, str(path))
    model = tf.saved_model.load(str(path))
    model.score(tf.zeros([1, FEATURES]))
    return model
