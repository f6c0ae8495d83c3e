"""What changed in a service's calls between two reports."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from tfmetrics._cli._change import Change, amount, heading, row
from tfmetrics._model._wording import callee, duration, rate

LEAST_CALLS = 20  # with fewer, the mean is mostly that of the first call, which sets things up

_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "per_second": ("calls a second", rate),
    "error_share": ("errors", "{:.2%}".format),
    "mean_seconds": ("mean", duration),
    "median_seconds": ("median", duration),
    "p99_seconds": ("99th percentile", duration),
}


@dataclass(frozen=True)
class Served:
    version: str
    calls: float
    figures: dict[str, float]


Service: TypeAlias = Mapping[tuple[str, str], Served]  # by model and function


def service_of(report: dict[str, Any]) -> Service:
    """A new version is what one compares, so each function is stood for by its busiest one."""
    if report.get("workload") != "inference":
        return {}
    busiest = {}
    for each in sorted(report["calls"], key=lambda each: each["count"]):
        if calls := amount(each["count"]):
            means = {"error_share": each["errors"] / calls, "mean_seconds": each["seconds"] / calls}
            known = {name: (each | means).get(name) for name in _FIGURES}
            figures = {name: amount(value) for name, value in known.items() if value is not None}
            key = str(each["model"]), str(each["function"])
            busiest[key] = Served(str(each["version"]), calls, figures)
    return busiest


class CallComparison:
    def __init__(self, old: Service, new: Service) -> None:
        self._old, self._new = old, new
        self._shared = sorted(old.keys() & new.keys(), key=lambda key: (-new[key].calls, key))

    def slowdowns(self) -> list[float]:
        """In percent, and of the means, since the percentiles are only estimates."""
        return [
            self._changes(key)["mean_seconds"].percent or 0
            for key in self._shared
            if min(self._old[key].calls, self._new[key].calls) >= LEAST_CALLS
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
            yield old if old == new else f"{old}, and now {new}"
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
