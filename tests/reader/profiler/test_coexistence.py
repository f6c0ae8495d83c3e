"""A profile changes nothing for the job."""

import json
from importlib.util import find_spec

import pytest
from support import TFMETRICS, by_the_clock

import tfmetrics

INTERRUPTED = "The profile was interrupted because the job used the profiler itself, or forked."
LOOP = """
import sys, time, tensorflow as tf, tfmetrics
weights, rows = tf.Variable(tf.ones([300, 300])), tf.ones([500, 300])

@tf.function
def step(x):
    with tf.GradientTape() as tape, tf.name_scope("product"):
        loss = tf.reduce_mean(x @ weights)
    weights.assign_sub(1e-6 * tape.gradient(loss, weights))

def train_until(condition):
    while not condition():
        for _ in range(20):
            step(rows)
"""


@pytest.fixture(scope="module")
def jobs(results):
    return results("weights", "beside_the_jobs_own", "forking", "two_hundred")


def with_jobs(test):
    return pytest.mark.slow(pytest.mark.xdist_group("shared profiler")(test))


@with_jobs
def test_the_weights_are_those_of_the_job_alone(jobs):
    assert jobs["weights"]["is_same"] and jobs["weights"]["profiles"]


@with_jobs
@pytest.mark.parametrize("first", ["ours", "theirs"])
def test_the_jobs_own_profile_is_whole_whichever_starts_first(jobs, first):
    assert jobs["beside_the_jobs_own"][first] == [3, INTERRUPTED]
    assert jobs["beside_the_jobs_own"]["afterwards"]["layers"]


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("tensorboard"), reason="only older TensorFlows bring it along")
def test_so_is_that_of_the_tensorboard_callback(results):
    alone, beside, ours = results("beside_tensorboard")["beside_tensorboard"]
    assert (beside, ours) == (alone, INTERRUPTED) and alone


@with_jobs
def test_a_forked_child_does_not_go_on_recording(jobs):
    assert jobs["forking"] == [0, INTERRUPTED]


@with_jobs
def test_two_hundred_profiles_leave_memory_flat_and_no_file(jobs):
    assert jobs["two_hundred"]["growth"] < 10
    assert not jobs["two_hundred"]["left"]


@pytest.mark.slow
@by_the_clock
def test_a_profile_of_many_small_ops_ends_by_its_size(results):
    assert 0.3 < results("many_small_ops")["many_small_ops"] < 3


@pytest.mark.slow
def test_the_flag_takes_one_profile_and_the_job_may_end_during_another(launch, tmp_path):
    ending = "train_until(lambda: tfmetrics.status().profile)\ntfmetrics.profile(60)\nsys.exit(7)"
    (tmp_path / "job.py").write_text(LOOP + ending)
    job = launch(*TFMETRICS, "run", "--profile", "--port=0", "--report=run.json", "job.py")
    job.ends_with(7)
    assert "tfmetrics: Compute by layer (latest profile): product " in job.stderr
    report = json.loads((tmp_path / "run.json").read_text())
    assert "MatMul" in report["profile"]["ops"][0]["name"]  # oneDNN's is _MklMatMul
    assert report["blind_spots"] == []
    assert [each.name for each in tmp_path.iterdir() if "run.json" not in each.name] == ["job.py"]


def test_one_that_cannot_start_is_one_line(python):
    job = python("import tfmetrics\nfor _ in range(2): print(tfmetrics.profile(1))").succeeds()
    reason = "TensorFlow has not been imported"
    assert job.stdout == f"No profile could be taken: {reason}.\n" * 2
    assert job.stderr == f"tfmetrics: cannot take a profile: {reason}\n"


@pytest.mark.parametrize("seconds", [0, -1, 61, float("nan"), "2", None, True])
def test_a_wrong_length_is_named(seconds):
    with pytest.raises(tfmetrics.ConfigError, match=f"seconds={seconds!r}: expected"):
        tfmetrics.profile(seconds)
