"""A status as flat numbers, for experiment trackers. docs/notebooks.md lists the keys."""

import collections
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from tfmetrics._report import _summary
from tfmetrics._report._summary import Json
from tfmetrics._types import _durations
from tfmetrics._types._findings import SEVERITIES

_Figures: TypeAlias = Iterator[tuple[str, float | None]]

_LONGEST_NAME = 100  # MLflow allows 250 characters for a whole key


def of_status(status: Json) -> dict[str, float]:
    """`status` is the result of `Status.as_json()`. A figure that is unknown has no key."""
    calls = status["calls"] if status["workload"] == "inference" else ()
    figures = (
        *_time(status),
        *_work(status),
        *_traffic("calls", calls, lambda each: f"{each['model']} {each['function']}"),
        *_traffic("requests", status["requests"], lambda each: each["route"]),
        *_findings(status),
    )
    return {f"tfmetrics/{key}": float(value) for key, value in figures if value is not None}


def _time(status: Json) -> _Figures:
    yield "wall_seconds", (total := status["wall_seconds"])
    for activity, seconds in status["time"].items():
        yield f"seconds/{activity}", seconds
        yield f"share/{activity}", seconds / total if total else None


def _work(status: Json) -> _Figures:
    yield from ((f"steps/{phase}", count) for phase, count in status["steps"].items())
    if (steady := status["steady"]) and (seconds := sum(steady["time"].values())):
        yield "steps_per_second", steady["steps"] / seconds
        yield "samples_per_second", steady["rows"] and steady["rows"] / seconds
    if not status["ending"]:
        yield "recent_steps_per_second", status["latest"]["step_rate"]
    yield from ((name, status[name]) for name in ("traces", "compilations", "peak_memory_bytes"))
    yield from ((f"gpu_utilization/{each['gpu']}", each["utilization"]) for each in status["gpus"])


def _traffic(kind: str, totals: Iterable[Json], name_of: Callable[[Json], str]) -> _Figures:
    """Totals that get the same name, such as the versions of a model, are added up."""
    by_name: dict[str, list[Json]] = collections.defaultdict(list)
    for each in totals:
        if each["count"]:
            by_name[_allowed(name_of(each))].append(each)
    for name, group in by_name.items():
        key, count = f"{kind}/{name}", sum(each["count"] for each in group)
        durations = _durations.added(each["durations"] for each in group)
        yield f"{key}/count", count
        yield f"{key}/errors", sum(each["errors"] for each in group)
        # Rates over different periods cannot be added, so the busiest gives the rate.
        yield f"{key}/per_second", max(group, key=lambda each: each["count"])["per_second"]
        yield f"{key}/mean_seconds", sum(each["seconds"] for each in group) / count
        yield f"{key}/median_seconds", _durations.quantile(durations, 0.5)
        yield f"{key}/p99_seconds", _durations.quantile(durations, 0.99)


def _allowed(name: str) -> str:
    """A name that every tracker accepts. MLflow also uses it as the name of a file."""
    return "_".join(re.findall("[A-Za-z0-9]+", name))[:_LONGEST_NAME] or "root"


def _findings(status: Json) -> _Figures:
    """A finding that has cleared gives 0, or a tracker would go on showing its last value."""
    ranked = _summary.ranked_findings(status)
    counted = ranked if status["ending"] else status["findings"]
    for severity in SEVERITIES:
        yield f"findings/{severity}", sum(each["severity"] == severity for each in counted)
    for kind in dict.fromkeys(each["kind"] for each in ranked):
        ranks = (_summary.severity_rank(each) for each in counted if each["kind"] == kind)
        yield f"severity/{kind}", len(SEVERITIES) - min(ranks, default=len(SEVERITIES))
