"""The summary of all the workers of `run --children`."""

import dataclasses

import pytest
from statuses import status

from tfmetrics._types._durations import bucket_of
from tfmetrics._types._findings import Finding, Location
from tfmetrics._types._status import CallTotal
from tfmetrics.exporter.workers._roster import Roster
from tfmetrics.exporter.workers._totals import ExitTotals

PROGRAM = 1


class Program:
    def __init__(self):
        self.now, self.totals, self.pid = 1000.0, ExitTotals(PROGRAM, since=1000), PROGRAM
        self.roster = Roster(lambda _: [], clock=lambda: self.now, on_forgotten=self.totals.add)

    def worker(self, number, *calls, fate="finished", pid=None, **changes):
        """It starts now, and ends at once."""
        self.pid += 1
        run = dataclasses.replace(status().run, pid=pid or self.pid, started_at=self.now)
        calls = tuple(dataclasses.replace(each, last_at=self.now + 15) for each in calls)
        given = {"workload": "inference", "steps": {}, "calls": calls, "run": run} | changes
        final = status(**given).as_json()
        worker = self.roster.answered(number, final)
        self.roster.ended(worker, fate, None if fate == "killed" else final)
        self.roster.review()

    def summary(self):
        self.roster.forget_all()
        return list(self.totals.lines())


def score(version="3", median=0.001):
    """Ten seconds of calls, which begin when the worker is five seconds old."""
    durations = {bucket_of(median): 980, bucket_of(0.004): 20}
    return CallTotal(
        "ranker", version, "score", 1000, 2, 1.0, 100.0, median, 0.004, 5.0, 0, durations
    )


def test_workers_side_by_side_add_their_rates_and_those_that_follow_each_other_do_not():
    program = Program()
    for _ in range(3):
        program.worker(0, score())
        program.worker(1, score(median=0.002))
        program.now += 10
    assert program.summary() == [
        "6 workers made 6,000 calls.",
        "No problems were found.",
        "Calls (whole run):",
        "  ranker/3.score: 6,000 calls, 12 errors, 200 calls/s, median 2 ms, p99 3.99 ms",
    ]


@pytest.mark.slow
def test_a_new_worker_and_version_every_minute_is_counted_whole_in_bounded_memory():
    program = Program()
    for minute in range(310):
        program.worker(0, score(version=str(minute)))
        program.now += 60
    assert program.summary()[0] == "310 workers made 310,000 calls."
    assert len(program.totals._served["calls"]) == 300


def test_the_program_a_loader_and_an_earlier_run_are_left_out():
    program = Program()
    program.now = 990
    program.worker(0, score(), fate="failed")
    program.now = 1000
    program.worker(1, score(), pid=PROGRAM)
    program.worker(2, CallTotal("", "", "embed", 0, 0, 0.0), workload=None)
    assert program.summary() == []


def test_a_process_that_came_back_under_another_number_counts_once():
    program = Program()
    for number in (0, 1):
        program.now += 1
        program.worker(number, score(), pid=77)
    assert program.summary()[0] == "1 worker made 1,000 calls."


def test_it_reports_a_killed_worker_and_each_finding_once_at_its_highest_severity():
    program = Program()
    slight = Finding("retracing", "info", "f", "Often.", "Pad.", Location("app.py", 7, "f"))
    severe = dataclasses.replace(slight, severity="warning", summary="Always.")
    program.worker(0, workload="training", steps={"train": 5}, past_findings=(severe,))
    program.worker(1, score(), fate="killed", findings=(slight,), blind_spots=("No probe.",))
    first, failed, missing, verdict, _, _, *rest = program.summary()
    assert first == "2 workers made 1,000 calls, 5 train steps."
    assert failed == "  1 of them failed or was killed."
    assert missing == (
        "  The last seconds of 1 worker are missing. If SIGTERM stops your workers, add"
        " --catch-sigterm."
    )
    assert verdict == "Main problem: retracing."
    assert rest == [
        "Findings:",
        "  retracing, warning",
        "    Always.",
        "    At app.py:7",
        "    Fix: Pad.",
        "Blind spot: No probe.",
    ]
