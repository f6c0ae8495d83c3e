"""The time breakdown, with default options, against each job's own clock."""

import json

import pytest
from support import PROGRAMS, TFMETRICS, by_the_clock

slow = pytest.mark.slow
OF_MACHINE = {"cpu_starved", "too_many_threads"}


@pytest.mark.parametrize(
    ("job", "finding"),
    [
        ("beside_other_iterators 0.37", None),
        pytest.param("beside_other_iterators 0.5 420", "input_bound", marks=slow),
        pytest.param("unrecorded_script", None, marks=slow),
        pytest.param("custom_loop_with_everything", None, marks=slow),
        pytest.param("fit_with_validation_and_saves", None, marks=slow),
        pytest.param("short_epochs_of_slow_batches", "input_bound", marks=slow),
        pytest.param("short_epochs_that_fetch_in_their_graph", None, marks=slow),
        pytest.param("loop_after_a_fit_that_fetches_in_its_graph", None, marks=slow),
        pytest.param("scoring predict", None, marks=slow),
        pytest.param("scoring evaluate", None, marks=slow),
        pytest.param("callback_that_keeps_the_gil", None, marks=slow),
        pytest.param("mirrored", None, marks=slow),
        pytest.param("mirrored_that_fetches_in_its_graph 0.12", None, marks=slow),
        pytest.param("mirrored_that_fetches_in_its_graph 0.01", None, marks=slow),
        pytest.param("session_with_feeds", None, marks=slow),
        pytest.param("asynchronous_device float", None, marks=slow),
        pytest.param("asynchronous_device numpy", None, marks=slow),
    ],
)
@by_the_clock
def test_each_activity_is_within_5_points_and_the_sum_within_1_percent(launch, job, finding):
    agrees_with_its_own_clock(launch, job, finding, 0.05)


@slow
@pytest.mark.parametrize("work", ["in_python", "in_c"])
@by_the_clock
def test_a_wait_for_the_gil_is_within_15_points(launch, work):
    job = f"beside_a_thread_that_holds_the_gil {work}"
    agrees_with_its_own_clock(launch, job, "python_bound", 0.15)


def agrees_with_its_own_clock(launch, job, finding, tolerance):
    command = [*TFMETRICS, "run", "--port=0", PROGRAMS / "timed_jobs.py", *job.split()]
    account = json.loads(launch(*command).succeeds().stdout)
    own, told = (
        {name: seconds / account["wall"] for name, seconds in account[side].items()}
        for side in ("own", "told")
    )
    print({name: (round(own[name], 3), round(told[name], 3)) for name in own})
    assert told == pytest.approx(own, abs=tolerance)
    assert sum(told.values()) == pytest.approx(1, abs=0.01)
    warnings = {kind for kind, severity in account["findings"] if severity != "info"}
    # Other tests may be busy neighbours, and a finding about the code then yields.
    yielded = {kind for kind, _ in account["findings"] if kind == finding and warnings & OF_MACHINE}
    assert (warnings | yielded) - OF_MACHINE == ({finding} if finding else set())
