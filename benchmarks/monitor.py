"""The CPU time of the monitor beside a Keras job with 200 threads and two stand-in GPUs.

python -m benchmarks.monitor [MINUTES [WIDTH]]. The monitor's memory is full after five minutes.
Our threads also add up the probes' events. That grows with the rate of steps and not with the
machine, and benchmarks/training.py counts it against that rate. So it is given apart.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tfmetrics
from benchmarks import measure
from tfmetrics._session import current
from tfmetrics._types._events import GilSampled, OtherThreadsSampled, RegistryRead, StackSampled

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


def time_probe_events() -> list[float]:
    """Times each stretch of events, less those of the sampler and the monitor."""
    used = [0.0]

    def timed(work: Callable[..., None], sign: int) -> Callable[..., None]:
        def timed_work(*arguments: object) -> None:
            began = time.thread_time()
            work(*arguments)
            used[0] += sign * (time.thread_time() - began)

        return timed_work

    with (recorder := current().watcher().recorder).aggregator() as aggregator:
        recorder._feed = timed(recorder._feed, 1)  # type: ignore[method-assign]  # only here
        for kind in (StackSampled, GilSampled, OtherThreadsSampled, RegistryRead):
            aggregator._handlers[kind] = timed(aggregator._handlers[kind], -1)
    return used


def main(minutes: int = 6, width: int = 480) -> None:
    import keras

    from benchmarks.job import Job

    job, our_threads = Job(width), measure.start_watching()
    fed = time_probe_events()

    def clocks() -> tuple[float, ...]:
        return time.monotonic(), our_threads(), fed[0]

    marks = [clocks()]

    def after_step(batch: int, logs: object) -> None:
        if time.monotonic() - marks[-1][0] >= 60:
            marks.append(clocks())
            timer.model.stop_training = len(marks) > minutes

    timer = keras.callbacks.LambdaCallback(on_train_batch_end=after_step)
    job.step_rate(10**8, timer)
    steps = tfmetrics.status().steps["train"]
    measure.report("a step, ms", 1e3 * (marks[-1][0] - marks[0][0]) / steps, "")
    assert len(os.listdir("/proc/self/task")) > THREADS
    assert len(current().watcher().gpu_poller.gpus().every) == 2
    for minute in (1, minutes):
        wall, *used = (b - a for a, b in zip(marks[minute - 1], marks[minute], strict=True))
        threads, events = (100 * each / wall for each in used)
        detail = f"and {events:.2f} for the probes' events, so {threads:.2f} in all"
        most = 0.5 if minute > 1 else 0  # the first minute's stacks are sampled more often
        title = f"the checks, the stacks and the GPUs in minute {minute}, % of a core"
        measure.report(title, threads - events, detail, most=most)


if "GPU_STATE" in os.environ:
    main(*map(int, sys.argv[1:]))
else:
    again_with_gpus()
