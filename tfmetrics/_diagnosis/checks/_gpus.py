"""GPU queries that several checks share."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import TypeAlias

from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._gpus import Gpu

_MIN_COVERAGE = 0.5  # the share of a window that GPU readings must cover to be used

_CheckFunction: TypeAlias = Callable[[Window], Iterable[Finding]]


def history(window: Window, gpu: Gpu, seconds: float) -> list[Gpu]:
    """A GPU's readings in the last `seconds`, or an empty list if any are missing."""
    observations = window.last(seconds)
    found = [
        each
        for observation in observations
        for each in observation.gpus.every
        if each.now.uuid == gpu.now.uuid and not observation.gpus.is_silent
    ]
    is_whole = (
        len(found) == len(observations)
        and observations[-1].time - observations[0].time > 0.9 * seconds
    )
    return found if is_whole else []


def only_if_gpu_idle(run: _CheckFunction, min_share: float) -> _CheckFunction:
    """Wrap a check whose cause costs time only while the GPU is idle.

    A finding is dropped if the GPU's idle share was below `min_share`. Otherwise its summary gains
    the GPU-hours lost.
    """
    return lambda window: filter(
        None, (with_gpu_cost(window, each, min_share) for each in run(window))
    )


def with_gpu_cost(window: Window, finding: Finding, min_share: float) -> Finding | None:
    gpus, last = window.now.gpus, window.points[-1]
    first = window.point_at(last.time - finding.evidence["span_seconds"])
    read = last.gpu_seconds - first.gpu_seconds
    if not gpus.has_utilization or read <= _MIN_COVERAGE * (last.time - first.time):
        return finding
    idle = 1 - (last.gpu_busy_seconds - first.gpu_busy_seconds) / read
    if not window.exceeds(idle, min_share):
        return None
    count = len(gpus.own)
    hours = 24 * count * min(idle, finding.evidence["share"])
    which = "The GPU was" if count == 1 else f"All {count} GPUs were"
    return dataclasses.replace(
        finding,
        summary=(
            f"{finding.summary} {which} idle for {idle:.0%} of that time, so this wastes "
            f"{hours:.1f} GPU-hours per day."
        ),
        evidence={**finding.evidence, "gpu_idle_share": idle, "gpu_hours_per_day": hours},
    )
