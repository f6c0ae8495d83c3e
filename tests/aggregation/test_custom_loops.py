import gc
import time
import weakref
from threading import Event, Thread, current_thread

import numpy as np
import pytest
import tensorflow as tf
from support import by_the_clock, series, wait_until

import tfmetrics
from tfmetrics import _native
from tfmetrics._instrumentation._sampler import StackSampler


def test_record_step_gives_the_same_series_as_keras(cells):
    for _ in range(3):
        tfmetrics.record_step(loss=tf.constant(0.5), accuracy=np.float32(1), steps=2)
        found = series(tfmetrics.render(include="/tfmetrics/model/*"))
    tfmetrics.record_step(phase="evaluate", loss=2)
    assert found["tfmetrics_model_steps_total{phase=train}"] == 6
    # The first call has no start.
    assert found["tfmetrics_model_step_duration_seconds_count{phase=train}"] == 4
    assert found["tfmetrics_model_active{phase=train}"] == 1
    assert cells("value") == {"train/loss": 0.5, "train/accuracy": 1, "evaluate/loss": 2}


@pytest.mark.parametrize(
    "arguments",
    [{"steps": -1}, {"steps": 1.5}, {"phase": "test"}, {"loss": "low"}, {"loss": np.ones(3)}],
)
def test_a_wrong_report_changes_nothing(cells, arguments):
    with pytest.raises(tfmetrics.ConfigError, match=next(iter(arguments))):
        tfmetrics.record_step(**arguments)
    assert cells("steps") == {}


@by_the_clock
def test_what_follows_the_last_step_is_not_part_of_the_steady_state():
    def batches():
        yield from range(6)
        time.sleep(0.5)  # as when TensorFlow frees an iterator

    ends = []
    for _ in tfmetrics.steps(batches()):
        time.sleep(0.05)
        ends.append(time.monotonic())
    steady = tfmetrics.status().steady
    assert steady.steps == 5
    assert sum(steady.time.values()) == pytest.approx(ends[-1] - ends[0], abs=0.2)


@pytest.mark.parametrize("is_read", [False, True])
@by_the_clock
def test_a_pause_between_two_loops_is_no_step_whether_or_not_anything_reads(cells, is_read):
    def train():
        for step in range(11):
            time.sleep(0.02)
            tfmetrics.record_step()
            began = began if step else time.monotonic()  # noqa: F821
        return time.monotonic() - began

    own = train()
    if is_read:
        tfmetrics.render()
    time.sleep(1.5)  # the pause itself
    own += train()
    assert cells("step_duration_seconds")["train"].sum == pytest.approx(own, abs=0.1)


@pytest.mark.parametrize(
    "data", [range(5), [7] * 5, tf.data.Dataset.range(5), np.ones(5)], ids=type
)
def test_steps_counts_each_item_once_in_each_epoch(cells, data):
    counted = tfmetrics.steps(data)
    for _ in range(2):
        for _ in counted:
            tfmetrics.record_step(loss=1)  # in the place of record_values
    assert len(counted) == 5
    assert cells("steps") == {"train": 10}
    assert cells("step_duration_seconds")["train"].num == 10
    assert cells("active") == {"train": False}


def test_values_belong_to_the_innermost_loop(cells):
    for _ in tfmetrics.steps(range(2)):
        for _ in tfmetrics.steps(range(3), "evaluate"):
            tfmetrics.record_values(loss=2)
        tfmetrics.record_values(loss=1)
    assert cells("steps") == {"train": 2, "evaluate": 6}
    assert cells("value") == {"train/loss": 1, "evaluate/loss": 2}


def test_progress_is_known_where_the_length_is():
    known = [tfmetrics.status().progress for _ in tfmetrics.steps(range(3))]
    assert [(each.done, each.total) for each in known] == [(0, 3), (1, 3), (2, 3)]
    assert [tfmetrics.status().progress for _ in tfmetrics.steps(iter(range(2)))] == [None] * 2


def test_an_error_of_the_data_is_the_loops_own_and_ends_it(cells):
    with pytest.raises(ZeroDivisionError):
        for _ in tfmetrics.steps(1 / number for number in (2, 1, 0)):
            pass
    assert (cells("steps"), cells("active")) == ({"train": 2}, {"train": False})


def test_steps_refuses_what_it_cannot_count():
    with pytest.raises(TypeError, match="needs an iterable, not the int"):
        tfmetrics.steps(100)
    with pytest.raises(tfmetrics.ConfigError, match=r"inside tf\.function"):
        tf.function(lambda: tfmetrics.steps(range(3)), autograph=False)()


def test_sampling_keeps_no_frame_local_or_tensor_alive(watcher):
    class Local:
        pass

    def step(batch):
        local, sampled = Local(), watcher.recorder.age()
        references.extend([weakref.ref(local), weakref.ref(batch)])
        wait_until(lambda: watcher.recorder.observe(sampled).classified_samples)
        tfmetrics.record_values(loss=batch)

    references = []
    gc.disable()  # a cycle would hold a device's memory until the next collection
    try:
        for batch in tfmetrics.steps(tf.constant(1.0) + number for number in range(3)):
            step(batch)
        del batch
        assert [each() for each in references] == [None] * 6
    finally:
        gc.enable()


def test_a_stack_from_before_the_loop_does_not_end_it(watcher, monkeypatch):
    """The sampler loses the GIL, and meanwhile the job starts its loop and reads its metrics."""
    recorder, stacks = watcher.recorder, _native.stacks
    sampler, is_read, may_go_on = StackSampler(recorder, lambda: None), Event(), Event()
    sampling = Thread(target=sampler.sample, args=(0, 0.1))

    def slow_stacks(*arguments):
        found = stacks(*arguments)
        if current_thread() is sampling:
            is_read.set()
            may_go_on.wait()
        return found

    monkeypatch.setattr(_native, "stacks", slow_stacks)
    recorder.catch_up()
    sampling.start()
    is_read.wait()
    for _ in range(2):
        tfmetrics.record_step()
        found = series(tfmetrics.render(include="/tfmetrics/model/*"))
        may_go_on.set()
        sampling.join()
    assert found["tfmetrics_model_step_duration_seconds_count{phase=train}"] == 1
