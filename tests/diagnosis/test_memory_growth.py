"""Shapes and kinds of growth that are too long or too rare for a recorded job."""

import random
from collections import Counter

import pytest
import recordings

from tfmetrics._diagnosis.checks import memory_growth
from tfmetrics._instrumentation._leak_search import AliveAt, kept_lines
from tfmetrics._types._findings import Location
from tfmetrics._types._memory import MemoryContents, MemoryReading
from tfmetrics._types._observations import JobSnapshot, Observation, Usage

pytestmark = pytest.mark.slow

MIB = 2**20


def findings(mib_at, seconds, period=2, obstacle="", objects=False, limit=20_000):
    """The finding at each tick, or None, for a job whose memory follows this function of time."""

    def observation(time):
        own = round((1000 + mib_at(time)) * MIB)
        heap = (None, None) if obstacle else (own - 200 * MIB, 0)
        contents = MemoryContents(own, own, own // 80 * objects, 1, 1, *heap, obstacle)
        return Observation(
            time,
            JobSnapshot(steps={"train": time}, started=1.0),
            usage=Usage(resident_bytes=own, free_bytes=limit * MIB - own, limit="machine"),
            memory=MemoryReading(contents=contents),
        )

    replay = recordings.Replay([memory_growth.CHECK])
    found = list(replay.play(map(observation, range(period, seconds, period))))
    assert replay.monitor._faults == {}
    return [each[0] if each else None for each in found]


def severities(found):
    return {each.severity for each in found if each}


@pytest.mark.parametrize("epoch", [10, 45, 600])
def test_a_rise_in_each_epoch_is_growth_although_the_drops_are_larger(epoch):
    period = max(2, epoch // 30)
    found = findings(lambda t: 600 * (t % epoch) / epoch + 60 * (t // epoch), 12 * epoch, period)
    last = found[-1]
    assert (last.severity != "info", last.subject) == (True, "tensors and arrays")
    assert "in steps" in last.summary
    assert last.evidence["bytes_per_second"] == pytest.approx(60 * MIB / epoch, rel=0.4)


def test_a_buffer_that_is_emptied_in_each_epoch_is_no_growth_after_the_first():
    found = findings(lambda t: 3 * (t % 200), 800, period=4)
    assert severities(found[60:]) == set()


@pytest.mark.parametrize(
    "mib_at",
    [
        lambda t: 100 * min(t, 45),
        lambda t: 300 * (t > 20) + 300 * (t > 50),
        lambda t: 2000 * (1 - 0.97**t),
        lambda t: random.Random(t).uniform(0, 800),
    ],
    ids=["a fast warm-up", "an evaluation and a save", "a cache that fills", "noise"],
)
def test_no_warning_for(mib_at):
    assert severities(findings(mib_at, 400, limit=40_000)) <= {"info"}


def test_a_brief_early_peak_does_not_hide_a_leak():
    assert findings(lambda t: 5000 * (t == 10) + 2 * t, 120)[-1].severity == "warning"


def test_a_young_leak_is_not_reassured_and_is_critical_if_the_limit_is_imminent():
    young = findings(lambda t: 8 * t, 32)[-1]
    assert young.severity == "info" and young.advice.startswith("Look for a list")
    assert findings(lambda t: 200 * t, 32)[-1].severity == "critical"


@pytest.mark.parametrize(
    ("obstacle", "objects", "subject", "says"),
    [
        ("allocator", False, "process", "cannot tell memory in use from freed memory"),
        ("fragmented", False, "process", "too fragmented"),
        ("allocator", True, "Python objects", "small Python objects"),
    ],
)
def test_without_the_heap_it_says_what_it_cannot_tell(obstacle, objects, subject, says):
    found = findings(lambda t: 4 * t, 40, obstacle=obstacle, objects=objects)[-1]
    assert found.subject == subject and says in found.summary


@pytest.mark.parametrize(
    ("is_in_steps", "mib_by_line", "expected"),
    [
        (False, {1: [1, 3, 5], 2: [0, 0, 40], 3: [40, 40, 40]}, [1]),
        (True, {1: [0, 0, 30, 30, 30], 2: [10, 50, 0, 40, 80]}, [1]),
        (True, {1: [2, 4, 6, 8, 10], 2: [10, 50, 0, 10, 20]}, [1]),
        (True, {2: [10, 20, 30, 40, 50]}, []),
    ],
    ids=["beside batches", "once an epoch", "under a buffer", "inside a long epoch"],
)
def test_a_trace_names_only_lines_that_leak(is_in_steps, mib_by_line, expected):
    readings = []
    for time, amounts in enumerate(zip(*mib_by_line.values(), strict=True)):
        places = (Location("job.py", line, "") for line in mib_by_line)
        lines = Counter({place: mib * MIB for place, mib in zip(places, amounts, strict=True)})
        readings.append(AliveAt(time, lines.total(), lines))
    assert [each.location.line for each in kept_lines(readings, is_in_steps)] == expected
