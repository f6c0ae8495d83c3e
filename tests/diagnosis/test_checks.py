"""Every check, on the recorded events and stacks of real jobs. `make recordings` renews them."""

import dataclasses

import pytest
import recordings
from cases import cases
from judging import grade

from tfmetrics._diagnosis._active_findings import HYSTERESIS
from tfmetrics._diagnosis._window import SustainedShare, Window
from tfmetrics._diagnosis.checks import CHECKS, epoch_overhead
from tfmetrics._types._status import Run

CASES = cases()
OF_A_GPU = ("gpu_unused", "gpu_throttled", "gpu_fault")  # see test_gpus.py
RUN = Run("job.py", 1, "host", 0.0, {}, {})


@pytest.mark.parametrize("name", CASES)
def test_a_faulty_job_gets_its_cause_and_line_and_no_job_gets_a_false_alarm(name):
    replay, case = recordings.Replay(), CASES[name]._replace(lines=recordings.marked_lines(name))
    moments = replay.play(recordings.load(name))
    grades = [grade(case, list(map(dataclasses.asdict, found))) for found in moments]
    assert [why for verdict, why in grades if verdict == "false"] == []
    assert ("right", "") in grades, grades[-1]
    assert set(grades[grades.index(("right", "")) :]) == {("right", "")}, "it has to stay"
    assert replay.monitor._faults == {}


def test_each_check_of_one_process_has_a_job_with_a_fix():
    fixed = {case.expect for case in CASES.values() if case.fixes}
    assert {check.kind for check in CHECKS} - fixed == {"straggler", *OF_A_GPU}


def statuses(name):
    replay = recordings.Replay()
    return [replay.monitor.status(RUN) for _ in replay.play(recordings.load(name))]


def test_steps_of_eight_seconds_have_their_true_rate_at_every_moment():
    rates = [each.latest["step_rate"] for each in statuses("steps_of_eight_seconds")]
    known = [rate for rate in rates if rate is not None]
    assert len(known) > 5
    assert known == pytest.approx([0.125] * len(known), rel=0.02)


@pytest.mark.parametrize(
    ("name", "states"),
    [
        ("busy_loader_that_keeps_up", ["too_early", "healthy"]),
        ("finished_but_still_alive", ["too_early", "idle"]),
        ("sequence_with_validation", ["too_early", "problem"]),
    ],
)
def test_healthy_needs_running_steps_and_evidence(name, states):
    seen = dict.fromkeys(each.state for each in statuses(name))
    assert [state for state in seen if state != "starting"] == states


@pytest.mark.parametrize(("is_setup", "severity"), [(True, "info"), (False, "warning")])
def test_a_cache_that_is_full_is_not_blamed_for_the_time_that_new_iterators_take(
    is_setup, severity
):
    """Late in the first epoch, each tick gets a new iterator, and its wait is setup."""
    samples = recordings.load("long_first_epoch_into_a_cache")
    last = max(n for n, each in enumerate(samples) if each.job.steps.get("train", 0) < 500)
    filled, changed = samples[last - 4].job, samples[: last - 4]
    for opened, each in enumerate(samples[last - 4 : last + 1], 2):
        setup = is_setup * (each.job.time["input"] - filled.time["input"])
        training = dataclasses.replace(each.job, input_overhead=filled.input_overhead + setup)
        pipelines = tuple(dataclasses.replace(one, opened=opened) for one in each.pipelines)
        changed.append(dataclasses.replace(each, job=training, pipelines=pipelines))
    *_, (finding,) = recordings.Replay().play(changed)
    assert (finding.kind, finding.severity) == ("input_bound", severity)


@pytest.mark.parametrize(("share", "severity"), [(0.13, "info"), (0.3, "warning")])
def test_an_active_info_does_not_lower_the_threshold_for_a_warning(monkeypatch, share, severity):
    monkeypatch.setattr(Window, "sustained", lambda *_: SustainedShare(30, share, "warning"))
    window = Window(recordings.load("short_epochs_over_arrays"), [], hysteresis=HYSTERESIS)
    assert [each.severity for each in epoch_overhead._run(window)] == [severity]
