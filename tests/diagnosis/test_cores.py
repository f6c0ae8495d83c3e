"""Who is blamed when a job's threads wait for a core."""

import dataclasses

import pytest
import recordings
from simulation import Job

from tfmetrics._types._observations import Pools
from tfmetrics._types._status import Run


def status_of(pools=None, seconds=60, **machine):
    """The status of a job after two normal minutes, and then `seconds` on this machine."""

    def run():
        job.look_closely()
        yield from job.epoch(240, compute=0.5)
        vars(job).update(machine)
        yield from job.epoch(2 * seconds, compute=0.5)

    job, replay = Job(), recordings.Replay()
    job.pools = pools
    list(replay.play(recordings.accounted(run())))
    assert replay.monitor._faults == {}
    return replay.monitor.status(Run("job.py", 1, "host", 0.0, {}, {}))


@pytest.mark.parametrize(
    ("machine", "subject", "says"),
    [
        ({"cores": 0.5, "waiting": 0.5, "neighbours": 3.5}, "neighbours", "50% of the last 30 s"),
        ({"cores": 2, "waiting": 6, "neighbours": 2}, "neighbours", "use 2 of this job's 4 cores"),
        (
            {"cores": 1.5, "allowed": 1.5, "waiting": 4.5, "throttled": 4.5},
            "quota",
            "75% of the last 30 s. It is throttled by its CPU quota of 1.5 cores",
        ),
    ],
)
def test_a_quota_or_the_neighbours_are_named(machine, subject, says):
    (finding,) = status_of(Pools(4, 4), **machine).findings
    assert (finding.kind, finding.severity, finding.subject) == ("cpu_starved", "warning", subject)
    assert says in finding.summary


@pytest.mark.parametrize(
    ("pools", "cores", "severity"),
    [
        (Pools(1, 4), 1, "info"),
        (Pools(2, 4), 2, "info"),
        (None, 1, "info"),
        (Pools(1, 4), 0.6, "warning"),
        (Pools(2, 4), 1, "warning"),
        (None, 0.6, "warning"),
    ],
)
def test_jobs_that_share_a_machine_by_their_pools_get_no_warning(pools, cores, severity):
    (finding,) = status_of(pools, cores=cores, waiting=cores, neighbours=4 - cores).findings
    assert (finding.kind, finding.severity) == ("cpu_starved", severity)
    assert ("may be far smaller" in finding.summary) == (severity == "info")


def test_a_job_that_leaves_its_own_core_idle_at_times_gets_no_warning():
    (finding,) = status_of(Pools(1, 4), cores=0.6, waiting=0.5, neighbours=3.1).findings
    assert (finding.severity, "leaves 0.9 cores" in finding.summary) == ("info", True)


@pytest.mark.parametrize(
    "machine",
    [
        {"cores": 4, "waiting": 12},
        {"cores": 1, "waiting": 1, "neighbours": 1},
        {"cores": 1, "neighbours": 3},
        {"cores": 0.1, "waiting": 0.1, "neighbours": 3.9},
        {"cores": 0.1, "waiting": 0.05, "throttled": 3},
        {"cores": 0.5, "waiting": 0.5, "neighbours": 3.5, "seconds": 12},
    ],
    ids=[
        "its threads wait for each other",
        "cores are spare",
        "the neighbours take only what it leaves",
        "it mostly sleeps",
        "the quota holds back others in its cgroup",
        "another job starts up",
    ],
)
def test_no_finding(machine):
    assert status_of(**machine).findings == ()


def test_pools_that_use_up_a_quota_are_the_cause_and_get_the_sizes_that_fit():
    throttled = {"cores": 2.5, "allowed": 2.5, "waiting": 20, "throttled": 20}
    pools, quota = status_of(Pools(64, 64), **throttled).findings
    assert (pools.kind, quota.kind, quota.severity) == ("too_many_threads", "cpu_starved", "info")
    assert "TF_NUM_INTRAOP_THREADS=3 and TF_NUM_INTEROP_THREADS=2" in pools.advice


@pytest.mark.parametrize(
    ("pools", "machine"),
    [
        (Pools(64, 64), {"cores": 1, "waiting": 0.2}),
        (Pools(8, 8), {"cores": 4, "waiting": 12}),
        (Pools(64, 64), {"cores": 0.5, "waiting": 0.6, "neighbours": 3.5}),
    ],
    ids=["they sleep", "they nearly fit", "they wait for the neighbours"],
)
def test_the_pools_are_not_blamed(pools, machine):
    assert "too_many_threads" not in [each.kind for each in status_of(pools, **machine).findings]


def test_the_status_says_how_much_of_the_machine_the_run_had():
    machine = status_of(seconds=120, cores=0.5, waiting=0.5, neighbours=3.5).machine
    assert (machine.cores, machine.cores_used) == (4, pytest.approx(0.75, abs=0.03))
    assert machine.starved_share == pytest.approx(0.25, abs=0.03)


def test_but_for_the_waits_the_code_of_a_job_beside_real_neighbours_would_be_blamed():
    def warnings(samples):
        moments = recordings.Replay().play(samples)
        return {each.kind for found in moments for each in found if each.severity != "info"}

    samples = recordings.load("neighbours_that_arrive_later")
    without_waits = [
        dataclasses.replace(each, usage=dataclasses.replace(each.usage, wait_seconds=None))
        for each in samples
    ]
    assert (warnings(samples), warnings(without_waits)) == ({"cpu_starved"}, {"python_bound"})
