"""Keras 2, and Keras 3 before 3.16, fetch each batch inside the graph of the step."""

from dataclasses import replace

import pytest
import recordings

from tfmetrics._aggregation import _figures
from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._types import _events
from tfmetrics._types._events import Callee, CallSite, Frame, Iteration, StackSample

THREAD, STEP = 1, Callee("", "", "step")
LOOP = (Frame("job.py", 11, "train", "user", ((10, 13),)),)
GRAPH = "tensorflow/python/eager/polymorphic_function/atomic_function.py"
IN_GRAPH = (Frame(GRAPH, 1, "call_flat", "framework"), *LOOP)


@pytest.mark.parametrize(("steps", "long_seconds"), [([0.1] * 9 + [3], 2), ([3] * 10, 0)])
def test_a_graph_that_takes_as_long_as_many_steps_is_marked(steps, long_seconds):
    aggregator, loop, now = Aggregator(0.0, THREAD), Iteration("train", None, 1), 0.0
    aggregator.feed(_events.LoopStarted(loop, THREAD, now, site=CallSite(LOOP, False)))
    for seconds in steps:
        began, now = now, now + seconds
        aggregator.feed(_events.ItemArrived(loop, THREAD, began))
        aggregator.feed(_events.CallSpan(STEP, THREAD, began))
        for tenth in range(round(seconds * 10)):
            moment = began + (tenth + 0.5) / 10
            aggregator.feed(_events.StackSampled(StackSample(IN_GRAPH, 0.1), THREAD, moment))
        aggregator.feed(_events.CallSpan(STEP, THREAD, began, now))
        aggregator.feed(_events.ItemDone(loop, THREAD, now))
    samples = _figures.job_snapshot(aggregator, steps[0]).classified_samples
    assert sum(weight for each, weight in samples if each.is_long) == pytest.approx(long_seconds)


@pytest.mark.parametrize("is_bursty", [True, False])
def test_a_shuffle_buffer_that_is_refilled_is_named_only_if_the_waits_are_long(is_bursty):
    def as_compute(sample):
        if sample.activity != "input":
            return sample
        is_long = sample.is_long and is_bursty
        return replace(sample, activity="compute", detail="graph", is_long=is_long)

    def with_hidden_fetches(job):
        samples = tuple((as_compute(each), weight) for each, weight in job.classified_samples)
        return replace(job, classified_samples=samples, fetches_in_graph=True)

    recorded = recordings.load("shuffle_of_the_whole_epoch")
    hidden = [replace(each, job=with_hidden_fetches(each.job)) for each in recorded]
    *_, (finding,) = recordings.Replay().play(hidden)
    assert (finding.kind, finding.subject == "shuffle") == ("input_bound", is_bursty)
