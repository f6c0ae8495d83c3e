"""The messages about memory when a job has run out of it, or is about to."""

import pytest
import recordings

from tfmetrics._types._ending import Ending
from tfmetrics._types._observations import Observation, Usage
from tfmetrics._types._status import Run

GIB = 2**30


def status_after(samples, ending=None):
    replay = recordings.Replay()
    list(replay.play(samples))
    return replay.monitor.status(Run("job.py", 1, "host", 0.0, {}, {}), ending)


@pytest.mark.parametrize(
    ("free", "warning"),
    [
        (None, None),
        (2 * GIB, None),
        (GIB // 4, "the process used 8.0 GiB, and the container had 256 MiB left."),
    ],
)
def test_memory_is_near_its_limit_when_under_a_tenth_is_left(free, warning):
    usage = Usage(resident_bytes=8 * GIB, free_bytes=free, limit="container")
    expected = warning and f"Memory was near its limit: {warning}"
    assert status_after([Observation(2, usage=usage)]).memory_warning == expected


def test_a_device_that_ran_out_shows_its_growth_although_the_exception_has_freed_it():
    readings = [(2, GIB), (32, 4 * GIB), (62, 15 * GIB), (64, GIB)]
    error = Ending("exception", "failure", exception="Exhausted", out_of_memory="device")
    status = status_after(
        [Observation(time, device_bytes=amount) for time, amount in readings], error
    )
    assert status.ending.explanation == (
        "It ran out of memory on a device. Device memory grew from 1.0 GiB to 15.0 GiB in 60 s.",
        "The program raised Exhausted.",
    )
