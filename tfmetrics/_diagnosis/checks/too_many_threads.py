"""TensorFlow's thread pools are sized for far more cores than the job may use."""

import math
from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._history import Demand, demand
from tfmetrics._diagnosis._recurrence import recurs
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import cores, counted, duration

THREADS_PER_CORE = 4  # a slightly oversized pool costs almost nothing
WAIT_PER_WORK = 1  # the threads wait for longer than they run
MIN_CORES = 0.1  # in use; a job that does less has nothing to gain
SECONDS = 21
_MAX_INTER_OP = 2  # few graphs have more branches worth running side by side
ADVICE = (
    "Before TensorFlow's first op, call tf.config.threading.set_intra_op_parallelism_threads({0}) "
    "and set_inter_op_parallelism_threads({1}). If the program calls neither, "
    "TF_NUM_INTRAOP_THREADS={0} and TF_NUM_INTEROP_THREADS={1} do the same."
)
ADVICE_FOR_INPUT = " In a dataset's options, set threading.private_threadpool_size to {0}."


def _run(window: Window) -> Iterator[Finding]:
    now = window.now
    pools, started, fitting = now.pools, now.job.started, math.ceil(now.usage.cores)
    if not pools or not fitting or max(pools) < THREADS_PER_CORE * fitting:
        return
    if started is None or now.time - max(started, window.observations[0].time) < SECONDS:
        return
    if not recurs(
        window.observations, SECONDS, lambda a, b: _is_crowded(window, demand(a, b)), parts=3
    ):
        return
    whole = demand(window.last(SECONDS)[0], now)
    advice = ADVICE + (ADVICE_FOR_INPUT if now.pipelines else "")
    yield Finding(
        CHECK.kind,
        "warning",
        "thread pools",
        f"TensorFlow has {counted(pools.intra_op, 'intra-op thread')} and "
        f"{counted(pools.inter_op, 'inter-op thread')}, but the job may use only "
        f"{cores(now.usage.cores)}. In the last {duration(SECONDS)}, its threads waited "
        f"{_own_wait(whole) / whole.used:.1f} times as long as they ran.",
        advice.format(fitting, min(fitting, _MAX_INTER_OP)),
        evidence={**pools._asdict(), "cores": now.usage.cores},
    )


def _is_crowded(window: Window, wanted: Demand) -> bool:
    return window.exceeds(wanted.used, MIN_CORES) and window.exceeds(
        _own_wait(wanted), WAIT_PER_WORK * wanted.used
    )


def _own_wait(wanted: Demand) -> float:
    """The wait that the job causes itself. That includes its quota, which many threads exhaust."""
    return wanted.waiting - wanted.held_by_neighbours


CHECK = Check(
    "too_many_threads",
    "Too many threads",
    "TensorFlowTooManyThreads",
    "TensorFlow's thread pools are sized for far more cores than the job may use.",
    _run,
)
