"""The CPU time of the Monitor beside a Keras job with 200 threads and two stand-in GPUs.

python -m benchmarks.monitor [MINUTES [WIDTH]]. The Monitor's memory is full after five minutes.
The sampler also adds up the events of each step, so its share falls with a wider model.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tfmetrics
from benchmarks import measure
from tfmetrics import _watching
from tfmetrics._host._repeating import Wait

THREADS = 200
DRIVER = Path(__file__).parents[1] / "tests/gpus/driver.c"
FIGURES = "utilization used total milliwatts millijoules celsius reasons corrected uncorrected"


def again_with_gpus() -> None:
    """A library's folder has to be known when the process starts."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("libnvidia-ml.so.1", "libcuda.so.1"):
            subprocess.run(["cc", "-shared", "-fPIC", "-o", f"{folder}/{name}", DRIVER], check=True)
        for name in FIGURES.split():
            for device in (0, 1):
                Path(folder, f"{device}.{name}").write_text("0")
        env = {**os.environ, "LD_LIBRARY_PATH": folder, "GPU_STATE": folder, "CUDA_ORDER": "01"}
        env |= {"TF_NUM_INTRAOP_THREADS": "2", "TF_NUM_INTEROP_THREADS": str(THREADS)}
        command = [sys.executable, "-m", "benchmarks.monitor", *sys.argv[1:]]
        subprocess.run(command, check=True, env=env)


def time_gpu_rounds() -> list[float]:
    poller, used = _watching._life.gpu_poller, [0.0]
    one_round = poller._round

    def timed_round() -> Wait | None:  # each has a thread of its own
        wait = one_round()
        used[0] += time.thread_time()
        return wait

    poller._round = timed_round  # type: ignore[method-assign]  # only here
    return used


def main(minutes: int = 6, width: int = 480) -> None:
    import keras

    from benchmarks.job import Job

    job, polled = Job(width), time_gpu_rounds()
    monitor, sampler = measure.start_watching()
    marks = [(time.monotonic(), monitor(), sampler(), polled[0])]

    def after_step(batch: int, logs: object) -> None:
        if time.monotonic() - marks[-1][0] >= 60:
            marks.append((time.monotonic(), monitor(), sampler(), polled[0]))
            timer.model.stop_training = len(marks) > minutes

    timer = keras.callbacks.LambdaCallback(on_train_batch_end=after_step)
    job.step_rate(10**8, timer)
    steps = tfmetrics.status().steps["train"]
    measure.report("a step, ms", 1e3 * (marks[-1][0] - marks[0][0]) / steps, "")
    assert len(os.listdir("/proc/self/task")) > THREADS
    assert len(_watching._life.gpu_poller.gpus().every) == 2
    for minute in (1, minutes):
        wall, *used = (b - a for a, b in zip(marks[minute - 1], marks[minute], strict=True))
        checks, stacks, gpus = (100 * each / wall for each in used)
        detail = f"{checks:.2f} for the checks, {stacks:.2f} for the stacks, {gpus:.2f} for GPUs"
        most = 0.5 if minute > 1 else 0  # the first minute's stacks are sampled more often
        title = f"the Monitor in minute {minute}, % of a core"
        measure.report(title, checks + stacks + gpus, detail, most=most)


if "GPU_STATE" in os.environ:
    main(*map(int, sys.argv[1:]))
else:
    again_with_gpus()
