"""Whenever the counters are read, a graph's waits for input go to no later call."""

import itertools

import pytest

from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._types import _events, _paths
from tfmetrics._types._events import Callee, CallSite, Frame, Graph, Iteration
from tfmetrics._types._observations import RegistryReading

THREAD, STEP = 1, Callee("", "", "step")
CALLS, WAIT, WORK = 10, 0.4, 0.1  # each of the first calls waits for its batch, and then computes
FED_FROM = CALLS * (WAIT + WORK)


def calls(start, count, seconds, graph, site):
    for began in (start + number * seconds for number in range(count)):
        yield _events.CallSpan(STEP, THREAD, began, site=site)
        yield _events.GraphRun(graph, THREAD, began)
        yield _events.CallSpan(STEP, THREAD, began, began + seconds - 1e-6)


def reading(moment):
    arrived = sum(number * (WAIT + WORK) + WAIT <= moment for number in range(CALLS))
    counters = {_paths.INPUT_WAITS: arrived, _paths.INPUT_BUSY: arrived * WAIT * 1e6}
    return _events.RegistryRead(RegistryReading(counters), THREAD, moment)


def starved_then_fed(period, offset, has_loops, is_async, until):
    site = CallSite((), is_async)
    first, second = Iteration("train", None, 1), Iteration("train", None, 2)

    def loop(iteration, at):
        if has_loops:
            line = 10 * iteration.serial
            frame = Frame("train.py", line, "main", "user", ((line, line + 1),), True)
            yield _events.LoopStarted(iteration, THREAD, at, site=CallSite((frame,), is_async))
            yield _events.ItemArrived(iteration, THREAD, at)

    events = [
        reading(0),
        *loop(first, 0),
        *calls(0, CALLS, WAIT + WORK, Graph(fetches=True), site),
        _events.LoopEnded(first, THREAD, FED_FROM),
        *loop(second, FED_FROM),
        *calls(FED_FROM, 200, 0.1, Graph(), site),
        *(reading((offset + number) * period) for number in range(100)),
    ]
    events.sort(key=lambda event: event.moment)
    aggregator = Aggregator(0, THREAD)
    for event in itertools.takewhile(lambda event: event.moment <= until, events):
        aggregator.feed(event)
    return aggregator


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("has_loops", [False, True])
@pytest.mark.parametrize("period", [0.25, 2])
def test_calls_that_fetch_nothing_get_no_input(period, has_loops, is_async):
    for offset in range(1, 50):
        aggregator = starved_then_fed(period, offset / 50, has_loops, is_async, until=25)
        assert aggregator.estimate()["input"] == pytest.approx(CALLS * WAIT, abs=WAIT), offset
        assert not aggregator.counters.fetches_in_graph


def test_the_last_waits_of_a_loop_stay_input_until_the_counters_are_read():
    aggregator = starved_then_fed(2, 0.55, has_loops=True, is_async=False, until=FED_FROM + 0.05)
    assert aggregator.estimate()["input"] == pytest.approx(CALLS * WAIT, abs=WAIT)
