"""The test for recurrence that the checks share."""

import pytest

from tfmetrics._diagnosis._recurrence import recurs, split
from tfmetrics._types._observations import JobSnapshot, Observation


def series(*saves):
    return [Observation(2.0 * i, JobSnapshot(saves=count)) for i, count in enumerate(saves)]


@pytest.mark.parametrize(
    ("saves", "expected"),
    [
        pytest.param((0, 1, 1, 2, 2, 2, 3), True, id="in every third"),
        pytest.param((0, 0, 0, 9, 9, 9, 9), False, id="one burst"),
        pytest.param((0, 1, 2, 3, 4, 4, 4), False, id="stopped"),
        pytest.param((0, 1, 2, 3), True, id="shorter than the window"),
        pytest.param((0, 1), False, id="too few readings"),
    ],
)
def test_an_event_recurs_only_if_every_part_has_it(saves, expected):
    assert recurs(series(*saves), 12, lambda a, b: b.job.saves > a.job.saves, parts=3) == expected


def test_the_parts_are_equal_in_time_although_the_readings_are_uneven():
    readings = [Observation(time) for time in (0, 50, 100, 140, 146, 148, 150)]
    assert [each.time for each in split(readings, 100, parts=2)] == [50, 100, 150]
