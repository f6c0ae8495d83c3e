"""What one profile costs a Keras job in all, and what keeping the lines costs it."""

import bisect
import statistics
import threading
import time

import keras

from benchmarks import measure
from benchmarks.job import Job
from tfmetrics._session import current

ROUNDS = 5

measure.start_watching()
keep, keeping = current().watcher().monitor._lines.keep, [0.0]


def timed_keep(job: object) -> None:
    began = time.thread_time()
    keep(job)  # type: ignore[arg-type]  # passed on
    keeping[0] += time.thread_time() - began


def profile_during(job: Job) -> tuple[float, list[float]]:
    """A step's usual time, and the time lost from the start of each profile until it is read."""
    ends: list[float] = []
    spans: list[tuple[float, float]] = []

    def take_profiles() -> None:
        while len(ends) < 10:
            time.sleep(0.1)
        for _ in range(ROUNDS):
            began, taking = time.monotonic(), current().watcher().profiler.take(None)
            assert taking.done.wait(120) and taking.profiled
            spans.append((began, time.monotonic()))
            time.sleep(2)
        timer.model.stop_training = True

    timer = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: ends.append(time.monotonic())
    )
    threading.Thread(target=take_profiles, daemon=True).start()
    job.step_rate(10**8, timer)
    during = [(b - a, bisect.bisect(ends, b) - bisect.bisect(ends, a)) for a, b in spans]
    seconds, steps = map(sum, zip(*during, strict=True))
    usual = (ends[-1] - ends[0] - seconds) / (len(ends) - 1 - steps)
    return usual, [seconds - steps * usual for seconds, steps in during]


current().watcher().monitor._lines.keep = timed_keep  # type: ignore[method-assign]  # only here
began = time.monotonic()
for width in (32, 1024):
    usual, lost = profile_during(Job(width))
    title = f"seconds lost to a profile, with steps of {usual * 1000:.1f} ms"
    measure.report(title, statistics.median(lost), f"at most {max(lost):.2f}", most=1)
share = 100 * keeping[0] / (time.monotonic() - began)
measure.report("keeping the lines, % of a core", share, "", most=0.05)
