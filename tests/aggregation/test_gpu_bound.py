"""A loader takes 60% of each step in Python, while a GPU may be working on the previous step."""

import pytest

from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._types import _events
from tfmetrics._types._events import Callee, GpuTime, Iteration

MAIN, STEP, LOOP = 1, Callee("", "", "step"), Iteration("train", None, 1)


def input_share(utilization, has_steps=True):
    aggregator = Aggregator(0.0, MAIN)
    aggregator.feed(_events.LoopStarted(LOOP, MAIN, 0.0))
    for now in range(100):
        aggregator.feed(_events.GpusRead(GpuTime(now, now * utilization), MAIN, now))
        if has_steps:
            aggregator.feed(_events.ItemArrived(LOOP, MAIN, now + 0.6))
            aggregator.feed(_events.CallSpan(STEP, MAIN, now + 0.6))
            aggregator.feed(_events.CallSpan(STEP, MAIN, now + 0.6, now + 1))
            aggregator.feed(_events.ItemDone(LOOP, MAIN, now + 1))
    aggregator.advance(100)
    time = aggregator.estimate()
    assert sum(time.values()) == pytest.approx(100)
    return time["input"] / 100


@pytest.mark.parametrize(("utilization", "share"), [(1, 0), (0.8, 0.2), (0.4, 0.6), (0.1, 0.6)])
def test_no_more_is_lost_than_the_gpu_was_idle(utilization, share):
    assert input_share(utilization) == pytest.approx(share, abs=0.001)


def test_a_gpu_that_is_busy_while_no_step_ends_hides_nothing():
    assert input_share(1, has_steps=False) == pytest.approx(1)
