"""The part of the text summary that gives a service's requests by route and its calls."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from tfmetrics._report._wording import REQUEST_PARTS
from tfmetrics._types._formatting import callee, counted, duration, rate

Json: TypeAlias = Mapping[str, Any]

_MAX_ROWS = 5
_QUIET_SECONDS = 10
_KINDS = (("requests", "request", "route"), ("calls", "call", "function"))


def latency(seconds: float) -> str:
    """Keeps three digits, since `duration` would round 1.04 s by more than a percentile's error."""
    return duration(seconds) if seconds < 1 else f"{rate(seconds)} s"


def recent_lines(report: Json) -> Iterator[str]:
    """Yields what a service that has not ended was doing when its status was taken."""
    now, recent = _time_of(report), report.get("recent")
    if not recent or not recent["window_seconds"]:
        return
    requests = report.get("requests", ())
    if (last_at := _last_at(requests or report["calls"])) is not None:
        thing = "request" if requests else "call"
        yield f"The last {thing} ended {duration(max(0, now - last_at))} ago."
    if in_progress := report.get("requests_in_progress"):
        yield f"{counted(in_progress, 'request')} in progress."
    yield from _tables(recent, f"last {recent['window_seconds']:.0f} s", now=None)


def total_lines(report: Json, period: str) -> Iterator[str]:
    return _tables(report, period, _time_of(report))


def _time_of(report: Json) -> float:
    """The Unix time of the status. The totals of workers have none, so their last work counts."""
    if "wall_seconds" in report:
        return float(report["run"]["started_at"] + report["wall_seconds"])
    return _last_at([*report["calls"], *report.get("requests", ())]) or 0.0


def _last_at(totals: Sequence[Json]) -> float | None:
    return max((each["last_at"] for each in totals if each.get("last_at")), default=None)


def _tables(totals: Json, period: str, now: float | None) -> Iterator[str]:
    """With `now`, a route or function that has had no traffic lately is marked."""
    for key, thing, group in _KINDS:
        used = [each for each in totals.get(key, ()) if each["count"]]
        used.sort(key=lambda each: -each["count"])
        if used:
            yield f"{key.capitalize()} ({period}):"
        for each in used[:_MAX_ROWS]:
            yield f"  {_name(each)}: {', '.join(_figures(each, thing))}{_quiet(each, now)}"
            if split := _split(each.get("time", {})):
                yield f"    {split}"
        if rest := used[_MAX_ROWS:]:
            errors = counted(sum(each["errors"] for each in rest), "error")
            yield f"  and {counted(len(rest), f'more {group}')}, with {errors}"


def _name(total: Json) -> str:
    if "route" in total:
        return str(total["route"])
    return callee(total["model"], total["version"], total["function"])


def _figures(total: Json, thing: str) -> Iterator[str]:
    yield counted(total["count"], thing)
    yield counted(total["errors"], "error")
    if total["count"] == 1:
        yield f"took {latency(total['seconds'])}"
        return
    if per_second := total.get("per_second"):
        yield f"{rate(per_second)} {thing}s/s"
    # Reports without `durations` estimated their percentiles from much wider buckets.
    about = "" if "durations" in total else "about "
    for title, key in ("median", "median_seconds"), ("p99", "p99_seconds"):
        if (value := total.get(key)) is not None:
            yield f"{title} {about}{latency(value)}"


def _split(time: Mapping[str, float]) -> str:
    if (whole := sum(time.values())) <= 0:
        return ""
    return ", ".join(f"{title} {time[part] / whole:.0%}" for part, title in REQUEST_PARTS.items())


def _quiet(total: Json, now: float | None) -> str:
    if now is None or total["count"] == 1 or not total.get("last_at"):
        return ""
    quiet = now - total["last_at"]
    return f" (no traffic in the last {duration(quiet)})" if quiet >= _QUIET_SECONDS else ""
