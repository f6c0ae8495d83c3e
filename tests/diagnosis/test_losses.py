"""No large loss goes without a finding, while a job runs or when it has ended."""

import pytest
import recordings
from cases import cases
from simulation import LINES, Job

from tfmetrics._diagnosis._losses import LOSSES
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._types._ending import Ending
from tfmetrics._types._status import Run

RUN, SUCCESS = Run("job.py", 1, "host", 0.0, {}, {}), Ending("exit", "success")
EXPLAINS = {check.kind: check.explains for check in CHECKS}


def unexplained(seconds, whole, findings):
    explained = {activity for each in findings for activity in EXPLAINS[each.kind]}
    return {each for each in LOSSES if seconds[each] > 0.21 * whole} - explained


@pytest.mark.parametrize("name", cases())
def test_every_recorded_loss_of_a_fifth_has_a_finding(name):
    replay, samples = recordings.Replay(), recordings.load(name)
    for now, findings in zip(samples, replay.play(samples), strict=True):
        start = min(samples, key=lambda each: abs(now.time - 30 - each.time))
        if start.job.warm_up and now.time - start.time > 28 and "device" not in now.job.blind:
            spent = {each: now.job.time[each] - start.job.time[each] for each in LOSSES}
            assert not unexplained(spent, now.time - start.time, findings), now.time
    ended = replay.monitor.status(RUN, SUCCESS)
    working = ended.wall_seconds - ended.time["startup"] - ended.time["idle"]
    for route in ended.recent.requests:  # these are judged by their own parts instead
        if route.time["python"] + route.time["waiting"] > 0.21 * route.seconds + 0.02 * route.count:
            assert ended.all_findings()
    if working > 3 and "device" not in now.job.blind and not ended.requests:
        assert not unexplained(ended.time, working, ended.all_findings())
    assert replay.monitor._faults == {}


def run(work, ending=SUCCESS):
    job, replay = Job(), recordings.Replay()
    job.period = 2
    for _ in replay.play(recordings.accounted(work(job))):
        pass
    return replay.monitor.status(RUN, ending)


def test_a_short_run_is_judged_at_its_end():
    def work(job):
        return job.epoch(12, input=1.0, compute=0.01)

    assert run(work, ending=None).state != "healthy"
    status = run(work)
    (finding,) = status.findings
    assert (finding.kind, finding.severity) == ("input_bound", "warning")
    assert finding.location.line == LINES["input"]
    assert "many times as fast" in finding.summary
    assert "Main problem: Waiting for input" in str(status)


def test_a_run_of_two_seconds_is_too_short_to_judge():
    status = run(lambda job: job.epoch(3, input=0.7, compute=0.01))
    assert status.findings == ()
    assert "too short to judge" in str(status)


def test_findings_state_their_gain_and_are_ranked_by_it():
    status = run(lambda job: job.epoch(100, input=0.25, python=0.5, compute=0.25))
    gains = [(each.kind, each.evidence["speedup"]) for each in status.findings]
    assert gains == [
        ("python_bound", pytest.approx(2, rel=0.05)),
        ("input_bound", pytest.approx(4 / 3, rel=0.05)),
    ]


def test_a_loss_that_happened_once_is_named_but_is_no_warning():
    def work(job):
        yield from job.epoch(40, compute=1.0)
        yield from job.spend("checkpoint", 14)
        yield from job.epoch(4, compute=1.0)

    status = run(work)
    (finding,) = status.findings
    assert (finding.severity, finding.location.line) == ("info", LINES["checkpoint"])
    assert "Largest loss: Too much time in checkpoints" in str(status)


def test_a_pause_that_is_small_beside_the_whole_run_is_forgotten():
    def work(job):
        yield from job.epoch(40, compute=1.0)
        yield from job.spend("checkpoint", 14)
        yield from job.epoch(200, compute=1.0)

    status = run(work)
    assert status.all_findings() == []
    assert "run with --profile" in str(status)


def test_the_time_left_follows_a_slowdown():
    def work(job):
        loop = job.begin("train", 1000)
        for number in range(440):
            yield from job.step(loop, compute=0.5 if number < 400 else 1.5)

    left = run(work, ending=None).progress
    assert left.seconds_left == pytest.approx((left.total - left.done) * 1.5, rel=0.1)
