"""The CPU time of the Monitor and its sampler beside a Keras job, until its memory is full."""

import time

import keras

from benchmarks import measure
from benchmarks.job import Job

job, (monitor, sampler) = Job(), measure.start_watching()
marks = [(time.monotonic(), monitor(), sampler())]


def after_step(batch: int, logs: object) -> None:
    if time.monotonic() - marks[-1][0] >= 60:
        marks.append((time.monotonic(), monitor(), sampler()))
        timer.model.stop_training = len(marks) > 6


timer = keras.callbacks.LambdaCallback(on_train_batch_end=after_step)
job.step_rate(10**8, timer)
for minute in (1, 6):
    wall, *used = (b - a for a, b in zip(marks[minute - 1], marks[minute], strict=True))
    checks, stacks = (100 * each / wall for each in used)
    detail = f"{checks:.2f} for the checks, {stacks:.2f} for the stacks"
    most = 0.5 if minute > 1 else 0  # the first minute's stacks are sampled more often
    measure.report(
        f"the Monitor in minute {minute}, % of a core", checks + stacks, detail, most=most
    )
