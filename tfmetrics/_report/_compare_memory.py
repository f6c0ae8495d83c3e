"""The memory table of `compare`: the peak, and the growth of each kind after warm-up."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfmetrics._report._compare_rows import amount, changes, heading, row
from tfmetrics._report._wording import MEMORY_KINDS
from tfmetrics._types._formatting import size

_MIN_WORK_SECONDS = 30
_MIN_POINTS = 5
_QUIET_BYTES = 8 * 2**20  # memory that strays less than this from its trend counts as steady
_CLEAR_TREND = 3  # standard deviations; a sawtooth that does not rise stays below this
_NOTABLE_BYTES_PER_SECOND = 2**20 / 60


@dataclass(frozen=True)
class MemoryFigures:
    """The memory of one run."""

    peaks: dict[str, float]  # bytes: of the `process`, and of its `children` if they were read
    growth: dict[str, float]  # bytes per second: the `total` and each kind, or empty if unknown
    why_unknown: str = ""


def memory_of(report: Mapping[str, Any]) -> MemoryFigures:
    timeline = report.get("timeline") or {"time": [], "memory": []}
    peaks = {"process": amount(report["peak_memory_bytes"])}
    if children := [each for each in timeline.get("children", ()) if each is not None]:
        peaks["children"] = amount(max(children))
    # The first half is left out as warm-up, since buffers and caches fill long after the start.
    began, ended = _period_of_work(report, timeline)
    kept = [n for n, time in enumerate(timeline["time"]) if (began + ended) / 2 <= time < ended]
    if ended - began < _MIN_WORK_SECONDS or len(kept) < _MIN_POINTS:
        return MemoryFigures(peaks, {}, f"it has under {_MIN_WORK_SECONDS} s of steps or calls")
    times, kinds = [timeline["time"][n] for n in kept], _by_kind(timeline, kept)
    if not _has_trend(times, kinds["total"]):
        return MemoryFigures(peaks, {}, "its memory rises and falls by more than any trend")
    growth = {kind: statistics.linear_regression(times, kinds[kind]).slope for kind in kinds}
    return MemoryFigures(peaks, growth)


def _period_of_work(report: Mapping[str, Any], timeline: Mapping[str, Any]) -> tuple[float, float]:
    """From the first step or call to the last, as ages of the process."""
    times = timeline["time"]
    if times and (steady := report["steady"]):
        steps = timeline["steps"]
        return steady["startup_seconds"], times[steps.index(steps[-1])]
    served = [*report.get("calls", ()), *report.get("requests", ())]
    ends = [each["last_at"] - report["run"]["started_at"] for each in served if each.get("last_at")]
    return report["time"]["startup"], max(ends, default=report["wall_seconds"])


def _by_kind(timeline: Mapping[str, Any], kept: Sequence[int]) -> dict[str, list[float]]:
    """Leaves out the kinds that older reports and other allocators lack."""
    resident = [amount(timeline["memory"][n]) for n in kept]
    columns = {kind: [timeline[kind][n] for n in kept] for kind in MEMORY_KINDS if kind in timeline}
    kinds = {kind: values for kind, values in columns.items() if None not in values}
    if "heap_in_use" in kinds and "heap_free" in kinds:
        parts = zip(resident, kinds["heap_in_use"], kinds["heap_free"], strict=True)
        kinds["other"] = [whole - in_use - free for whole, in_use, free in parts]
    children = kinds.get("children", [0] * len(kept))
    total = [own + more for own, more in zip(resident, children, strict=True)]
    return {"total": total} | {kind: kinds[kind] for kind in MEMORY_KINDS if kind in kinds}


def _has_trend(times: Sequence[float], values: Sequence[float]) -> bool:
    """Whether a straight line, which may be level, describes the values."""
    slope = statistics.linear_regression(times, values).slope
    spread = statistics.pstdev(y - slope * x for x, y in zip(times, values, strict=True))
    return spread < max(_QUIET_BYTES, abs(slope) * (times[-1] - times[0]) / _CLEAR_TREND)


class MemoryComparison:
    """Compares the figures that both runs have."""

    def __init__(self, old: MemoryFigures, new: MemoryFigures) -> None:
        self._peaks = changes(old.peaks, new.peaks)
        self._growth = changes(old.growth, new.growth)
        self._runs = {"old": old, "new": new}

    def as_json(self) -> dict[str, Any]:
        old, new = (run.growth for run in self._runs.values())
        return {
            "peak_bytes": [each.as_json() for each in self._peaks],
            # A rate may be negative or near zero, so its change in percent would mean nothing.
            "growth_bytes_per_second": [
                {"name": kind, "old": old.get(kind), "new": new.get(kind)} for kind in old | new
            ],
            "growth_unknown": {
                age: run.why_unknown for age, run in self._runs.items() if run.why_unknown
            },
        }

    def lines(self) -> Iterator[str]:
        yield f"\n{heading('Memory')}"
        for each in self._peaks:
            if each.name == "process":
                yield row("peak memory", each, size, _signed(each.new - each.old))
            elif each.old or each.new:
                yield row("peak of children", each, size, _signed(each.new - each.old))
        for each in self._growth:
            change = _per_minute(each.new - each.old)
            if each.name == "total":
                yield row("growth per min", each, _per_minute, change)
            elif max(abs(each.old), abs(each.new)) >= _NOTABLE_BYTES_PER_SECOND:
                yield row(f"  {MEMORY_KINDS[each.name].lower()}", each, _per_minute, change)
        if self._growth:
            return
        for age, run in self._runs.items():
            if run.growth:
                yield f"Memory growth in the {age} run: {_per_minute(run.growth['total'])} per min."
            else:
                yield f"Memory growth in the {age} run cannot be told: {run.why_unknown}."


def _per_minute(bytes_per_second: float) -> str:
    return _signed(60 * bytes_per_second)


def _signed(difference: float) -> str:
    text = size(abs(difference))
    return "0 MiB" if text == size(0) else f"{'-' if difference < 0 else '+'}{text}"
