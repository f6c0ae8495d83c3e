import threading

import pytest
import tensorflow as tf

import tfmetrics
from tfmetrics import _watching
from tfmetrics._training._journal import MOST_NOTES, Journal
from tfmetrics._training._recorder import Recorder
from tfmetrics.keras import MetricsCallback


def keras_steps(count):
    callback = MetricsCallback()
    for batch in range(count):
        callback.on_train_batch_begin(batch)
        callback.on_train_batch_end(batch, {"loss": 1.0})
        yield


def values(count):
    for _ in range(count):
        yield tfmetrics.record_values(loss=1.0)


@pytest.mark.parametrize(
    ("loop", "steps"),
    [(keras_steps, 1000), (lambda count: tfmetrics.steps(range(count)), 1000), (values, 0)],
)
def test_notes_that_nobody_reads_stay_few_and_none_is_lost(monkeypatch, loop, steps):
    unread = Recorder(_watching._recorder.clock, lambda: 0)
    monkeypatch.setattr(_watching, "recorder", lambda: unread)
    assert 100 < max(len(unread.lock.notes) for _ in loop(1000)) <= MOST_NOTES + 1
    assert unread.observe(0).steps == {"train": steps}


def test_a_step_does_not_wait_for_a_reader():
    held, done = threading.Event(), threading.Event()

    def read_slowly():
        with _watching._recorder.lock:
            held.set()
            was_in_time.append(done.wait(30))

    was_in_time, reader = [], threading.Thread(target=read_slowly)
    for number in tfmetrics.steps(tf.data.Dataset.range(10)):
        if number == 0:
            reader.start()
            held.wait()
        tfmetrics.record_values(loss=number)
        if number == 9:
            done.set()
    reader.join()
    assert (was_in_time, tfmetrics.status().steps["train"]) == ([True], 10)


def test_an_interrupt_reaches_the_host_and_leaves_the_lock_free():
    def interrupted(now, detail):
        raise KeyboardInterrupt

    journal, taken = Journal(lambda: 0), []
    journal.note((interrupted, 0, None))
    with pytest.raises(KeyboardInterrupt):
        journal.work_off()
    (other := threading.Thread(target=lambda: taken.append(journal.wait_briefly()))).start()
    other.join()
    assert taken == [True]
