import threading

import tensorflow as tf

import tfmetrics
from tfmetrics import _loops
from tfmetrics._instrumentation._event_queue import events


def test_a_loop_that_outruns_our_thread_keeps_the_queue_short_and_loses_nothing():
    longest = max(len(events) for _ in tfmetrics.steps(range(100_000)))
    assert longest <= _loops._LONGEST_QUEUE + 10
    assert tfmetrics.status().steps == {"train": 100_000}


def test_a_step_does_not_wait_for_a_reader(watcher):
    held, done = threading.Event(), threading.Event()

    def read_slowly():
        with watcher.recorder.aggregator():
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
