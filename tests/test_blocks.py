"""`watch()` and `compare()` in a script. tests/report/test_notebook.py has them in a kernel."""

import re
import threading
import time

import flask
import pytest
import tensorflow as tf
from support import TFMETRICS, by_the_clock

import tfmetrics
from tfmetrics._diagnosis._baseline import Baseline
from tfmetrics._diagnosis._monitor import Monitor
from tfmetrics._types._gpus import GpuReading, Gpus
from tfmetrics._types._observations import Observation, Usage

pytestmark = pytest.mark.usefixtures("session")


def train(steps, loss=1.0, seconds=0.0):
    with tfmetrics.watch() as block:
        for _ in tfmetrics.steps(range(steps)):
            time.sleep(seconds)
            tfmetrics.record_values(loss=loss)
    return block


def kinds(block):
    return [each.kind for each in block.status.all_findings()]


def test_a_block_has_only_its_own_steps_time_and_findings(capsys):
    first = train(5, loss=float("nan"))
    began = time.monotonic()
    second = train(3)
    seconds = time.monotonic() - began
    assert (first.status.steps, kinds(first)) == ({"train": 5}, ["loss_not_finite"])
    assert (second.status.steps, kinds(second)) == ({"train": 3}, [])
    assert 0 < second.status.wall_seconds < seconds
    assert second.status.run.started_at > first.status.run.started_at
    assert "Time breakdown (this block)" in str(second)
    assert tfmetrics.status().steps == {"train": 8}
    assert capsys.readouterr().out == ""


def test_calls_after_training_are_inference_and_only_new_traces_count():
    score = tf.function(lambda x: x * 2)
    train(3)
    score(tf.ones(1))
    with tfmetrics.watch() as block:
        for size in (1, 1, 2, 2):
            score(tf.ones(size))
    status = block.status
    assert (status.workload, status.traces, status.steps) == ("inference", 1, {})
    assert [each.count for each in status.calls] == [4]


def test_an_earlier_compilation_does_not_count():
    compiled = tf.function(lambda x: x * 3, jit_compile=True)
    compiled(tf.ones(1))
    with tfmetrics.watch() as block:
        compiled(tf.ones(2))
    assert block.status.compilations == 1


def test_blocks_nest_and_a_status_is_live_until_its_block_ends(session):
    with tfmetrics.watch() as outer:
        tfmetrics.record_step()
        inner = train(2)
        assert (outer.status.steps, outer.status.ending) == ({"train": 3}, None)
    tfmetrics.record_step()
    assert (inner.status.steps, outer.status.steps) == ({"train": 2}, {"train": 3})
    assert outer.status.state == "finished"
    assert session.watcher().recorder.followers == ()


def test_a_block_counts_the_steps_of_other_threads():
    with tfmetrics.watch() as block:
        thread = threading.Thread(target=lambda: list(tfmetrics.steps(range(4))))
        thread.start()
        thread.join()
    assert block.status.steps == {"train": 4}


def test_a_block_has_the_requests_that_end_in_it():
    app, seen = flask.Flask("shop"), []

    @app.get("/items/<int:number>")
    def item(number):
        with tfmetrics.watch() as inner:
            seen.append(inner.status.requests_in_progress)
        return "", 500 if number == 0 else 200

    def get(*numbers):
        with tfmetrics.watch() as block:
            for number in numbers:
                app.test_client().get(f"/items/{number}").close()
        return block.status

    get(0, 0)
    status = get(1, 2, 0)
    assert [(each.count, each.errors) for each in status.requests] == [(3, 1)]
    assert status.metrics()["tfmetrics/requests/items_int_number/count"] == 3
    assert (status.workload, status.requests_in_progress, set(seen)) == ("inference", 0, {1})


def test_an_exception_passes_through_and_only_the_blocks_own_is_its_ending():
    try:
        with tfmetrics.watch() as failed:
            tfmetrics.record_step()
            raise KeyError("shard")
    except KeyError:
        retried = train(1)
    assert (failed.status.ending.exception, failed.status.ending.unsaved_steps) == (
        "KeyError",
        None,
    )
    assert retried.status.ending.outcome == "success"


def test_a_fault_of_ours_does_not_reach_the_program(monkeypatch, session, caplog):
    monkeypatch.setattr(Monitor, "status", lambda *_: 1 / 0)
    block = train(1)
    assert "cannot measure a block" in caplog.text and "without a status" in repr(block)
    assert session.watcher().recorder.followers == ()
    with pytest.raises(tfmetrics.Error, match="was not measured"):
        _ = block.status


def test_mistakes_are_named(tmp_path):
    with pytest.raises(tfmetrics.ConfigError, match="has not begun"):
        _ = tfmetrics.watch().status
    block = train(1)
    with pytest.raises(tfmetrics.ConfigError, match="entered before"), block:
        pass
    with pytest.raises(tfmetrics.ConfigError, match=r"cannot write .*No such file"):
        block.save(tmp_path / "missing/report.html")
    with pytest.raises(TypeError, match=r"new: expected .* not the dict given"):
        tfmetrics.compare(block, block.status.metrics())
    with pytest.raises(TypeError, match="expected True or False"):
        tfmetrics.watch(show="no")


@by_the_clock
def test_blocks_statuses_and_reports_can_be_compared(tmp_path):
    slow, fast = train(5, seconds=0.05), train(5)
    slow.save(tmp_path / "slow.html")
    differences = tfmetrics.compare(slow, fast)
    assert differences.as_json()["step"]["percent"] < -50
    assert re.match(r"A step took .* less time", str(differences))
    assert re.search(r"old: .* per step.*new: .*<pre.*A step took", differences._repr_html_())
    assert str(tfmetrics.compare(tmp_path / "slow.html", fast.status)) == str(differences)
    assert "the new result has fewer than two" in str(tfmetrics.compare(slow, train(0)))


def test_the_commands_read_a_saved_block(launch, tmp_path):
    train(4).save(tmp_path / "block.json")
    assert "4 train steps" in launch(*TFMETRICS, "show", "block.json").succeeds().stdout
    launch(*TFMETRICS, "compare", "block.json", "block.json", "--fail-over", 1).succeeds()


def test_when_disabled_the_block_only_runs(python):
    code = """
        import tfmetrics
        with tfmetrics.watch() as block:
            tfmetrics.record_step()
        print(block)
        """
    job = python(code, env={"TFMETRICS_DISABLE": "1"}).succeeds()
    assert "TFMETRICS_DISABLE is set" in job.stdout and job.stderr == ""


def test_a_child_that_is_forked_in_a_block_can_leave_it(python):
    code = """
        import os, tfmetrics
        with tfmetrics.watch() as block:
            child = os.fork()
            tfmetrics.record_step(steps=1 if child else 5)
        if child:
            print(os.waitpid(child, 0)[1], block.status.steps["train"])
        """
    job = python(code).succeeds()
    assert job.stdout == "0 1\n" and "tfmetrics:" not in job.stderr


def test_an_earlier_peak_of_memory_gpu_time_and_stop_are_not_the_blocks():
    def gpu(utilization, joules):
        return [(0, GpuReading("uuid", "T4", {}, utilization, joules=joules))]

    gpus = Gpus().after(1, gpu(1.0, 10), "").after(9, gpu(1.0, 100), "")
    usage = Usage(resident_bytes=10, peak_bytes=90)
    baseline = Baseline(Observation(0, usage=usage, gpus=gpus, blind={"stopped": "5 s"}))

    peaks = [Usage(resident_bytes=n, peak_bytes=peak) for n, peak in [(30, 90), (20, 90), (5, 95)]]
    assert [baseline.usage(each).peak_bytes for each in peaks] == [30, 30, 95]
    (own,) = baseline.gpus(gpus.after(4, gpu(0.25, 130), "")).every
    assert (own.seconds, own.busy_seconds, own.joules) == (4, 1, 30)
    assert baseline.blind({"stopped": "5 s", "backend": "jax"}) == {"backend": "jax"}
    assert baseline.blind({"stopped": "8 s"}) == {"stopped": "8 s"}
