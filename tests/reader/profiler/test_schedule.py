"""When the `profile` option takes a profile. The profiler is real; the test drives the ticks."""

import math
from time import monotonic

import pytest
import tensorflow as tf

from tfmetrics._types._observations import ACTIVITIES, JobSnapshot, Observation
from tfmetrics.reader.profiler import _run
from tfmetrics.reader.profiler._profiler import Profiler


@pytest.fixture
def tick(monkeypatch, session):
    """Runs a tick with this step count, and returns whether it took a profile."""
    monkeypatch.setattr(_run, "LONGEST_SECONDS", 0.05)
    observe = session.watch().recorder.observe
    profiler = Profiler(lambda: observe(math.inf), lambda: "", session.threads)
    profiler.is_wanted = True

    def tick(time, steps, is_slowing=False):
        before = profiler._taking
        profiler.follow(Observation(time, JobSnapshot(steps={"train": steps})), is_slowing)
        while profiler._taking and not profiler._taking.done.wait(0.001):
            tf.ones([20, 20]) @ tf.ones([20, 20])
        return profiler._taking is not before

    tick.profiler = profiler
    return tick


def until_one_is_kept(tick, time, is_slowing=False):
    """Retries, because on a busy machine such a short profile may record no op."""
    before = tick.profiler.latest()
    while tick.profiler.latest() is before:
        time *= 4
        assert tick(time, steps=time, is_slowing=is_slowing)
    return time


def test_once_when_the_job_has_settled_and_once_more_when_it_slows(tick):
    assert not any([tick(2, steps=0), tick(4, steps=1), tick(6, steps=1), tick(8, steps=2)])
    assert "No profile has been taken yet" in tick.profiler.blind_spot()
    time = until_one_is_kept(tick, 10)
    assert not tick(time * 2, steps=time * 2)
    time = until_one_is_kept(tick, time * 2, is_slowing=True)
    assert not tick(time * 2, steps=time * 2, is_slowing=True)


def test_attempts_that_give_nothing_become_rare(tick, tmp_path):
    with tf.profiler.experimental.Profile(str(tmp_path)):
        attempts = [time for time in range(2, 600, 2) if tick(time, steps=time)]
    assert attempts == [4, 8, 16, 32, 64, 128, 256, 512]
    assert "was interrupted" in tick.profiler.blind_spot()


def test_a_restart_of_the_pipeline_in_a_profile_is_no_part_of_the_steps(session):
    def observe():
        restarting = monotonic() - start
        time = dict.fromkeys(ACTIVITIES, 0.0) | {"input": restarting}
        return JobSnapshot(time=time, input_setup=restarting)

    start, matrix = monotonic(), tf.ones([400, 400])
    run = _run.ProfileRun(observe, seconds=0.5)
    run.begin("", session.threads)
    while not run.done.wait(0.02):
        matrix @ matrix
    assert run.profiled.op_share == 1
