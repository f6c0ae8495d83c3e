"""`memory_growth` on a device, by what TensorFlow's allocator has in use."""

from itertools import pairwise

from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration, size

SPANS = (4 * 3600, 3600, 900, 300, 120, 60)
LEAST_BYTES = 32 * 2**20
ADVICE = (
    "Look for a list or dict that gains a tensor at each step, since a tensor stays on its device. "
    "Keep float(tensor) or only the latest items."
)


def growth(window: Window) -> Finding | None:
    """As info. Its evidence has the seconds that are left at most."""
    room = sum(each.now.memory_total or 0 for each in window.now.gpus.own)
    for bounds in window.parts(4, SPANS) if room else ():
        # A reading may fall anywhere in a step, whose activations dwarf a leak. The least does not.
        floors = [_least(window, before.time, after.time) for before, after in pairwise(bounds)]
        grown, slowest = floors[-1] - floors[0], min(b - a for a, b in pairwise(floors))
        if window.exceeds(grown, LEAST_BYTES) and window.exceeds(slowest, grown / len(bounds)):
            rate = grown / (bounds[-2].time - bounds[0].time)
            used = floors[-1] + rate * (bounds[-1].time - bounds[-2].time)
            left = max(0.0, room - used) / rate
            summary = (
                f"The memory in use on the GPU grows by {size(rate * 60)} a minute, and is at "
                f"about {size(used)}. At that rate it is full in {duration(left)} at the latest."
            )
            evidence = {"bytes_per_second": rate, "seconds_left": left}
            return Finding("memory_growth", "info", "GPU", summary, ADVICE, None, evidence)
    return None


def _least(window: Window, begin: float, end: float) -> int:
    return min(each.device_memory or 0 for each in window.points if begin <= each.time <= end)
