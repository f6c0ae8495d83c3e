"""How soon the monitor finds a fault that only the registry shows, as the registry grows."""

import itertools
import subprocess
import sys
import time

import tfmetrics
from benchmarks import measure


def recompile(cells: int) -> None:
    """Prints the seconds to the finding, and the mean time between the monitor's samples."""
    import tensorflow as tf

    measure.fill_registry(cells)
    step = tf.function(tf.reduce_sum, jit_compile=True, input_signature=[tf.TensorSpec([None])])
    began = time.monotonic()
    for size in tfmetrics.steps(itertools.count(1)):
        step(tf.ones(size))
        if size % 10 == 0 and any(each.kind == "recompiling" for each in tfmetrics.findings()):
            break
        assert time.monotonic() - began < 120, "it was not found"
    seconds = time.monotonic() - began
    times = tfmetrics.status().as_json()["timeline"]["time"][:-1]  # the last is this call's own
    print(seconds, (times[-1] - times[0]) / (len(times) - 1))


def in_fresh_process(cells: int) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.large_registry", str(cells)]
    return list(map(float, subprocess.check_output(command).split()))


if sys.argv[1:]:
    recompile(int(sys.argv[1]))
else:
    names = ["time to find recompiling", "time between the monitor's samples"]
    for name, large, small in zip(names, *map(in_fresh_process, (100_000, 0)), strict=True):
        detail = f"{large:.2f} / {small:.2f} s"
        measure.report(f"{name}: with 100,000 more cells / without", large / small, detail)
