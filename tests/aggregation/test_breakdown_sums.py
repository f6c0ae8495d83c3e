from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfmetrics._aggregation._breakdown import GAPS, Correction, SampledActivity, TimeBreakdown
from tfmetrics._types._observations import ACTIVITIES, never_falling

ANY, SECONDS = st.sampled_from(ACTIVITIES), st.floats(0.001, 5)
MOVES = st.lists(st.builds(Correction, ANY, ANY, SECONDS), max_size=2)
SHARES = st.sampled_from([*ACTIVITIES, *get_args(get_args(SampledActivity)[-1])])
SAMPLES = st.lists(st.tuples(st.sampled_from(list(GAPS)), SHARES, SECONDS), max_size=9)
STRETCHES = st.tuples(st.sampled_from([*ACTIVITIES, *GAPS]), SECONDS, SAMPLES, MOVES, MOVES)


@given(st.lists(STRETCHES, max_size=20))
def test_whatever_happens_no_total_falls_and_together_they_equal_the_clock(stretches):
    breakdown, now, before = TimeBreakdown(), 0.0, dict.fromkeys(ACTIVITIES, 0.0)
    for bucket, seconds, samples, corrections, expected in stretches:
        now += seconds
        breakdown.add_time(bucket, seconds)
        for sample in samples:
            breakdown.add_sample(*sample)
            breakdown.settle(0.1)
        for move in corrections:
            breakdown.correct(move)
        totals = never_falling(before, breakdown.estimate(expected))
        assert abs(sum(totals.values()) - now) < 1e-6
        assert all(totals[each] >= before[each] for each in ACTIVITIES)
        before = totals


def test_the_samples_of_one_test_do_not_divide_the_time_of_the_next():
    breakdown = TimeBreakdown()
    breakdown.add_time("python gap", 0.1)
    breakdown.add_sample("python gap", "input", 0.025)
    breakdown.restart_sampling()
    breakdown.add_time("python gap", 0.4)
    estimate = breakdown.estimate([])
    assert (estimate["input"], estimate["python"]) == pytest.approx((0.1, 0.4))
