"""A loader's time is lost only while the device has nothing to do."""

import itertools

import pytest

from tfmetrics._aggregation._breakdown import TimeBreakdown
from tfmetrics._aggregation._overlap import DeviceOverlap


def shares_of_input(device_times, loader_times):
    """The reported and the true one, in a loop that calls, loads, and then reads the result."""
    overlap, now, idle = DeviceOverlap(breakdown := TimeBreakdown()), 0.0, 0.0
    steps = zip(itertools.cycle(device_times), itertools.cycle(loader_times))
    for device, loader in itertools.islice(steps, 600):
        overlap.call_started(now)
        waited = max(0.0, device - loader)
        breakdown.add_time("input", loader)
        breakdown.add_time("compute", waited)
        now, idle = now + loader + waited, idle + max(0.0, loader - device)
        overlap.result_read(now, waited)
    return breakdown.estimate([])["input"] / now, idle / now


@pytest.mark.parametrize(
    ("device_times", "loader_times"),
    [
        ([0.05], [0.03]),
        ([0.06, 0.048, 0.049], [0.05]),
        ([0.05], [0.01, 0.01, 0.2]),
        ([0.11, *[0.002] * 99], [0.1]),
    ],
    ids=[
        "hidden",
        "the device is often done just before",
        "bursts",
        "starved, with a rare slow call",
    ],
)
def test_input_is_the_time_for_which_the_device_is_idle(device_times, loader_times):
    reported, true = shares_of_input(device_times, loader_times)
    assert reported == pytest.approx(true, abs=0.05)
