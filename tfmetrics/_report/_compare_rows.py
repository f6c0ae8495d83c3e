"""The tables of `compare`: the calls, lines, layers and ops of two runs."""

import collections
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from tfmetrics._runtime._secrets import hide_in_source
from tfmetrics._types._formatting import callee, duration, rate
from tfmetrics._types._notebook_cells import is_cell, shown_place

WIDTH = 16  # of the first column

MIN_CALLS = 20  # with fewer, the slow first call dominates the mean

_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "per_second": ("calls/s", rate),
    "error_share": ("errors", "{:.2%}".format),
    "mean_seconds": ("mean", duration),
    "median_seconds": ("median", duration),
    "p99_seconds": ("p99", duration),
}

_MAX_ROWS = 5
_MAX_NAME_LENGTH = 60
_MIN_CHANGE = 0.02  # of a step or of startup; stack samples and profiles are no more precise
_TITLES = {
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


@dataclass(frozen=True)
class FunctionFigures:
    """The calls of one version of one function."""

    version: str
    calls: float
    figures: dict[str, float]


ServiceFigures: TypeAlias = Mapping[tuple[str, str], FunctionFigures]  # by model and function


def service_of(report: dict[str, Any]) -> ServiceFigures:
    """Takes each function's most called version, so that two versions can be compared."""
    if report.get("workload") != "inference":
        return {}
    busiest = {}
    for each in sorted(report["calls"], key=lambda each: each["count"]):
        if calls := amount(each["count"]):
            means = {"error_share": each["errors"] / calls, "mean_seconds": each["seconds"] / calls}
            known = {name: (each | means).get(name) for name in _FIGURES}
            figures = {name: amount(value) for name, value in known.items() if value is not None}
            key = str(each["model"]), str(each["function"])
            busiest[key] = FunctionFigures(str(each["version"]), calls, figures)
    return busiest


class CallComparison:
    """Compares the functions that both runs of a service called."""

    def __init__(self, old: ServiceFigures, new: ServiceFigures) -> None:
        self._old, self._new = old, new
        self._shared = sorted(old.keys() & new.keys(), key=lambda key: (-new[key].calls, key))

    def slowdowns(self) -> list[float]:
        """Returns the change of each mean in percent. The percentiles are only estimates."""
        return [
            self._changes(key)["mean_seconds"].percent or 0
            for key in self._shared
            if min(self._old[key].calls, self._new[key].calls) >= MIN_CALLS
        ]

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {
                "model": key[0],
                "function": key[1],
                "old_version": self._old[key].version,
                "new_version": self._new[key].version,
                "figures": [each.as_json() for each in self._changes(key).values()],
            }
            for key in self._shared
        ]

    def lines(self) -> Iterator[str]:
        for key in self._shared:
            old, new = (callee(key[0], run[key].version, key[1]) for run in (self._old, self._new))
            yield old if old == new else f"{old} (old), {new} (new)"
            yield heading("")
            for name, change in self._changes(key).items():
                title, shown = _FIGURES[name]
                yield row(title, change, shown, change.in_percent())
            yield ""
        for age, run in (("old", self._old), ("new", self._new)):
            for model, function in sorted(run.keys() - self._shared):
                yield f"Only the {age} run called {callee(model, '', function)}."
        if self._shared:
            yield "Medians and percentiles are estimates, within a factor of 2."

    def _changes(self, key: tuple[str, str]) -> dict[str, Change]:
        old, new = self._old[key].figures, self._new[key].figures
        return {name: Change(name, old[name], new[name]) for name in old if name in new}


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
        for kind, changes in self._changes.items():
            names = [_printable(each.name) for each in changes]
            width = max([WIDTH, *map(len, names)])
            if changes:
                yield f"\n{heading(_TITLES[kind].format(self._unit), width)}"
            for name, each in zip(names, changes, strict=True):
                yield row(name, each, duration, each.in_time(), width)
        if self._has_one_profile:
            yield "\nOnly one run has a profile. Run both with --profile to compare layers and ops."


def _largest(old: Mapping[str, float], new: Mapping[str, float], total: float) -> list[Change]:
    changes = [Change(name, old.get(name, 0.0), new.get(name, 0.0)) for name in {**old, **new}]
    changes.sort(key=lambda each: -abs(each.new - each.old))
    largest = changes[:_MAX_ROWS]
    return [each for each in largest if abs(each.new - each.old) > _MIN_CHANGE * total]


def _printable(name: str) -> str:
    shown = name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 3]}..."
    return "".join(each if each.isprintable() else "?" for each in shown)
