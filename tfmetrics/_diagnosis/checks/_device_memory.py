"""The part of `memory_growth` that watches TensorFlow's allocator on a GPU."""

from itertools import pairwise

from tfmetrics._diagnosis._recurrence import split
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration, size

SPANS = (4 * 3600, 3600, 900, 300, 120, 60)
MIN_BYTES = 32 * 2**20
ADVICE = (
    "Look for a list or dict that gains a tensor at each step, because a tensor stays on its "
    "device. Store float(tensor) instead, or keep only the latest items."
)


def growth(window: Window) -> Finding | None:
    """An info finding if GPU memory grows steadily. The caller sets the final severity."""
    capacity = sum(each.now.memory_total or 0 for each in window.now.gpus.own)
    for span in window.elapsed_spans(SPANS) if capacity else ():
        if not (bounds := split(window.points, span, parts=4)):
            continue
        # Compare minimums, because a step's activations are far larger than a leak.
        floors = [_minimum(window, before.time, after.time) for before, after in pairwise(bounds)]
        grown, slowest = floors[-1] - floors[0], min(b - a for a, b in pairwise(floors))
        if window.exceeds(grown, MIN_BYTES) and window.exceeds(slowest, grown / len(bounds)):
            rate = grown / (bounds[-2].time - bounds[0].time)
            used = floors[-1] + rate * (bounds[-1].time - bounds[-2].time)
            left = max(0.0, capacity - used) / rate
            summary = (
                f"GPU memory in use grew by {size(rate * 60)}/min over the last {duration(span)}, "
                f"to about {size(used)}. At that rate the GPU is out of memory within "
                f"{duration(left)}."
            )
            evidence = {"bytes_per_second": rate, "seconds_left": left}
            return Finding("memory_growth", "info", "GPU", summary, ADVICE, None, evidence)
    return None


def _minimum(window: Window, begin: float, end: float) -> int:
    return min(each.device_memory or 0 for each in window.points if begin <= each.time <= end)
