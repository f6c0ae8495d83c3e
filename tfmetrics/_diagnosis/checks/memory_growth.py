"""The process's resident memory, or the memory in use on a GPU, keeps growing."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._recurrence import recurs, split
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import _device_memory, _stages
from tfmetrics._types import _paths
from tfmetrics._types._findings import Finding, Location, Severity
from tfmetrics._types._formatting import duration, size
from tfmetrics._types._status import Point

SPANS = (4 * 3600, 3600, 900, 300, 120, 60, 24)
MIN_BYTES = 32 * 2**20
_MIN_GROWTH_PER_QUARTER = 0.1  # as a share of the growth in the whole window
SURE_SECONDS = 55
WARNING_LEFT_SECONDS, CRITICAL_LEFT_SECONDS = 48 * 3600, 600
ADVICE = (
    "Look for a list or dict that gains a tensor or an array at each step. Store plain numbers "
    "instead, or keep only the latest items."
)
ADVICE_TO_WAIT = (
    "No action is needed yet, because memory often grows for a while without a leak. This "
    "becomes a warning if the growth continues and would reach the limit before the job ends."
)
ADVICE_FOR_CACHE = (
    'Remove this cache(), or keep it on disk with cache("some/file"). Later runs read that file '
    "too, so delete it when the data or the stages before it change."
)
ADVICE_FOR_SHUFFLE = (
    "Shuffle the file names before they are decoded, and make this buffer smaller. A smaller "
    "buffer alone mixes sorted data poorly."
)
ADVICE_FOR_TRACES = (
    "Stop the function from retracing, because each trace keeps its graph in memory."
)


class GrowthCause(NamedTuple):
    """The reason why memory grows."""

    subject: str
    description: str
    advice: str
    location: Location | None
    fits: bool | None = None  # whether the full buffer fits in memory, if known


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
    spans = window.elapsed_spans(SPANS, since=_began(window))
    span = next((each for each in spans if _grows_steadily(window, each)), None)
    if span is None or usage.free_bytes is None:
        return
    first, middle, _ = split(window.points, span, parts=2)
    seconds, grown = last.time - first.time, last.memory - first.memory
    # The first half may still include start-up.
    rate = min(grown / seconds, (last.memory - middle.memory) / (last.time - middle.time))
    left = usage.free_bytes / rate
    cause = _cause(window, first, room=usage.free_bytes + grown)
    if cause is None and not _has_worked(first, last):
        return  # the job is loading data of unknown size
    is_near = left < min(WARNING_LEFT_SECONDS, _time_to_end(window))
    is_serious = cause.fits is False if cause else is_near and seconds >= SURE_SECONDS
    is_critical = is_near and left < CRITICAL_LEFT_SECONDS and not (cause and cause.fits)
    severity: Severity = "critical" if is_critical else "warning" if is_serious else "info"
    cause = cause or GrowthCause(
        "process", "", ADVICE_TO_WAIT if severity == "info" else ADVICE, None
    )
    summary = (
        f"Memory grew by {size(rate * 60)}/min over the last {duration(seconds)}, to "
        f"{size(last.memory)}. At that rate the job is out of memory in about {duration(left)} "
        f"({usage.limit} limit).{cause.description}"
    )
    evidence = {"bytes_per_second": rate, "seconds_left": left}
    yield Finding(
        CHECK.kind, severity, cause.subject, summary, cause.advice, cause.location, evidence
    )


def _cause(window: Window, first: Point, room: float) -> GrowthCause | None:
    """The cause of the growth, if known. `room` is the memory that was free at `first`."""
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
        # The retracing check warns about this, unless the set of models or shapes is fixed.
        function = max(window.now.functions, key=lambda each: each.traces)
        description = f" {function.name} keeps retracing."
        advice = ADVICE_TO_WAIT if function.cause in ("first", "new model") else ADVICE_FOR_TRACES
        return GrowthCause(function.name, description, advice, function.call)
    return None


def _sized(cause: GrowthCause, whole: float, room: float) -> GrowthCause:
    fits = whole <= room
    description = f"{cause.description} It will take {size(whole)} when full."
    return cause._replace(
        description=description,
        fits=fits,
        advice="It fits in memory, so no action is needed." if fits else cause.advice,
    )


def _began(window: Window) -> float | None:
    """Where to start looking. Time before the first step counts only while a shuffle fills."""
    return window.points[0].time if _stages.filling_shuffle(window, min(SPANS)) else None


def _grows_steadily(window: Window, span: float) -> bool:
    growth = window.points[-1].memory - window.point_at(window.now.time - span).memory

    def grew(start: Point, end: Point) -> bool:
        return window.exceeds(end.memory - start.memory, growth * _MIN_GROWTH_PER_QUARTER)

    return window.exceeds(growth, MIN_BYTES) and recurs(window.points, span, grew, parts=4)


def _has_worked(before: Point, after: Point) -> bool:
    return any(
        after.breakdown[each] - before.breakdown[each] > 1
        for each in ("compute", "evaluation", "python")
    )


def _time_to_end(window: Window) -> float:
    """The seconds until fit() ends. Infinite for steps(), which may be one epoch of many."""
    job, first = window.now.job, window.point_at(window.now.time - 60)
    steps = window.points[-1].steps - first.steps
    if not job.total or not job.epoch or not steps:
        return float("inf")
    return (job.total - job.done) * (window.now.time - first.time) / steps


CHECK = Check(
    "memory_growth",
    "Memory keeps growing",
    "TensorFlowMemoryGrowth",
    "The job's memory keeps growing towards its limit.",
    _run,
    reads=(_paths.ELEMENTS, _paths.INPUT_WAITS),
)
