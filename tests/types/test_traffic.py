"""Percentiles, the recent window and the timeline of calls."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfmetrics._aggregation._distribution import Latencies
from tfmetrics._types import _durations
from tfmetrics._types._status import CallTotal
from tfmetrics._types._traffic import Totals, TrafficHistory


@given(st.lists(st.floats(1e-5, 1e3), min_size=1), st.sampled_from([0.5, 0.99, 1]))
def test_a_percentile_is_within_2_point_2_percent(values, q):
    latencies = Latencies()
    for each in values:
        latencies.add(each)
    exact = sorted(values)[math.ceil(q * len(values)) - 1]
    assert _durations.quantile(latencies.counts(), q) == pytest.approx(exact, rel=0.022)


def test_the_released_buckets_are_kept():
    assert {0.0001 * 2**power for power in range(21)} < set(Latencies().histogram().bucket_limit)


def test_the_recent_figures_forget_the_past_and_the_timeline_stays_bounded():
    history, versions = TrafficHistory(), {"1": Latencies(), "2": Latencies()}
    for time in range(0, 4000, 2):
        version, seconds = ("1", 0.056) if time < 3980 else ("2", 0.078)
        versions[version].add(10 * seconds, 10)
        calls = [
            CallTotal(
                "m", name, "f", int(each.histogram().num), 0, each.sum, durations=each.counts()
            )
            for name, each in versions.items()
        ]
        history.keep(totals := Totals(time, calls, []))
    old, new = (recent := history.recent(totals)).calls
    assert (recent.window_seconds, old.count, old.per_second, old.median_seconds) == (
        10,
        0,
        0,
        None,
    )
    assert (new.per_second, new.median_seconds) == (5, pytest.approx(0.078, rel=0.022))
    timeline = history.timeline()
    assert len(timeline["time"]) == 300
    assert set(timeline["call_rate"]) == {5}
    assert timeline["time"][-2:] == (3996, 3998)
