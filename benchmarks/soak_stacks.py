"""python -m benchmarks.soak_stacks [SECONDS]: samples the stacks of a job that makes garbage cycles
and threads without pause. With sys._current_frames() alone, that deadlocks Python 3.10, and 3.11
before 3.11.12. Needs no TensorFlow. Fails if the job ever stands still for 20 s."""

import faulthandler
import gc
import platform
import sys
import threading
import time

import tfmetrics
from tfmetrics import _native


class Garbage:
    """Freeing it takes the interpreter's lock on its list of threads."""

    def __init__(self) -> None:
        self.cycle, self.local = self, threading.local()
        self.local.value = 1


def litter(depth: int) -> None:
    Garbage()
    if depth:
        litter(depth - 1)


def main(seconds: float) -> None:
    samples = [0]

    def sample() -> None:  # beside the monitor's own, and far more often
        while True:
            _native.sleep(0.001)
            _native.stacks(None)
            samples[0] += 1

    gc.set_threshold(5)
    threading.Thread(target=sample, daemon=True).start()
    deadline = time.monotonic() + seconds
    for _ in tfmetrics.steps(iter(lambda: time.monotonic() < deadline, False)):
        faulthandler.dump_traceback_later(20, exit=True)
        threads = [threading.Thread(target=litter, args=[30]) for _ in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    made = 8 * tfmetrics.status().steps["train"]
    print(f"Python {platform.python_version()}: {samples[0]:,} samples beside {made:,} threads.")


main(float(sys.argv[1]) if sys.argv[1:] else 600)
