"""Runs of days, through the aggregator and the monitor on a fake clock."""

import dataclasses
import itertools

import pytest
import recordings
from cases import cases
from judging import grade
from simulation import DAY, HOUR, LINES, MIB, Job

from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._types._events import Frame, ItemArrived
from tfmetrics._types._observations import Pools
from tfmetrics._types._status import Run

pytestmark = pytest.mark.slow

CASES = cases()
RUN = Run("job.py", 1, "host", 0.0, {}, {})
STEP = {"compute": 19.0, "input": 0.5, "python": 0.5}  # 180 make an hour


def hours(job, count, save=60, validation=0, **step):
    """Each is an epoch, with its save and its validation."""
    for _ in range(count):
        yield from job.epoch(180, **{**STEP, **step})
        yield from job.spend("checkpoint", save)
        if validation:
            yield from job.validation(validation // 20, 20)


def warnings_of(ticks):
    """The time of each tick, with the findings that are more than info."""
    replay = recordings.Replay()
    moments = [
        (replay.sample.time, [each for each in found if each.severity != "info"])
        for found in replay.play(recordings.accounted(ticks))
    ]
    assert replay.monitor._faults == {}
    return moments, replay.monitor.status(RUN)


def comes_and_stays(moments, kind, after):
    """The seconds that it took to come, and its last form."""
    first = next((time for time, found in moments if found), None)
    assert first is not None, "it never came"
    assert first > after, next(found for _, found in moments if found)
    assert {tuple(e.kind for e in found) for time, found in moments if time >= first} == {(kind,)}
    return first - after, moments[-1][1][0]


@pytest.mark.parametrize("habits", [{"save": 240}, {"validation": 1500}], ids=str)
@pytest.mark.slow
def test_a_healthy_week_with_hourly_saves_or_long_validations_stays_healthy(habits):
    def week():
        while job.now < 7 * DAY:
            yield from hours(job, 23, **habits)
            job.look_closely()  # through one save and one validation of each day
            yield from job.spend("checkpoint", habits.get("save", 60))
            yield from job.validation(habits.get("validation", 0) // 200, 20)
            job.period = 240
        yield from job.epoch(30, **STEP)

    job = Job()
    moments, status = warnings_of(week())
    assert [found for _, found in moments if found] == []
    assert (status.state, status.past_findings) == ("healthy", ())
    assert status.wall_seconds == pytest.approx(moments[-1][0])
    assert status.time["input"] / status.time["compute"] == pytest.approx(0.5 / 19, rel=0.01)


@pytest.mark.parametrize(
    ("kind", "fault", "activity", "within"),
    [
        ("input_bound", {"input": 12.0, "validation": 1500}, "input", HOUR),
        ("checkpoint_bound", {"save": 1500}, None, 5 * HOUR),
        ("evaluation_bound", {"validation": 5400}, None, 12 * HOUR),
        ("slowing", {"compute": 40.0}, None, HOUR),
    ],
)
@pytest.mark.slow
def test_a_slow_fault_from_the_third_day_on_is_found_and_stays(kind, fault, activity, within):
    def week():
        yield from hours(job, 48)
        began.append(job.now)
        while job.now < 7 * DAY:
            yield from hours(job, 1, **fault)

    job, began = Job(), []
    seconds, finding = comes_and_stays(warnings_of(week())[0], kind, began[0])
    assert seconds < within
    assert activity is None or finding.location.line == LINES[activity]


@pytest.mark.parametrize(
    ("kind", "machine"),
    [
        ("cpu_starved", {"cores": 0.5, "waiting": 0.5, "neighbours": 3.5}),
        ("too_many_threads", {"allowed": 1, "waiting": 9, "throttled": 3, "period": 7}),
    ],
)
@pytest.mark.slow
def test_a_machine_that_is_short_from_the_third_day_on_is_blamed_and_not_the_code(kind, machine):
    def run():
        yield from hours(job, 48)
        vars(job).update(machine, due=job.now)
        began.append(job.now)
        yield from hours(job, 1 if "period" in machine else 48, compute=38.0, python=25.0)

    job, began = Job(), []
    job.pools = Pools(64, 64)
    assert comes_and_stays(warnings_of(run())[0], kind, began[0])[0] < HOUR


@pytest.mark.slow
def test_a_slow_leak_warns_when_the_limit_is_two_days_away_and_is_critical_before_it():
    def week():
        yield from hours(job, 48)
        job.leak = 0.2 * MIB
        while job.limit - job.memory > 60 * MIB:
            yield from job.epoch(5, **STEP)

    job = Job()
    moments, _ = warnings_of(week())
    seconds, finding = comes_and_stays(moments, "memory_growth", 2 * DAY)
    assert job.now - 2 * DAY - seconds == pytest.approx(2 * DAY, rel=0.05)
    assert finding.severity == "critical"


@pytest.mark.parametrize(
    ("cores", "uses", "severities"),
    [(0, "wait", {"critical": 90}), (1, "", {"warning": 90, "critical": 300})],
    ids=["a hang", "a busy loop that retries"],
)
def test_a_stall_on_the_third_day_escalates(cores, uses, severities):
    def run():
        yield from hours(job, 48)
        job.look_closely()
        loop = job.begin("train")
        for _ in range(3):
            yield from job.step(loop, **STEP)
        job.cores, began[:] = cores, [job.now]
        yield from job.spend("python", 400, uses)

    job, began = Job(), []
    moments, _ = warnings_of(run())
    comes_and_stays(moments, "stalled", began[0])
    reached = {found[0].severity: time - began[0] for time, found in reversed(moments) if found}
    assert reached.keys() == severities.keys()
    assert all(reached[each] <= severities[each] for each in reached)


def test_a_hang_between_epochs_is_found_after_a_long_wait_that_ended():
    def run():
        job.look_closely()
        for wait in (1, 1, 120, 1, 1):
            yield from job.epoch(2000, compute=0.5)
            yield from job.spend("python", wait, stack=between)
        job.cores, began[:] = 0, [job.now]
        yield from job.spend("python", 600, stack=between)

    job, began = Job(), []
    between = (Frame("job.py", 18, "train", "user", ((5, 20),), uses="wait"),)
    seconds, finding = comes_and_stays(warnings_of(run())[0], "stalled", began[0])
    assert (finding.subject, finding.severity) == ("between epochs", "critical")
    assert seconds < 400


def test_a_first_step_that_may_be_compiling_is_excused_for_ten_minutes():
    def run():
        job.look_closely()
        job._emit(ItemArrived, job.begin("train"))
        yield from job.spend("compute", 700, stack=(graph, caller))

    job = Job()
    file = "tensorflow/python/eager/polymorphic_function/atomic_function.py"
    graph = Frame(file, 1, "call", "framework")
    caller = Frame("job.py", 11, "train", "user", ((5, 20), (10, 13)))
    seconds, _ = comes_and_stays(warnings_of(run())[0], "stalled", 10)
    assert seconds == pytest.approx(600, abs=5)


def _one_job_of_each_check():
    """And of each workload that it applies to."""
    kinds = {check.kind for check in CHECKS}
    found = {}
    for case in CASES.values():
        if case.expect in kinds and case.severity != "info":
            found.setdefault((case.expect, "service" in case.file.name), case.name)
    return [(*key, name) for key, name in found.items()]


def requests(job, seconds):
    end = job.now + seconds
    while job.now < end:
        yield from job.spend("compute", 0.5)
        yield from job.spend("python", 50, uses="wait")


@pytest.mark.parametrize(("kind", "is_service", "name"), _one_job_of_each_check())
def test_a_real_jobs_fault_is_found_when_it_begins_after_two_healthy_days(kind, is_service, name):
    def run():
        job.period = 1200
        yield from requests(job, 2 * DAY) if is_service else hours(job, 48)
        yield from recordings.ticks(name, delay=job.now)

    job = Job(memory=recordings.load(name)[0].usage.resident_bytes)
    case, replay = CASES[name]._replace(lines=recordings.marked_lines(name)), recordings.Replay()
    moments = replay.play(recordings.accounted(run()))
    grades = [grade(case, list(map(dataclasses.asdict, found))) for found in moments]
    assert [verdict for verdict, _ in itertools.groupby(each for each, _ in grades)] == [
        "silent",
        "right",
    ], grades[-1]
