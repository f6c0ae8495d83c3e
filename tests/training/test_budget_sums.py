from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfmetrics._model._samples import ACTIVITIES, never_falling
from tfmetrics._training._budget import GAPS, Budget, Move, Share

ANY, SECONDS = st.sampled_from(ACTIVITIES), st.floats(0.001, 5)
MOVES = st.lists(st.builds(Move, ANY, ANY, SECONDS), max_size=2)
SHARES = st.sampled_from([*ACTIVITIES, *get_args(get_args(Share)[-1])])
SAMPLES = st.lists(st.tuples(st.sampled_from(list(GAPS)), SHARES, SECONDS), max_size=9)
STRETCHES = st.tuples(st.sampled_from([*ACTIVITIES, *GAPS]), SECONDS, SAMPLES, MOVES, MOVES)


@given(st.lists(STRETCHES, max_size=20))
def test_whatever_happens_no_total_falls_and_together_they_equal_the_clock(stretches):
    budget, now, before = Budget(), 0.0, dict.fromkeys(ACTIVITIES, 0.0)
    for bucket, seconds, samples, corrections, expected in stretches:
        now += seconds
        budget.timed[bucket] += seconds
        for sample in samples:
            budget.add_sample(*sample)
            budget.settle(0.1)
        for move in corrections:
            budget.correct(move)
        totals = never_falling(before, budget.estimate(expected))
        assert abs(sum(totals.values()) - now) < 1e-6
        assert all(totals[each] >= before[each] for each in ACTIVITIES)
        before = totals


def test_the_samples_of_one_test_do_not_divide_the_time_of_the_next():
    budget = Budget()
    budget.timed["python gap"] += 0.1
    budget.add_sample("python gap", "input", 0.025)
    budget.begin_anew()
    budget.timed["python gap"] += 0.4
    estimate = budget.estimate([])
    assert (estimate["input"], estimate["python"]) == pytest.approx((0.1, 0.4))
