"""Which worker replaces which, and when a run is a new one."""

import pytest

from tfmetrics.exporter.workers._roster import FAILURE_SECONDS, RESTART_SECONDS, Roster


class Job:
    def __init__(self, **settings):
        self.now = 1000
        self.roster = Roster(lambda _: [], clock=lambda: self.now, **settings)

    def start(self, number, pid, **changes):
        self.now += 1
        run = {"pid": pid, "started_at": self.now, "labels": {}, "command": "train.py", **changes}
        return self.roster.answered(number, {"run": run, "state": "healthy"})

    def status(self):
        self.roster.review()
        return self.roster.as_json(None)

    def entry(self, pid):
        return next(each for each in self.status()["processes"] if each["run"]["pid"] == pid)


@pytest.mark.parametrize(
    ("old", "number", "new", "is_replaced"),
    [
        ({}, 1, {}, True),
        ({}, 2, {}, True),
        ({"rank": "1"}, 2, {"rank": "1", "command": "train.py --resume"}, True),
        ({"rank": "1"}, 1, {"rank": "2"}, False),
        ({}, 1, {"command": "evaluate.py"}, False),
        ({}, 1, {"labels": {"run": "other"}}, False),
        ({}, 2, {"started_at": 0}, False),
    ],
)
def test_only_a_worker_with_the_same_job_replaces_another(old, number, new, is_replaced):
    job = Job()
    job.start(0, pid=10)
    job.roster.ended(job.start(1, pid=11, **old), "killed")
    job.start(number, pid=12, **new)
    assert job.entry(11)["replaced_by"] == (12 if is_replaced else None)
    assert job.status()["state"] == "problem"
    job.now += FAILURE_SECONDS
    assert job.status()["state"] == ("healthy" if is_replaced else "problem")
    assert not (is_replaced and job.roster.missing())


def test_one_new_worker_replaces_only_one():
    job = Job()
    for worker in [job.start(number, pid=10 + number) for number in range(3)][1:]:
        job.roster.ended(worker, "killed")
    job.start(1, pid=20)
    assert [job.entry(pid)["replaced_by"] for pid in (11, 12)] == [20, None]


@pytest.mark.parametrize(("program_started_at", "is_earlier"), [(900, False), (1001.5, True)])
def test_a_run_with_a_program_lasts_as_long_as_the_program(program_started_at, is_earlier):
    job = Job(run_started_at=program_started_at)
    job.roster.ended(job.start(0, pid=10), "killed")
    assert job.entry(10)["of_earlier_run"] == is_earlier
    job.start(0, pid=11)
    assert job.entry(10)["of_earlier_run"] == is_earlier


def service(job, recent_calls_of_parent=0):
    """A parent that has warmed up the model, and one worker of it."""
    slow = {"kind": "cold_start", "severity": "warning", "subject": ""}
    serving = {"workload": "inference", "steps": {}}
    recent = {"calls": [{"count": recent_calls_of_parent}]}
    job.start(0, pid=10).merge_status(serving | {"findings": [slow], "recent": recent})
    worker = job.start(1, pid=11)
    worker.merge_status(serving)
    worker.parent_pid = 10
    return worker


@pytest.mark.parametrize(("calls", "pid", "state"), [(0, 11, "healthy"), (5, 10, "problem")])
def test_a_parent_speaks_for_the_service_only_if_it_works_too(calls, pid, state):
    service(job := Job(), calls)
    status = job.status()
    assert (status["run"]["pid"], status["state"], bool(status["findings"])) == (
        pid,
        state,
        calls > 0,
    )


def test_a_service_whose_workers_are_all_restarting_is_not_finished():
    job = Job()
    job.roster.ended(service(job), "finished")
    assert (job.status()["state"], job.status()["run"]["pid"]) == ("starting", 11)
    job.now += RESTART_SECONDS
    assert job.status()["state"] == "idle"


@pytest.mark.parametrize(
    ("program_started_at", "work", "state"),
    [
        (900, {"workload": "inference"}, "starting"),
        (None, {"workload": "inference", "requests": [{}]}, "starting"),
        (None, {"workload": "inference"}, "finished"),
        (900, {"workload": "training"}, "finished"),
    ],
)
def test_only_a_service_is_expected_to_get_new_workers(program_started_at, work, state):
    job = Job(run_started_at=program_started_at)
    job.roster.ended(job.start(0, pid=10), "finished", work)
    assert job.status()["state"] == state
    assert job.roster.as_json(None, has_program_ended=True)["state"] == "finished"
