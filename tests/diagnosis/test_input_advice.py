"""Advice must not damage the model, and must be able to help in the job that gets it."""

import pytest

from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks._input_advice import advice
from tfmetrics._types._observations import JobSnapshot, Observation, Pipeline, Stage, Usage

DECODE, RANDOM = Stage("map", "map(decode)"), Stage("map", "map(flip)", is_random=True)
PYTHON = Stage("map", "map(load)", does="python")
CACHE, SHUFFLE = Stage("cache", "cache"), Stage("shuffle", "shuffle")


def advised(remedy, stages, slow, cores=4, used=1, workload="training"):
    job = JobSnapshot(workload=workload)
    observations = [
        Observation(time, job, usage=Usage(cpu_seconds=used * time, cores=cores))
        for time in (0, 30)
    ]
    return advice(Window(observations, []), 30, remedy, Pipeline(stages, "fit", None, 1), slow)


@pytest.mark.parametrize("remedy", ["costly", "gil", "one thread"])
@pytest.mark.parametrize(
    ("stages", "slow"), [((RANDOM,), RANDOM), ((RANDOM, DECODE), DECODE), ((RANDOM,), None)]
)
def test_nothing_is_cached_after_a_random_stage(remedy, stages, slow):
    said = advised(remedy, stages, slow, cores=1)
    assert "Do not cache the result: map(flip) is random" in said
    assert "cache()" not in said


def test_a_shuffle_after_a_random_stage_gets_no_cache():
    assert "cache()" not in advised("shuffle", (RANDOM, SHUFFLE), SHUFFLE)
    assert "put cache() before" in advised("shuffle", (DECODE, SHUFFLE), SHUFFLE)


def test_a_cache_may_come_before_a_random_stage():
    assert "add cache() after it" in advised("costly", (DECODE, RANDOM), DECODE)


def test_python_code_may_be_random():
    assert "If nothing up to here is random" in advised("gil", (PYTHON,), PYTHON)


@pytest.mark.parametrize("stages", [(CACHE, DECODE), (DECODE, CACHE)])
def test_no_second_cache_is_advised(stages):
    assert "add cache()" not in advised("costly", stages, DECODE)


def test_a_single_pass_gains_nothing_from_a_cache():
    assert "cache" not in advised("costly", (DECODE,), DECODE, workload="inference")


@pytest.mark.parametrize(
    ("remedy", "word"),
    [("one thread", "num_parallel_calls"), ("processes", "multiprocessing"), ("plain", "Process")],
)
def test_more_workers_are_advised_only_with_a_spare_core(remedy, word):
    assert word in advised(remedy, (DECODE,), DECODE)
    assert word not in advised(remedy, (DECODE,), DECODE, cores=1, used=0.7)
    assert word not in advised(remedy, (DECODE,), DECODE, cores=4, used=3.9)
