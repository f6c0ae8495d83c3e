"""The rows of `compare`, and its tables of the lines, layers and ops of two runs."""

import collections
import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from tfmetrics._report._wording import REQUEST_PARTS
from tfmetrics._runtime._secrets import hide_in_source
from tfmetrics._types._formatting import duration
from tfmetrics._types._notebook_cells import is_cell, shown_place

WIDTH = 16  # of the first column

_MAX_ROWS = 5
_MAX_NAME_LENGTH = 60
_MIN_CHANGE = 0.02  # of a step or of startup; stack samples and profiles are no more precise
_TITLES = {
    "request_lines": "Lines per request",
    "layers": "Layers per {}",
    "ops": "Ops per {}",
    "lines": "Lines per {}",
    "startup_lines": "Startup lines",
}

# For each key of _TITLES that a report has data for: seconds by name, and the total.
Parts: TypeAlias = Mapping[str, tuple[Mapping[str, float], float]]


class Change(NamedTuple):
    """One figure in the old run and in the new run."""

    name: str
    old: float
    new: float

    @property
    def percent(self) -> float | None:
        """The relative change, or None if the figure rose from zero."""
        if self.old:
            return (self.new / self.old - 1) * 100
        return None if self.new else 0.0

    def in_percent(self) -> str:
        return "from 0" if self.percent is None else f"{self.percent:+.0f}%"

    def in_time(self) -> str:
        return ("+" if self.new >= self.old else "-") + duration(abs(self.new - self.old))

    def as_json(self) -> dict[str, Any]:
        return {**self._asdict(), "percent": self.percent}


def changes(old: Mapping[str, float], new: Mapping[str, float]) -> list[Change]:
    """Returns the figures that both runs have."""
    return [Change(name, old[name], new[name]) for name in old if name in new]


def heading(title: str, width: int = WIDTH) -> str:
    return f"{title:{width + 2}}{'old':>12}{'new':>12}{'change':>12}"


def row(
    title: str, each: Change, shown: Callable[[float], str], change: str, width: int = WIDTH
) -> str:
    return f"  {title:{width}}{shown(each.old):>12}{shown(each.new):>12}{change:>12}"


def amount(value: float) -> float:
    """Returns the value, and rejects one that only a damaged report can hold."""
    if not 0 <= value < math.inf:
        raise ValueError(f"{value} is negative or not finite")
    return value


def parts_of(report: dict[str, Any], per_step: Mapping[str, float]) -> Parts:
    """Returns the seconds per step, or per call for a service. Older reports have no parts."""
    time, calls = report["time"], sum(each["count"] for each in report.get("calls", ()))
    if is_service := report.get("workload") == "inference" and calls:
        per_step = {name: time[name] / calls for name in time if name not in ("startup", "idle")}
    parts: dict[str, tuple[Mapping[str, float], float]] = {}
    if (profile := report.get("profile")) and per_step:
        # A service's calls of `predict` count as evaluation.
        compute = per_step["compute"] + (per_step["evaluation"] if is_service else 0)
        for kind in ("layers", "ops"):
            seconds = {str(each["name"]): amount(each["share"] * compute) for each in profile[kind]}
            parts[kind] = seconds, sum(per_step.values())
    if lines := report.get("lines"):
        scales = {name: seconds / time[name] for name, seconds in per_step.items() if time[name]}
        parts["lines"] = _by_line(lines, scales), sum(per_step.values())
        parts["startup_lines"] = _by_line(lines, {"startup": 1.0}), amount(time["startup"])
    requests = report.get("requests", ())
    if (lines := report.get("request_lines")) and (count := sum(n["count"] for n in requests)):
        mean = amount(sum(each["seconds"] for each in requests) / count)
        parts["request_lines"] = _by_line(lines, dict.fromkeys(REQUEST_PARTS, 1 / count)), mean
    return parts


def _by_line(lines: list[dict[str, Any]], scales: Mapping[str, float]) -> dict[str, float]:
    """Identifies a line by its text, since an edit above it changes its number."""
    seconds: dict[str, float] = collections.defaultdict(float)
    for each in lines:
        file, number = os.path.basename(each["location"]["file"]), each["location"]["line"]
        (code,) = hide_in_source([each["code"]])  # older reports did not hide string literals
        where = "Cell" if is_cell(file) else file  # a cell gets a new number at each run
        name = f"{where}: {code}" if code else shown_place(file, number)
        seconds[name] += amount(each["seconds"] * scales.get(each["activity"], 0.0))
    return seconds


class PartComparison:
    """Finds the lines, layers and ops whose time changed most."""

    def __init__(self, old: Parts, new: Parts, unit: str) -> None:
        self._unit = unit
        self._has_one_profile = ("layers" in old) != ("layers" in new)
        self._changes = {
            kind: _largest(old[kind][0], new[kind][0], max(old[kind][1], new[kind][1]))
            for kind in _TITLES
            if kind in old and kind in new and old[kind][1] and new[kind][1]
        }

    def as_json(self) -> dict[str, Any]:
        return {kind: [each.as_json() for each in self._changes.get(kind, ())] for kind in _TITLES}

    def lines(self) -> Iterator[str]:
        for kind, largest in self._changes.items():
            names = [printable(_shortened(each.name)) for each in largest]
            width = max([WIDTH, *map(len, names)])
            if largest:
                yield f"\n{heading(_TITLES[kind].format(self._unit), width)}"
            for name, each in zip(names, largest, strict=True):
                yield row(name, each, duration, each.in_time(), width)
        if self._has_one_profile:
            yield "\nOnly one run has a profile. Run both with --profile to compare layers and ops."


def _largest(old: Mapping[str, float], new: Mapping[str, float], total: float) -> list[Change]:
    every = [Change(name, old.get(name, 0.0), new.get(name, 0.0)) for name in {**old, **new}]
    every.sort(key=lambda each: -abs(each.new - each.old))
    return [each for each in every[:_MAX_ROWS] if abs(each.new - each.old) > _MIN_CHANGE * total]


def _shortened(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 3]}..."


def printable(name: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in name)
