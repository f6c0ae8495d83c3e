import bisect
import math
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfmetrics import ConfigError, Histogram

LIMITS = (1.0, 10.0, 100.0, sys.float_info.max)
samples = st.lists(st.integers(-5, 500), min_size=1, max_size=20)


def histogram(values):
    places = [bisect.bisect_right(LIMITS, value) for value in values]
    counts = tuple(map(places.count, range(len(LIMITS))))
    squares = sum(value * value for value in values)
    return Histogram(len(values), sum(values), min(values), max(values), squares, LIMITS, counts)


def test_a_quantile_is_interpolated_within_its_bucket():
    read = histogram([2, 5, 20, 50])
    assert read.mean == 19.25
    assert [read.quantile(q) for q in (0, 0.25, 0.5, 0.75, 1)] == [2, 6, 10, 30, 50]


@given(samples, st.floats(0, 1))
def test_a_quantile_lies_in_the_bucket_of_the_true_one(values, q):
    true = sorted(values)[max(0, math.ceil(q * len(values)) - 1)]
    place = bisect.bisect_right(LIMITS, true)
    low, high = max((-math.inf, *LIMITS)[place], min(values)), min(LIMITS[place], max(values))
    assert low <= histogram(values).quantile(q) <= high


def test_without_samples_there_is_no_mean_or_quantile():
    for empty in (Histogram(), histogram([5]) - histogram([5])):
        assert math.isnan(empty.mean) and math.isnan(empty.quantile(0.5))
        assert (empty.min, empty.max) == (Histogram().min, Histogram().max)


@pytest.mark.parametrize("q", [95, -0.1, math.nan])
def test_a_quantile_is_from_0_to_1(q):
    with pytest.raises(ConfigError, match="from 0 to 1"):
        histogram([5]).quantile(q)


@given(samples, samples)
def test_the_extremes_of_a_difference_bound_its_samples(earlier, later):
    whole = histogram(earlier + later)
    added = whole - histogram(earlier)
    assert whole.min <= added.min <= min(later) + 1e-6
    assert max(later) - 1e-6 <= added.max <= whole.max
    assert added.max <= LIMITS[bisect.bisect_right(LIMITS, max(later))]
    if len(later) <= 2:
        assert (added.min, added.max) == pytest.approx((min(later), max(later)))


def test_a_bound_is_never_negative_if_no_sample_was():
    added = histogram([0, 0.1, 0.1, 0.1, 0.9]) - histogram([0])
    assert 0 <= added.min <= 0.1
