import dataclasses
import itertools
import json
import pickle

import pytest
import recordings

import tfmetrics
from tfmetrics._diagnosis import _history
from tfmetrics._diagnosis._check import Check, Mutes
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._report import _files
from tfmetrics._types._observations import JobSnapshot, Observation, Usage
from tfmetrics._types._status import Run

RUN = Run("job.py", 1, "host", 0.0, {}, {})
SLOW = "loader_without_tf_data"
BAD_LOSS = recordings.load("learning_rate_too_high")[-1].job.bad_loss


def going_on(sample, moments):
    """The job of this sample makes healthy steps from now on."""
    before = sample.job
    for seconds in moments:
        time = {**before.time, "compute": before.time["compute"] + seconds}
        steps = {"train": before.steps["train"] + int(60 * seconds)}
        now = sample.time + seconds
        training = dataclasses.replace(
            before, time=time, steps=steps, last_step=now, classified_samples=()
        )
        yield dataclasses.replace(sample, time=now, job=training)


def active(replay):
    return list(replay.monitor.metrics()[0].cells)


def test_a_finding_is_a_metric_and_moves_to_the_past_when_its_cause_goes():
    replay, samples = recordings.Replay(), recordings.load(SLOW)
    *_, (finding,) = replay.play(samples)
    assert active(replay) == [("input_bound", "warning", "load")]
    *_, now = replay.play(going_on(samples[-1], range(2, 62, 2)))
    (past,) = replay.monitor.findings()[1]
    assert (now, active(replay)) == ([], [])
    assert (past.severity, past.location) == ("warning", finding.location)


@pytest.mark.parametrize(
    ("mute", "severity"),
    [("input_bound", "info"), ("input_bound:load", "info"), ("input_bound:other", "warning")],
)
def test_a_muted_finding_counts_as_info(mute, severity):
    replay = recordings.Replay()
    *_, (found,) = replay.play(recordings.load(SLOW))
    (shown,), _ = replay.monitor.findings(Mutes.parse([mute], CHECKS))
    assert (found.severity, shown.severity) == ("warning", severity)


def test_a_mute_holds_for_its_own_page_or_while_its_server_runs(python):
    code = """
        import tfmetrics
        tfmetrics.record_step(loss=float("nan"))
        while b'severity="info"' not in tfmetrics.render(mute="loss_not_finite"):
            pass
        assert b'severity="critical"' in tfmetrics.render()
        print(tfmetrics.findings()[0].severity)
        with tfmetrics.start(0, mute="loss_not_finite"):
            print(tfmetrics.findings()[0].severity)
        print(tfmetrics.findings()[0].severity)
        """
    assert python(code).succeeds().stdout.split() == ["critical", "info", "critical"]


def test_a_check_that_fails_is_logged_once_and_counted_and_the_others_go_on(caplog):
    replay = recordings.Replay([Check("broken", "", "", "", lambda window: 1 / 0), *CHECKS])
    *_, (finding,) = replay.play(samples := recordings.load(SLOW))
    assert finding.kind == "input_bound"
    assert replay.monitor.metrics()[1].cells == {("broken",): len(samples)}
    assert caplog.text.count("ZeroDivisionError") == 1


def test_a_source_that_fails_keeps_its_figures_and_is_a_blind_spot(caplog):
    replay, samples = recordings.Replay(), recordings.load(SLOW)
    list(replay.play(samples[:-1]))
    replay.monitor._sources["job"] = lambda since: 1 / 0
    (found,) = replay.play(samples[-1:])
    status = replay.monitor.status(RUN)
    assert status.steps == samples[-2].job.steps
    assert [each.kind for each in found] == ["input_bound"]
    assert "cannot read its job data" in " ".join(status.blind_spots)


def test_a_share_that_wavers_about_its_threshold_raises_one_finding_once():
    def wavering(sample):
        for second in range(2, 600, 2):
            before, share = sample.job, 0.24 if second // 40 % 2 else 0.15
            time = dict(before.time)
            time["input"] += 2 * share
            time["compute"] += 2 * (1 - share)
            steps = {"train": before.steps["train"] + 40}
            training = dataclasses.replace(before, time=time, steps=steps)
            yield (sample := dataclasses.replace(sample, time=sample.time + 2, job=training))

    replay, samples = recordings.Replay(), recordings.load(SLOW)
    list(replay.play(samples))
    states = {replay.monitor.status(RUN).state for _ in replay.play(wavering(samples[-1]))}
    assert states == {"problem"}


def test_reading_changes_nothing():
    read, unread = recordings.Replay(), recordings.Replay()
    for _ in zip(*(each.play(recordings.load(SLOW)) for each in (read, unread)), strict=True):
        read.monitor.status(RUN)
    assert read.monitor.status(RUN).timeline == unread.monitor.status(RUN).timeline
    assert active(read) == active(unread) != []


@pytest.mark.slow
def test_a_month_is_remembered_whole_in_bounded_space_and_makes_a_small_report():
    history, month = _history.History(), 30 * 86400
    for now in range(20, month + 1, 20):
        time = dict.fromkeys(JobSnapshot().time, now / 9)
        training = JobSnapshot(
            time, {"train": now * 71}, last_step=now, loss=1 / now, epoch=now // 60
        )
        history.keep(Observation(now, training, usage=Usage(resident_bytes=2**36 + now)))
    replay = recordings.Replay()
    replay.monitor._history, replay.sample = history, Observation(month + 1, training)
    status = replay.monitor.status(RUN)
    times = status.timeline["time"]
    assert 300 < len(times) < 800
    assert times[0] == 20
    assert max(after - before for before, after in itertools.pairwise(times)) < month / 200
    assert len(pickle.dumps(history)) < 500_000
    # The table of metrics takes at most another 600 kB.
    assert len(_files.encode(status.as_json(), "run.html")) < 400_000


def test_every_server_and_findings_share_one_monitor(python):
    code = """
        import json, tfmetrics, urllib.request
        servers = [tfmetrics.start(0), tfmetrics.start(0, labels={"a": "b"})]
        tfmetrics.record_step(loss=float("inf"))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        answers = [json.load(direct.open(s.url.replace("metrics", "api/status"))) for s in servers]
        times = [each["timeline"]["time"][0] for each in answers]
        print(json.dumps([times, tfmetrics.status().timeline["time"][0]]))
        assert [each.kind for each in tfmetrics.findings()] == ["loss_not_finite"]
        """
    times, own = json.loads(python(code).succeeds().stdout)
    assert times == [own, own]


def test_a_status_is_an_immutable_value():
    status = tfmetrics.status()
    assert pickle.loads(pickle.dumps(status)) == status
    with pytest.raises(TypeError):
        status.time["idle"] = 0


@pytest.mark.parametrize(
    "name", [SLOW, "learning_rate_too_high", "pause_between_stages_of_one_loop"]
)
def test_reading_the_status_between_ticks_changes_no_later_status(name):
    """Each reading here sees a moment that no tick does: an idle job with a NaN loss."""

    def statuses(reads):
        replay = recordings.Replay()
        for _ in replay.play(recordings.load(name)):
            status, sample = replay.monitor.status(RUN), replay.sample
            yield status.state, status.time, [each.kind for each in status.all_findings()]
            time = {**sample.job.time, "idle": sample.job.time["idle"] + 100}
            for bad_loss in (None, BAD_LOSS) if reads else ():
                training = dataclasses.replace(sample.job, time=time, bad_loss=bad_loss)
                replay.sample = dataclasses.replace(sample, time=sample.time + 100, job=training)
                replay.monitor.status(RUN)

    assert list(statuses(reads=True)) == list(statuses(reads=False))
