"""The tables of `compare` for a service: its requests by route, and its calls by function."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from tfmetrics._report._compare_rows import Change, amount, changes, heading, printable, row
from tfmetrics._report._service_summary import latency
from tfmetrics._report._wording import REQUEST_PARTS
from tfmetrics._types._formatting import callee, rate

MIN_CALLS = 20  # with fewer, the slow first call dominates the mean

_MIN_FOR_P99 = 100  # with fewer, the p99 is the slowest one
_MIN_ROUTE_SHARE = 0.05  # of the time of all requests, so that a health check cannot fail a run

_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "per_second": ("{}/s", rate),
    "error_share": ("errors", "{:.2%}".format),
    "mean_seconds": ("mean", latency),
    **{f"{part}_seconds": (f"  {title}", latency) for part, title in REQUEST_PARTS.items()},
    "median_seconds": ("median", latency),
    "p99_seconds": ("p99", latency),
    "count": ("{}", "{:,.0f}".format),
}


@dataclass(frozen=True)
class Served:
    """The requests of one route, or the calls of one version of one function."""

    name: str
    identity: dict[str, str]  # the route, or the model, version and function
    figures: dict[str, float]
    is_judged: bool  # whether --fail-over may apply to it
    is_rough: bool  # older reports estimated percentiles from buckets that double in size


ServedByKey: TypeAlias = Mapping[tuple[str, ...], Served]


def calls_of(report: Mapping[str, Any]) -> ServedByKey:
    """Takes each function's most called version, so that two versions can be compared."""
    busiest: dict[tuple[str, ...], Served] = {}
    for each in sorted(_used(report, "calls"), key=lambda each: each["count"]):
        identity = {key: str(each[key]) for key in ("model", "version", "function")}
        busiest[identity["model"], identity["function"]] = Served(
            callee(**identity), identity, _figures(each), True, "durations" not in each
        )
    return busiest


def requests_of(report: Mapping[str, Any]) -> ServedByKey:
    used = _used(report, "requests")
    least_seconds = _MIN_ROUTE_SHARE * sum(each["seconds"] for each in used)
    routes: dict[tuple[str, ...], Served] = {}
    for each in used:
        route, is_judged = str(each["route"]), each["seconds"] >= least_seconds
        routes[(route,)] = Served(route, {"route": route}, _figures(each), is_judged, False)
    return routes


def _used(report: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    totals = report.get(key, ()) if report.get("workload") == "inference" else ()
    return [each for each in totals if amount(each["count"])]


def _figures(total: dict[str, Any]) -> dict[str, float]:
    sums = {"error_share": total["errors"], "mean_seconds": total["seconds"]}
    sums |= {f"{part}_seconds": seconds for part, seconds in total.get("time", {}).items()}
    known = total | {name: value / total["count"] for name, value in sums.items()}
    return {name: amount(known[name]) for name in _FIGURES if known.get(name) is not None}


class ServedComparison:
    """Compares the routes, or the functions, that both runs of a service used."""

    def __init__(self, things: str, old: ServedByKey, new: ServedByKey) -> None:
        """`things` is "requests" or "calls"."""
        self.things, self._old, self._new = things, old, new
        shared = sorted(old.keys() & new.keys(), key=lambda key: (-new[key].figures["count"], key))
        self._pairs = [(old[key], new[key]) for key in shared]

    def slowdowns(self) -> list[float]:
        """Returns the change of each mean in percent. Unlike a percentile, a mean is exact."""
        return [
            Change("", old.figures["mean_seconds"], new.figures["mean_seconds"]).percent or 0
            for old, new in self._pairs
            if _fewest(old, new) >= MIN_CALLS and (old.is_judged or new.is_judged)
        ]

    def as_json(self) -> list[dict[str, Any]]:
        entries = []
        for old, new in self._pairs:
            entry: dict[str, Any] = dict(new.identity)
            if "version" in entry:
                entry["old_version"] = old.identity["version"]
                entry["new_version"] = entry.pop("version")
            figures = [each.as_json() for each in changes(old.figures, new.figures)]
            entries.append({**entry, "figures": figures})
        return entries

    def lines(self) -> Iterator[str]:
        for old, new in self._pairs:
            names = printable(old.name), printable(new.name)
            yield names[0] if old.name == new.name else "{} (old), {} (new)".format(*names)
            yield heading("")
            for change in changes(old.figures, new.figures):
                title, shown = _FIGURES[change.name]
                yield row(title.format(self.things), change, shown, change.in_percent())
            if _fewest(old, new) < _MIN_FOR_P99:
                yield f"  With under {_MIN_FOR_P99} {self.things}, the p99 is just the slowest one."
            yield ""
        verb = "called" if self.things == "calls" else "served"
        for age, run, other in (("old", self._old, self._new), ("new", self._new, self._old)):
            for key in sorted(run.keys() - other.keys()):
                yield f"Only the {age} run {verb} {printable('.'.join(filter(None, key)))}."
        if any(old.is_rough or new.is_rough for old, new in self._pairs):
            yield "A report is from an older version, so its median and p99 are rough estimates."


def _fewest(old: Served, new: Served) -> float:
    return min(old.figures["count"], new.figures["count"])
