"""Resident memory keeps growing, or that in use on a GPU."""

import dataclasses
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import _device_memory, _stages
from tfmetrics._types import _paths
from tfmetrics._types._findings import Finding, Location, Severity
from tfmetrics._types._formatting import duration, size
from tfmetrics._types._status import Point

SPANS = (4 * 3600, 3600, 900, 300, 120, 60, 24)
LEAST_BYTES = 32 * 2**20
SURE_SECONDS = 55
WARNING_LEFT_SECONDS, CRITICAL_LEFT_SECONDS = 48 * 3600, 600
ADVICE = (
    "Look for a list or dict that gains a tensor or an array at each step, and keep only numbers "
    "or the latest items."
)
ADVICE_TO_WAIT = (
    "Nothing needs to change yet: an allocator grows for a while without any leak. This becomes a "
    "warning if it goes on, and the limit comes near before the job ends."
)
ADVICE_FOR_CACHE = 'Remove this cache(), or keep it on disk with cache("some/file").'
ADVICE_FOR_SHUFFLE = "Make this buffer smaller, or shuffle the file names before they are decoded."
ADVICE_FOR_TRACES = "Each trace keeps its graph, so stop the function from being traced again."


class GrowthCause(NamedTuple):
    subject: str
    says: str
    advice: str
    location: Location | None
    fits: bool | None = None  # into the memory once it is full, where that is known


def _run(window: Window) -> Iterator[Finding]:
    yield from _of_process(window)
    if finding := _device_memory.growth(window):
        left = finding.evidence["seconds_left"]
        if left < min(WARNING_LEFT_SECONDS, _time_to_end(window)):
            severity: Severity = "critical" if left < CRITICAL_LEFT_SECONDS else "warning"
            finding = dataclasses.replace(finding, severity=severity)
        yield finding


def _of_process(window: Window) -> Iterator[Finding]:
    usage, last = window.now.usage, window.points[-1]
    spans = window.parts(4, SPANS, since=_began(window))
    bounds = next((each for each in spans if _is_steady(window, each)), None)
    if bounds is None or usage.free_bytes is None:
        return
    first, middle = bounds[0], bounds[2]
    seconds, grown = last.time - first.time, last.memory - first.memory
    # The first half may still hold a job's start.
    rate = min(grown / seconds, (last.memory - middle.memory) / (last.time - middle.time))
    left = usage.free_bytes / rate
    cause = _cause(window, first, room=usage.free_bytes + grown)
    if cause is None and not _has_worked(first, last):
        return  # it loads its data, and nothing tells how much of it there is
    is_near = left < min(WARNING_LEFT_SECONDS, _time_to_end(window))
    is_serious = cause.fits is False if cause else is_near and seconds >= SURE_SECONDS
    is_critical = is_near and left < CRITICAL_LEFT_SECONDS and not (cause and cause.fits)
    severity: Severity = "critical" if is_critical else "warning" if is_serious else "info"
    cause = cause or GrowthCause(
        "process", "", ADVICE_TO_WAIT if severity == "info" else ADVICE, None
    )
    summary = (
        f"Memory has grown by {size(rate * 60)} a minute for {duration(seconds)}, to "
        f"{size(last.memory)}. At that rate the {usage.limit}'s limit is {duration(left)} away."
        f"{cause.says}"
    )
    evidence = {"bytes_per_second": rate, "seconds_left": left}
    yield Finding(
        CHECK.kind, severity, cause.subject, summary, cause.advice, cause.location, evidence
    )


def _cause(window: Window, first: Point, room: float) -> GrowthCause | None:
    """`room` is what is free now, and what has been taken since `first`."""
    last = window.points[-1]
    if cache := _stages.filling_cache(window):
        stage, node = cache
        cause = GrowthCause("cache", " A cache() is filling.", ADVICE_FOR_CACHE, stage.location)
        if stage.size and node.elements:
            return _sized(cause, stage.size * node.bytes / node.elements, room + node.bytes)
        return cause
    if shuffle := _stages.filling_shuffle(window, min(SPANS)):
        cause = GrowthCause(
            "shuffle", " A shuffle buffer is filling.", ADVICE_FOR_SHUFFLE, shuffle.location
        )
        if shuffle.size and shuffle.element_bytes:
            return _sized(cause, shuffle.size * shuffle.element_bytes, room)
        return cause
    if last.traces - first.traces > 1 and window.now.functions:
        # retracing warns of it, if it is no fixed set of models or shapes.
        function = max(window.now.functions, key=lambda each: each.traces)
        says = f" {function.name} keeps being traced."
        advice = ADVICE_TO_WAIT if function.cause in ("first", "new model") else ADVICE_FOR_TRACES
        return GrowthCause(function.name, says, advice, function.call)
    return None


def _sized(cause: GrowthCause, whole: float, room: float) -> GrowthCause:
    fits = whole <= room
    says = f"{cause.says} It will hold {size(whole)}."
    return cause._replace(
        says=says,
        fits=fits,
        advice="It fits, so nothing needs to change." if fits else cause.advice,
    )


def _began(window: Window) -> float | None:
    """Before the first step, only a shuffle buffer is looked for."""
    return window.points[0].time if _stages.filling_shuffle(window, min(SPANS)) else None


def _is_steady(window: Window, bounds: list[Point]) -> bool:
    """In every part."""
    growth = bounds[-1].memory - bounds[0].memory
    return window.exceeds(growth, LEAST_BYTES) and all(
        window.exceeds(after.memory - before.memory, growth / len(bounds) / 2)
        for before, after in pairwise(bounds)
    )


def _has_worked(before: Point, after: Point) -> bool:
    return any(
        after.breakdown[each] - before.breakdown[each] > 1
        for each in ("compute", "evaluation", "python")
    )


def _time_to_end(window: Window) -> float:
    """Only fit() knows when training ends. A pass of steps() is one epoch of many."""
    job, first = window.now.job, window.point_at(window.now.time - 60)
    steps = window.points[-1].steps - first.steps
    if not job.total or not job.epoch or not steps:
        return float("inf")
    return (job.total - job.done) * (window.now.time - first.time) / steps


CHECK = Check(
    "memory_growth",
    "Memory grows",
    "TensorFlowMemoryGrowth",
    "The job's memory keeps growing towards its limit.",
    _run,
    reads=(_paths.ELEMENTS, _paths.INPUT_WAITS),
)
