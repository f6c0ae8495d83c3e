"""A quick few of `make verdicts`, from the job to /api/status."""

import judging
import pytest
from cases import cases
from support import by_the_clock


@pytest.mark.parametrize(
    "name",
    [
        "one_bad_row_in_a_custom_loop",
        pytest.param("schedule_as_a_python_float", marks=pytest.mark.slow),
        pytest.param("sequence_with_validation", marks=[pytest.mark.slow, by_the_clock]),
    ],
)
@pytest.mark.process
def test_an_unchanged_job_gets_its_cause_and_line(name):
    shared = {"TFMETRICS_MUTE": "cpu_starved,too_many_threads"}  # other tests run beside it
    assert judging.judge(cases()[name]._replace(seconds=90), shared)[:2] == ("right", "")
