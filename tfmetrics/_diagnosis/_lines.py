"""Accumulates the time spent on each line of user code, in bounded memory."""

import collections
import heapq
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from tfmetrics._introspection import _source_code
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import ACTIVITIES, JobSnapshot
from tfmetrics._types._status import Line

MAX_PATHS = 1000  # beyond this, the cheaper half is merged into "no line"
_MAX_LINES_PER_ACTIVITY, _MAX_CALLERS = 8, 5
_MIN_SHARE = 0.005  # of its activity

_CallPath: TypeAlias = tuple[Location, ...]  # outermost first; empty if the line is unknown
_Seconds: TypeAlias = dict[tuple[str, _CallPath], float]


class Lines:
    """The seconds spent in each call path over the whole run, by activity."""

    def __init__(self) -> None:
        self._seconds: _Seconds = collections.defaultdict(float)
        self._age: float | None = None

    def keep(self, job: JobSnapshot) -> None:
        self._add(job, self._seconds)
        self._age = sum(job.time.values())
        if len(self._seconds) > MAX_PATHS:
            for key in heapq.nsmallest(MAX_PATHS // 2, self._seconds, self._seconds.__getitem__):
                seconds = self._seconds.pop(key)
                self._seconds[key[0], ()] += seconds

    def until(self, job: JobSnapshot) -> tuple[Line, ...]:
        """The most expensive lines first, including the samples of a snapshot not yet kept."""
        self._add(job, seconds := self._seconds.copy())
        paths: dict[str, dict[_CallPath, float]] = {each: {} for each in ACTIVITIES}
        for (activity, path), each in seconds.items():
            paths[activity][path] = each
        # In a stack, compilation and in-graph input look like compute, so they take its lines.
        for hidden in ("compiling", "input") if job.fetches_in_graph else ("compiling",):
            _fill_from(paths["compute"], paths[hidden], job.time[hidden])
        found = (line for each in paths for line in _top(each, paths[each], job.time[each]))
        return tuple(sorted(found, key=lambda each: -each.seconds))

    def _add(self, job: JobSnapshot, seconds: _Seconds) -> None:
        """Divide the elapsed time among the samples, since a busy machine yields fewer of them."""
        own = [
            (each, weight) for each, weight in job.classified_samples if each.activity in ACTIVITIES
        ]
        if not (sampled := sum(weight for _, weight in own)):
            return
        passed = sampled if self._age is None else sum(job.time.values()) - self._age
        for classified, weight in own:
            seconds[classified.activity, classified.frames] += weight * passed / sampled


def _fill_from(
    source: Mapping[_CallPath, float], target: dict[_CallPath, float], total: float
) -> None:
    missing, whole = total - sum(target.values()), sum(source.values())
    for path, seconds in source.items() if missing > 0 and whole else ():
        target[path] = target.get(path, 0.0) + seconds * min(1.0, missing / whole)


def _top(activity: str, paths: Mapping[_CallPath, float], total: float) -> Iterator[Line]:
    """The top lines of an activity. Their sum is capped at the activity's `total`."""
    sampled = sum(paths.values())
    scale = total / sampled if sampled > total else 1.0
    by_line: dict[Location, dict[_CallPath, float]] = collections.defaultdict(dict)
    for path, seconds in paths.items():
        if path:
            by_line[path[-1]][path] = seconds * scale
    totals = {location: sum(call_paths.values()) for location, call_paths in by_line.items()}
    for location in heapq.nlargest(_MAX_LINES_PER_ACTIVITY, totals, totals.__getitem__):
        if totals[location] > _MIN_SHARE * total:
            call_paths = by_line[location]
            callers = max(call_paths, key=call_paths.__getitem__)[-2::-1][:_MAX_CALLERS]
            code = _source_code.line(location)
            yield Line(location, code, activity, totals[location], callers)
