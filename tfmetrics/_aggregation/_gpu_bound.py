"""Bounds the time lost to input and to Python by the time for which the GPU was idle.

A call returns before the GPU has done its work, and the wait comes inside the next call, where no
probe sees it. So a loader can take most of a step's time in Python, and still cost nothing.
"""

from collections.abc import Mapping

from tfmetrics._types._events import GpuTime
from tfmetrics._types._observations import Activity

_OVERLAPPING: tuple[Activity, ...] = ("input", "python")
_STRETCH_SECONDS = 5  # one reading of the utilization covers too few steps


class GpuBound:
    """Moves the `input` and `python` that a busy GPU has hidden to `compute`."""

    def __init__(self) -> None:
        self._start: tuple[GpuTime, Mapping[str, float], int] | None = None  # of this stretch
        self._moved = dict.fromkeys(_OVERLAPPING, 0.0)  # in the earlier stretches
        self._hidden_share = 0.0  # in the previous stretch, and presumably in this one

    def read(self, gpu: GpuTime, totals: Mapping[str, float], steps: int) -> None:
        """`totals` is the time breakdown without this bound."""
        if self._start:
            gpu_before, before, steps_before = self._start
            if (seconds := gpu.seconds - gpu_before.seconds) < _STRETCH_SECONDS:
                return
            idle_share = 1 - (gpu.busy_seconds - gpu_before.busy_seconds) / seconds
            idle = idle_share * (sum(totals.values()) - sum(before.values()))
            spent = {each: max(0.0, totals[each] - before[each]) for each in _OVERLAPPING}
            # Without steps, the GPU is busy with something else, or waits for a peer.
            is_hidden = steps > steps_before and sum(spent.values()) > idle
            self._hidden_share = 1 - idle / sum(spent.values()) if is_hidden else 0.0
            for each in _OVERLAPPING:
                self._moved[each] += self._hidden_share * spent[each]
        self._start = gpu, totals, steps

    def applied_to(self, totals: dict[str, float]) -> dict[str, float]:
        if self._start is None:
            return totals
        bounded, before = dict(totals), self._start[1]
        for each in _OVERLAPPING:
            moved = self._moved[each] + self._hidden_share * (totals[each] - before[each])
            bounded[each] -= moved
            bounded["compute"] += moved
        return bounded
