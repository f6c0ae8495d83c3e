"""What `serve` says of its workers, from their statuses."""

import functools

import pytest

from tfmetrics._diagnosis._check import NO_MUTES
from tfmetrics._diagnosis._monitor import compare_workers
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._types._observations import ACTIVITIES
from tfmetrics.exporter.workers._roster import Roster

LINE = {"file": "job.py", "line": 12, "function": "load"}


def worker(step, rank=None, seconds=60, stalls=0, stalls_in="compute", run="a", **changes):
    """It makes steps of this many seconds, and then stalls. A change that is named for an
    activity, or `starved`, is its share of a step; any other replaces a key of the status."""
    times = range(2, seconds + stalls, 2)
    shares = {name: changes.pop(name, 0.0) for name in (*ACTIVITIES, "starved")}
    shares["compute"] = 1 - shares["input"] - shares["python"]
    timeline = {
        name: [min(t, seconds) * share + max(0, t - seconds) * (name == stalls_in) for t in times]
        for name, share in shares.items()
    }
    steps = [int(min(time, seconds) / step) for time in times]
    stall = {"kind": "stalled", "severity": "critical", "advice": "Fix it.", "location": LINE}
    stall["subject"] = "a save" if stalls_in == "checkpoint" else "a step"
    return {
        "run": {"pid": 1, "labels": {"run": run}, "rank": rank, "started_at": 0},
        "steps": {"train": steps[-1]},
        "findings": [stall] if stalls else [],
        "timeline": {**timeline, "time": times, "steps": steps},
        **changes,
    }


def roster_of(*statuses):
    roster = Roster(functools.partial(compare_workers, CHECKS, NO_MUTES))
    for number, status in enumerate(statuses):
        roster.answered(number, status)
    return roster


def found(roster):
    roster.review()
    return [each for each in roster.as_json(None)["findings"] if each["kind"] == "straggler"]


def compare(*statuses):
    return found(roster_of(*statuses))


def test_an_independent_worker_is_named_with_its_rate_and_the_activity_that_differs():
    (finding,) = compare(worker(1 / 70), worker(0.5, input=0.9), worker(1 / 68))
    assert finding["subject"] == "1"
    assert finding["summary"].startswith("Process 1 ran at 2 steps/s over the last 30 s")
    assert "and the others at 69" in finding["summary"]
    assert "Its input time is 450 ms per step" in finding["summary"]


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ({"input": 0.75}, "It waits 150 ms per step for input"),
        ({"python": 0.5, "input": 0.1}, "It spends 100 ms per step in Python"),
        ({"starved": 0.5, "input": 0.6}, "It waits 100 ms per step for a core"),
    ],
)
def test_the_worker_that_the_others_wait_for_is_named_by_its_rank(fault, says):
    others = [worker(0.2, rank, input=0.05) for rank in ("chief-0", "worker-0", "worker-2")]
    (finding,) = compare(worker(0.2, "worker-1", **fault), *others)
    assert finding["summary"] == f"Worker 1 is delaying 3 other workers. {says} (last 14 s)."
    assert [finding[key] for key in ("subject", "worker", "process")] == ["worker 1"] * 2 + ["0"]


def test_it_has_the_line_and_the_advice_of_the_workers_own_finding_or_else_its_costliest_line():
    own = {"kind": "input_bound", "severity": "info", "advice": "Do so.", "location": LINE}
    lines = [
        {"activity": "compute", "location": LINE | {"line": 3}, "code": "step()"},
        {"activity": "input", "location": LINE | {"line": 4}, "code": "next(rows)"},
    ]
    (with_finding,) = compare(
        worker(0.2, "0"), worker(0.2, "1", input=0.5, findings=[own], lines=lines)
    )
    assert (with_finding["location"], with_finding["advice"]) == (LINE, "Do so.")
    (with_line,) = compare(worker(0.2, "0"), worker(0.2, "1", input=0.5, lines=lines))
    assert (with_line["location"]["line"], with_line["code"]) == (4, "next(rows)")


def test_a_worker_that_is_itself_waiting_for_a_slower_one_is_not_named():
    (finding,) = compare(worker(0.2, "0"), worker(0.2, "1", input=0.3), worker(0.2, "2", input=0.7))
    assert finding["summary"].startswith("Worker 2 is delaying 2 other workers")


def test_steps_of_fifteen_seconds():
    (held,) = compare(worker(15, "0", 90), worker(15, "1", 90, input=0.4))
    assert (
        held["summary"]
        == "Worker 1 is delaying 1 other worker. It waits 6.0 s per step for input (last 30 s)."
    )
    (slow,) = compare(worker(4, seconds=90), worker(15, seconds=90))
    assert slow["summary"].startswith("Process 1 ran at 0.0667 steps/s")


def test_one_hiccup_holds_up_nobody():
    stumbling = worker(0.2, "1")
    for name, seconds in ("input", 10), ("compute", -10):
        stumbling["timeline"][name][-3:] = [e + seconds for e in stumbling["timeline"][name][-3:]]
    assert compare(worker(0.2, "0"), stumbling) == []


@pytest.mark.parametrize(
    ("state", "says"),
    [("no_answer", "is not responding"), ("killed", "was killed"), ("finished", "exited early")],
)
@pytest.mark.parametrize("stalls", [20, 900])
def test_when_all_stall_the_one_that_is_frozen_or_gone_is_named(state, says, stalls):
    waiting = [worker(0.2, rank, stalls=stalls) for rank in "02"]
    roster = roster_of(worker(0.2, "1", seconds=56), *waiting)
    roster.answered(0, None) if state == "no_answer" else roster.ended(roster.live()[0], state)
    (finding,) = found(roster)
    assert finding["summary"] == f"Worker 1 {says}, which has stalled worker 0 and worker 2."
    assert finding["severity"] == "critical"


def test_when_all_stall_the_one_that_hangs_outside_the_step_is_named_with_its_line():
    (finding,) = compare(
        worker(0.2, "0", stalls=20), worker(0.2, "1", stalls=20, stalls_in="input")
    )
    assert finding["summary"] == "Worker 1 is stuck in input, which has stalled worker 0."
    assert finding["location"] == LINE


@pytest.mark.parametrize(
    "others",
    [[worker(0.2, "0", 90)], [worker(0.2, "0", 300, stalls=20)]],
    ids=["they go on", "they stall much later"],
)
def test_a_frozen_worker_that_nobody_waits_for_holds_up_nobody(others):
    roster = roster_of(worker(0.2, "1"), *others)
    roster.answered(0, None)
    assert found(roster) == []


@pytest.mark.parametrize(
    "statuses",
    [
        pytest.param([worker(0.5)], id="alone"),
        pytest.param([worker(1 / 70), worker(1 / 40)], id="a little slower"),
        pytest.param([worker(1 / 70), worker(0.5, seconds=8)], id="just begun"),
        pytest.param([worker(1 / 70), worker(1e9)], id="no step"),
        pytest.param([worker(1 / 70), worker(0.5, stalls=40)], id="no step any more"),
        pytest.param([worker(0.2, rank, input=0.7) for rank in "01"], id="equally slow input"),
        pytest.param([worker(0.2, rank, stalls=20) for rank in "01"], id="all wait in a step"),
        pytest.param([worker(0.2), worker(0.2, input=0.7)], id="no ranks"),
        pytest.param([worker(0.2, "0"), worker(0.2, "1", input=0.7, run="b")], id="two runs"),
        pytest.param([worker(0.2, "0"), worker(0.22, "1", input=0.7)], id="not in step"),
    ],
)
def test_no_straggler(statuses, caplog):
    assert compare(*statuses) == []
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("exceptions", "said"),
    [
        ([None, "UnavailableError"], ["Worker 0 was killed, and worker 1 failed as a result."]),
        (["KeyError", "UnavailableError"], ["Worker 0 failed, and worker 1 failed as a result."]),
        ([None, "KeyError"], []),  # and the launcher has killed the rest
        (["UnavailableError"] * 2, []),
    ],
)
def test_when_the_others_give_up_the_one_that_they_have_lost_is_named(exceptions, said):
    roster = roster_of(worker(0.2, "0"), worker(0.2, "1"))
    for each, name in zip(list(roster.live().values()), exceptions, strict=True):
        roster.ended(each, "failed" if name else "killed", name and {"ending": {"exception": name}})
    assert [each["summary"] for each in found(roster)] == said


def test_a_chief_that_saves_after_the_others_have_ended_waits_for_nobody():
    roster = roster_of(worker(0.2, "1"), worker(0.2, "0", stalls=20, stalls_in="checkpoint"))
    roster.ended(roster.live()[0], "finished")
    assert found(roster) == []


def test_two_workers_with_one_rank_keep_their_numbers():
    (finding,) = compare(worker(0.01, "0"), worker(0.5, "0", run="b"))
    assert finding["subject"] == "1"
