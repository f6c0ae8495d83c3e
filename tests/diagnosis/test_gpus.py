"""Findings from GPU readings that change on a job's third day, on a fake clock."""

import pytest
from simulation import MIB, Job
from test_long_runs import STEP, comes_and_stays, hours, warnings_of

from tfmetrics._types._gpus import GpuReading

pytestmark = pytest.mark.slow

HOT = {"throttles": ("thermal", "hardware"), "clock_share": 0.6}


def gpus(*changes):
    usual = {"errors": {"lost": 0}, "utilization": 0.95, "memory_total": 16_000 * MIB}
    return {n: GpuReading(f"GPU-{n}", "Card", **usual | each) for n, each in enumerate(changes)}


def third_day(before, after, step=STEP, **changes):
    """The moments, the status, and when the job changed."""

    def run():
        yield from hours(job, 48)
        job.look_closely()
        yield from job.epoch(8, **STEP)
        vars(job).update(changes, gpus=after)
        began.append(job.now)
        yield from job.epoch(int(400 / sum(step.values())), **step)

    job, began = Job(), []
    job.period, job.gpus = 3600, before
    return *warnings_of(run()), began[0]


QUICK = {"compute": 1.0}


@pytest.mark.parametrize(
    ("after", "kind", "says"),
    [
        (gpus({}, {"utilization": 0.0}), "gpu_unused", "Nothing ran on 1 of the job's 2 GPUs"),
        (gpus(*[{"utilization": 0.0}] * 2), "gpu_unused", "wastes 48 GPU-hours per day"),
        (gpus({}, HOT), "gpu_throttled", "GPU 1 (Card) ran 40% below its maximum clock"),
        (gpus({}, {"errors": {"lost": 1}, "utilization": None}), "gpu_fault", "GPU 1"),
    ],
)
def test_a_gpus_trouble_is_found_within_a_minute_and_stays(after, kind, says):
    moments, _, began = third_day(gpus({}, {}), after, QUICK)
    seconds, finding = comes_and_stays(moments, kind, began)
    assert seconds < 60
    assert says in finding.summary


@pytest.mark.parametrize(
    ("reading", "step"),
    [
        ({"throttles": ("power_cap",), "clock_share": 0.6}, QUICK),  # as any small card at work
        ({"utilization": None}, QUICK),
        ({}, {"compute": 0.5, "input": 1.5}),
        ({}, {"compute": 0.5, "python": 1.5}),
    ],
    ids=["its usual power limit", "MIG", "input behind a busy GPU", "Python behind a busy GPU"],
)
def test_these_are_no_problem(reading, step):
    moments, status, _ = third_day(gpus({}), gpus(reading), step)
    assert [found for _, found in moments if found] == []
    assert [each.kind for each in status.findings] == []


@pytest.mark.parametrize("activity", ["input", "python"])
def test_idle_gpus_put_their_lost_hours_into_the_finding(activity):
    waiting = gpus(*[{"utilization": 0.25}] * 4)
    moments, _, began = third_day(gpus(*[{}] * 4), waiting, {"compute": 0.5, activity: 1.5})
    _, finding = comes_and_stays(moments, f"{activity}_bound", began)
    assert "All 4 GPUs were idle for 75%" in finding.summary
    assert finding.evidence["gpu_hours_per_day"] == pytest.approx(4 * 24 * 0.75, rel=0.05)


def test_a_gpu_that_another_job_keeps_busy_is_not_one_that_this_job_leaves_unused():
    shared = gpus({}, {"utilization": 0.0})
    moments, *_ = third_day({}, shared, QUICK, obstacle="build")
    assert [found for _, found in moments if found] == []


def test_a_leak_on_the_gpu_is_found_beneath_the_activations_of_the_steps():
    moments, _, began = third_day(gpus({}), gpus({}), QUICK, device_leak=5 * MIB)
    _, finding = comes_and_stays(moments, "memory_growth", began)
    assert finding.subject == "GPU"
    assert finding.evidence["bytes_per_second"] == pytest.approx(5 * MIB, rel=0.1)
