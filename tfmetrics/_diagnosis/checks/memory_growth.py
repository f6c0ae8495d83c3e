"""The memory of the process and its children, or the memory in use on a GPU, keeps growing."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

from tfmetrics._diagnosis import _memory_kinds, _memory_trend
from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._memory_kinds import GrownKind
from tfmetrics._diagnosis._memory_trend import SPANS, Trend, held
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import _device_memory, _memory_advice, _stages
from tfmetrics._types import _paths
from tfmetrics._types._findings import Finding, Location, Severity
from tfmetrics._types._formatting import duration, size

SURE_SECONDS = 55
WARNING_LEFT_SECONDS, CRITICAL_LEFT_SECONDS = 48 * 3600, 600
# Growth that may yet be a warm-up counts if this many times its duration would reach the limit.
_IMMINENT = 4
ADVICE_FOR_CACHE = (
    'Remove this cache(), or keep it on disk with cache("some/file"). Later runs read that file '
    "too, so delete it when the data or the stages before it change."
)
ADVICE_FOR_SHUFFLE = (
    "Shuffle the file names before they are decoded, and make this buffer smaller. A smaller "
    "buffer alone mixes sorted data poorly."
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
    usage, trend = window.now.usage, _memory_trend.find(window, since=_began(window))
    if trend is None or usage.free_bytes is None:
        return
    kind = _memory_kinds.kind_of(trend.points, trend.grown)
    if trend.shape == "irregular" and kind != "freed memory":
        return  # only glibc's heap is known to grow like this
    buffer = _buffer(window, trend, kind, room=usage.free_bytes + trend.grown)
    if buffer is None and kind != "graphs and models" and not _has_worked(trend):
        return  # the job is loading data of unknown size
    left, time_to_end = usage.free_bytes / trend.rate, _time_to_end(window)
    if trend.points[-1].steps - trend.points[0].steps > window.now.job.done:
        time_to_end = math.inf  # it grew in earlier calls of fit() too, so more may follow
    severity = _severity(trend, buffer, left, time_to_end)
    cause = buffer or GrowthCause(*_memory_advice.explained(window, trend, kind))
    outlook = (
        f"At that rate the job is out of memory in about {duration(left)} ({usage.limit} limit)"
    )
    if trend.shape == "irregular":
        outlook = f"It may level off. {outlook}"
    if time_to_end < left and buffer is None:
        outlook += f", and this fit() ends in about {duration(time_to_end)}"
    summary = _growth(trend) + cause.description + ("" if cause.fits else f" {outlook}.")
    evidence = {"bytes_per_second": trend.rate, "seconds_left": left}
    evidence["in_steps"] = float(trend.shape != "steady")
    yield Finding(
        CHECK.kind, severity, cause.subject, summary, cause.advice, cause.location, evidence
    )


def _growth(trend: Trend) -> str:
    last = trend.points[-1]
    children = last.memory_reading.children or 0
    # The total is the one that `top` shows, so it includes mapped files.
    total = size(last.memory + children)
    if children > held(last) / 20:
        total += " with its child processes"
    period = f"the last {duration(trend.seconds)}"
    if trend.shape == "irregular":
        return f"Peak memory rose by {size(trend.grown)} in {period}, and {total} is resident now."
    manner = "" if trend.shape == "steady" else " in steps,"
    slowing = " The growth is slowing down." if trend.is_levelling_off else ""
    return f"Memory grew{manner} by {size(trend.rate * 60)}/min over {period}, to {total}.{slowing}"


def _severity(
    trend: Trend, buffer: GrowthCause | None, left: float, time_to_end: float
) -> Severity:
    fits = buffer.fits if buffer else None
    is_near = left < min(WARNING_LEFT_SECONDS, time_to_end)
    is_lasting = trend.seconds >= SURE_SECONDS and not trend.is_levelling_off
    is_sure = left < _IMMINENT * trend.seconds or (is_lasting and trend.shape != "irregular")
    if is_near and not fits and left < CRITICAL_LEFT_SECONDS and (is_sure or fits is False):
        return "critical"
    return "warning" if fits is False or (is_near and is_sure and not buffer) else "info"


def _buffer(window: Window, trend: Trend, kind: GrownKind, room: float) -> GrowthCause | None:
    """The buffer that is filling, if any. `room` is the memory that was free before the trend."""
    if kind in ("child processes", "Python objects", "freed memory"):
        return None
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
    if kind == "preallocated arrays" and (contents := window.now.memory.contents):
        description = f" Most of it is in {_memory_kinds.PHRASES[kind]}."
        cause = GrowthCause(kind, description, _memory_advice.ADVICE[kind], None)
        return _sized(cause, contents.heap_in_use or 0, room, "The heap will take at most")
    return None


def _sized(
    cause: GrowthCause, whole: float, room: float, words: str = "It will take"
) -> GrowthCause:
    fits = whole <= room
    description = f"{cause.description} {words} {size(whole)} when full."
    return cause._replace(
        description=description,
        fits=fits,
        advice="It fits in memory, so no action is needed." if fits else cause.advice,
    )


def _began(window: Window) -> float | None:
    """Where to start looking. Time before the first step counts only while a shuffle fills."""
    return window.points[0].time if _stages.filling_shuffle(window, min(SPANS)) else None


def _has_worked(trend: Trend) -> bool:
    before, after = trend.points[0], trend.points[-1]
    if after.all_steps > before.all_steps:
        return True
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
