"""What the checks ask of the GPUs."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import TypeAlias

from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._gpus import Gpu

_COVERED = 0.5  # of a stretch, that readings must cover to speak for it

_Totals: TypeAlias = Callable[[Window], Iterable[Finding]]


def history(window: Window, gpu: Gpu, seconds: float) -> list[Gpu]:
    """Its readings in the last seconds. Empty unless it has been read throughout."""
    samples = window.last(seconds)
    found = [
        each
        for sample in samples
        for each in sample.gpus.every
        if each.now.uuid == gpu.now.uuid and not sample.gpus.is_silent
    ]
    is_whole = len(found) == len(samples) and samples[-1].time - samples[0].time > 0.9 * seconds
    return found if is_whole else []


def unless_hidden(run: _Totals, least: float) -> _Totals:
    """Time outside compute is lost only while the GPU has nothing to do. So a finding of such time
    is dropped if the GPU was idle for less than `least`, and otherwise told what it costs."""
    return lambda window: filter(None, (_weighed(window, each, least) for each in run(window)))


def _weighed(window: Window, finding: Finding, least: float) -> Finding | None:
    gpus, last = window.now.gpus, window.points[-1]
    first = window.point_at(last.time - finding.evidence["span_seconds"])
    read = last.gpu_seconds - first.gpu_seconds
    if not gpus.tell_utilization or read <= _COVERED * (last.time - first.time):
        return finding
    idle = 1 - (last.gpu_busy_seconds - first.gpu_busy_seconds) / read
    if not window.exceeds(idle, least):
        return None
    count = len(gpus.own)
    hours = 24 * count * min(idle, finding.evidence["share"])
    which = "The GPU was" if count == 1 else f"All {count} GPUs were"
    return dataclasses.replace(
        finding,
        summary=f"{finding.summary} {which} idle for {idle:.0%} of the time, so this loses "
        f"{hours:.1f} GPU-hours a day.",
        evidence={**finding.evidence, "gpu_idle_share": idle, "gpu_hours_per_day": hours},
    )
