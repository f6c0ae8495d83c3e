"""The lines, layers and ops that changed most between two reports."""

import collections
import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from tfmetrics._cli._change import WIDTH, Change, amount, heading, row
from tfmetrics._host._secrets import hide_in_source
from tfmetrics._model._wording import duration

_MOST_SHOWN, _LONGEST_NAME = 5, 60
_LEAST_CHANGE = 0.02  # of a step or of the start-up; a sample or a profile tells nothing finer
_TITLES = {
    "layers": "Layers, a {}",
    "ops": "Ops, a {}",
    "lines": "Lines, a {}",
    "startup_lines": "Lines of start-up",
}

# For each of those titles that a report has figures for: seconds by name, and their whole.
Parts: TypeAlias = Mapping[str, tuple[Mapping[str, float], float]]


def parts_of(report: dict[str, Any], per_step: Mapping[str, float]) -> Parts:
    """For each step, or else each call. An older report has none."""
    time, calls = report["time"], sum(each["count"] for each in report.get("calls", ()))
    if is_service := report.get("workload") == "inference" and calls:
        per_step = {name: time[name] / calls for name in time if name not in ("startup", "idle")}
    parts: dict[str, tuple[Mapping[str, float], float]] = {}
    if (profile := report.get("profile")) and per_step:
        compute = per_step["compute"] + (per_step["evaluation"] if is_service else 0)  # `predict`
        for kind in ("layers", "ops"):
            seconds = {str(each["name"]): amount(each["share"] * compute) for each in profile[kind]}
            parts[kind] = seconds, sum(per_step.values())
    if lines := report.get("lines"):
        scales = {name: seconds / time[name] for name, seconds in per_step.items() if time[name]}
        parts["lines"] = _by_line(lines, scales), sum(per_step.values())
        parts["startup_lines"] = _by_line(lines, {"startup": 1.0}), amount(time["startup"])
    return parts


def _by_line(lines: list[dict[str, Any]], scales: Mapping[str, float]) -> dict[str, float]:
    """A line is known by its text, since an edit above it changes its number."""
    seconds: dict[str, float] = collections.defaultdict(float)
    for each in lines:
        file, number = os.path.basename(each["location"]["file"]), each["location"]["line"]
        (code,) = hide_in_source([each["code"]])  # an older report shows its strings
        name = f"{file}: {code}" if code else f"{file}:{number}"
        seconds[name] += amount(each["seconds"] * scales.get(each["activity"], 0.0))
    return seconds


class PartComparison:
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
            yield "\nOnly one run has a profile. Give both --profile to compare layers and ops."


def _largest(old: Mapping[str, float], new: Mapping[str, float], whole: float) -> list[Change]:
    changes = [Change(name, old.get(name, 0.0), new.get(name, 0.0)) for name in {**old, **new}]
    changes.sort(key=lambda each: -abs(each.new - each.old))
    largest = changes[:_MOST_SHOWN]
    return [each for each in largest if abs(each.new - each.old) > _LEAST_CHANGE * whole]


def _printable(name: str) -> str:
    shown = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."
    return "".join(each if each.isprintable() else "?" for each in shown)
