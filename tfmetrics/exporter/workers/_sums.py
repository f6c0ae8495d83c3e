"""Adds up the calls and requests of several workers, in the JSON of their statuses."""

import collections
from collections.abc import Iterable, Sequence

from tfmetrics._types import _durations
from tfmetrics._types._findings import Location
from tfmetrics._types._requests import ServerError
from tfmetrics._types._status import CallTotal, Json, RequestTotal
from tfmetrics._types._traffic import Totals

_MAX_ENTRIES = 300  # more than one process has; those that were used longest ago are dropped
_MAX_LINES = 50
_NAMES = ("model", "version", "function", "route")


def nothing() -> Json:
    return {"calls": [], "requests": [], "request_lines": []}


def name_of(entry: Json) -> str:
    """The key of a function or a route."""
    return "\n".join(entry[name] for name in _NAMES if name in entry)


def of_status(status: Json) -> Json:
    """The parts of one worker's status that can be added up."""
    started_at = status["run"]["started_at"]
    calls = [_with_unix_times(each, started_at) for each in status["calls"]]
    return {
        "calls": calls,
        "requests": status["requests"],
        "request_lines": status["request_lines"],
    }


def added(parts: Sequence[Json]) -> Json:
    """The sum of several results of `of_status` or of this function."""
    total = {"request_lines": _lines_added(e for part in parts for e in part["request_lines"])}
    for kind in ("calls", "requests"):
        groups = collections.defaultdict(list)
        for each in (each for part in parts for each in part[kind]):
            groups[name_of(each)].append(each)
        total[kind] = list(map(_entries_added, groups.values()))
        if len(total[kind]) > _MAX_ENTRIES:
            total[kind] = sorted(total[kind], key=_last_at)[-_MAX_ENTRIES:]
    return total


def as_totals(sums: Json, time: float, started_at: float) -> Totals:
    """A call's `first_call_seconds` counts from `started_at`."""
    calls = [_call_total(each, started_at) for each in sums["calls"]]
    return Totals(time, calls, list(map(_request_total, sums["requests"])))


def _call_total(call: Json, started_at: float) -> CallTotal:
    fields = _with_indexes(call)
    fields["first_call_seconds"] = max(0.0, fields.pop("first_at") - started_at)
    fields["location"] = call["location"] and Location(**call["location"])
    return CallTotal(**fields)


def _request_total(route: Json) -> RequestTotal:
    fields = _with_indexes(route)
    if error := route["latest_error"]:
        location = error["location"] and Location(**error["location"])
        fields["latest_error"] = ServerError(**error | {"location": location})
    return RequestTotal(**fields)


def _with_indexes(entry: Json) -> Json:
    """JSON has turned the indexes of the durations into strings."""
    return entry | {"durations": _durations.added([entry["durations"]])}


def _with_unix_times(call: Json, started_at: float) -> Json:
    return call | {"first_at": started_at + (call["first_call_seconds"] or 0)}


def _last_at(entry: Json) -> float:
    return entry["last_at"] or 0.0


def _entries_added(entries: Sequence[Json]) -> Json:
    entries = sorted(entries, key=_last_at)
    total = dict(entries[-1])
    for key in ("count", "errors", "seconds"):
        total[key] = sum(each[key] for each in entries)
    total["durations"] = durations = _durations.added(each["durations"] for each in entries)
    total["median_seconds"] = _durations.quantile(durations, 0.5)
    total["p99_seconds"] = _durations.quantile(durations, 0.99)
    total["first_at"] = min(filter(None, (each["first_at"] for each in entries)), default=None)
    period = _last_at(total) - (total["first_at"] or _last_at(total))
    total["per_second"] = total["count"] / period if period > 0 and total["count"] > 1 else None
    if "time" in total:
        total["time"] = {part: sum(e["time"][part] for e in entries) for part in total["time"]}
    for key in total.keys() & {"latest_error", "location"}:
        total[key] = next((each[key] for each in reversed(entries) if each[key]), total[key])
    return total


def _lines_added(lines: Iterable[Json]) -> list[Json]:
    totals: dict[tuple[object, ...], Json] = {}
    for line in lines:
        key = line["location"]["file"], line["location"]["line"], line["activity"]
        before = totals[key]["seconds"] if key in totals else 0
        totals[key] = line | {"seconds": before + line["seconds"]}
    return sorted(totals.values(), key=lambda each: -each["seconds"])[:_MAX_LINES]
