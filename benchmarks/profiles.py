"""What one profile costs a Keras job in all, and what keeping the lines costs it."""

import bisect
import statistics
import time

import keras

from benchmarks import measure
from benchmarks.job import Job
from tfmetrics import _watching

ROUNDS = 5

measure.start_watching()
keep, keeping = _watching._monitor._lines.keep, [0.0]


def timed_keep(training: object) -> None:
    began = time.thread_time()
    keep(training)  # type: ignore[arg-type]  # passed on
    keeping[0] += time.thread_time() - began


def seconds_lost(job: Job) -> float:
    """From the start of a profile until it has been read, against the steps before and after."""
    ends: list[float] = []
    marks: list[float] = []
    takings = []

    def after_step(batch: int, logs: object) -> None:
        ends.append(now := time.monotonic())
        if not marks and now - ends[0] > 1.5:
            marks.append(now)
            takings.append(_watching.profiler().take(None))
        elif len(marks) == 1 and takings[0].done.is_set():
            marks.append(now)
        timer.model.stop_training = len(marks) == 2 and now - marks[1] > 1.5

    timer = keras.callbacks.LambdaCallback(on_train_batch_end=after_step)
    job.step_rate(10**8, timer)
    assert takings[0].profiled
    during = bisect.bisect(ends, marks[1]) - bisect.bisect(ends, marks[0])
    usual = (ends[-1] - ends[0] - (marks[1] - marks[0])) / (len(ends) - 1 - during)
    return marks[1] - marks[0] - during * usual


_watching._monitor._lines.keep = timed_keep  # type: ignore[method-assign]  # only here
began = time.monotonic()
for width in (32, 2048):
    job = Job(width)
    lost = [seconds_lost(job) for _ in range(ROUNDS)]
    title = f"seconds lost to a profile, at {job.step_rate(50):.0f} steps a second"
    measure.report(title, statistics.median(lost), f"at most {max(lost):.2f}", most=1)
share = 100 * keeping[0] / (time.monotonic() - began)
measure.report("keeping the lines, % of a core", share, "", most=0.05)
