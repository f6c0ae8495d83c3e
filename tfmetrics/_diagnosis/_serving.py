"""Queries on a service's recent requests, for the checks and the status."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tfmetrics._diagnosis._recurrence import split
from tfmetrics._diagnosis._window import Window, common_location
from tfmetrics._introspection import _source_code
from tfmetrics._types import _durations
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import ClassifiedSample, Observation
from tfmetrics._types._requests import RequestState, RouteCount
from tfmetrics._types._status import Line

_SPANS = (12, 60, 280)  # the shortest with enough requests is used
_ENOUGH_REQUESTS = 3  # in each half of it
_SERVING_SECONDS = 300
_MAX_LINES, _MIN_SHARE_OF_PART = 5, 0.02
_STATES: dict[str, tuple[RequestState, ...]] = {
    "python": ("python",),
    "waiting": ("waiting", "blocking", "client", "gil"),
}
_SUMS = ("requests", "errors", "seconds", "model", "python", "waiting", "queue", "on_loop")


@dataclass(frozen=True)
class Period:
    """The requests that ended between two observations."""

    start: Observation
    end: Observation

    @property
    def seconds(self) -> float:
        return self.end.time - self.start.time

    def of(self, route: str) -> RouteCount:
        return _change(count_at(self.start, route), count_at(self.end, route))

    def routes(self) -> list[RouteCount]:
        before = {each.route: each for each in self.start.job.requests}
        return [
            _change(before.get(each.route) or RouteCount(each.route), each)
            for each in self.end.job.requests
        ]

    def wait_in(self, count: RouteCount, *states: RequestState) -> float:
        """The part of a route's wait in this period that samples found in these states.

        Its waits for a turn and for a free core are left out.
        """
        for_cores = (self.end.usage.wait_seconds or 0) - (self.start.usage.wait_seconds or 0)
        wait = max(0.0, count.waiting - count.queue - max(0.0, for_cores))
        # A quiet route may have no recent sample.
        sampled = count if count.samples else count_at(self.end, count.route)
        if not (found := sampled_seconds(sampled, states)):
            return 0.0
        waits = sampled_seconds(sampled, _STATES["waiting"])
        # A wait for the GIL that another request holds is sampled as Python.
        outside_model = waits + sampled_seconds(sampled, _STATES["python"])
        return min(wait * found / waits, (wait + count.python) * found / outside_model)

    def total(self, field: str) -> float:
        """The sum of a field of RouteCount over all routes."""
        later, earlier = (
            sum(getattr(each, field) for each in observation.job.requests)
            for observation in (self.end, self.start)
        )
        return float(later - earlier)


def count_at(observation: Observation, route: str) -> RouteCount:
    same = (each for each in observation.job.requests if each.route == route)
    return next(same, None) or RouteCount(route)


def halves(window: Window, route: str | None = None) -> list[Period]:
    """The two halves of the shortest recent period with enough requests, of one route or of all.

    A finding must hold in both. The list is empty while there are too few requests.
    """
    began = [each.first_began for each in window.now.job.requests if route in (None, each.route)]
    for span in _SPANS:
        if not began or window.now.time - span < min(began):
            break
        found = [Period(*pair) for pair in pairwise(split(window.observations, span, parts=2))]
        counts = [each.of(route).requests if route else each.total("requests") for each in found]
        if counts and min(counts) >= _ENOUGH_REQUESTS:
            return found
    return []


def whole(parts: Sequence[Period]) -> Period:
    return Period(parts[0].start, parts[-1].end)


def line_of(count: RouteCount, *states: RequestState) -> Location | None:
    """The line at which requests were most often sampled in these states."""
    stacks: dict[ClassifiedSample, float] = collections.defaultdict(float)
    for (state, frames), seconds in count.samples.items():
        if state in states:
            stacks[ClassifiedSample("python", frames=frames)] += seconds
    return common_location(stacks)


def recent_line(period: Period, route: str, *states: RequestState) -> Location | None:
    """A quiet route may have no recent sample, or none at all."""
    ever = count_at(period.end, route)
    return line_of(period.of(route), *states) or line_of(ever, *states) or ever.handler


def model_line(period: Period) -> Location | None:
    """The line of the calls that took longest in total."""
    before = {each.callee: each.seconds for each in period.start.job.calls}
    calls = period.end.job.calls
    longest = max(calls, key=lambda each: each.seconds - before.get(each.callee, 0), default=None)
    return longest.location if longest else None


def line_of_part(period: Period, route: str, part: str) -> Location | None:
    """The line at which a route has recently spent its time in the model, in Python or waiting."""
    if part in _STATES:
        return recent_line(period, route, *_STATES[part])
    return model_line(period) or count_at(period.end, route).handler


def is_serving(window: Window) -> bool:
    """Whether requests, which have their own checks, took most of the input and Python time."""
    first, last = window.last(_SERVING_SECONDS)[0].job, window.now.job
    spent = sum(last.time[each] - first.time[each] for each in ("input", "python"))
    return bool(last.requests) and last.serving_seconds - first.serving_seconds >= spent / 2


def lines(counts: Sequence[RouteCount]) -> tuple[Line, ...]:
    """The lines at which all requests so far have run Python or waited, the longest first."""
    found = (line for part in _STATES for line in _lines_of_part(counts, part))
    return tuple(sorted(found, key=lambda each: -each.seconds))


def _lines_of_part(counts: Sequence[RouteCount], part: str) -> Iterator[Line]:
    """Each route's measured seconds are divided in proportion to its samples."""
    by_line: dict[Location, float] = collections.defaultdict(float)
    for count in counts:
        samples = [(key[1], n) for key, n in count.samples.items() if key[0] in _STATES[part]]
        measured = count.python if part == "python" else count.waiting - count.queue
        scale = measured / (sum(n for _, n in samples) or 1)
        for frames, seconds in samples:
            if frames:
                by_line[frames[-1]] += seconds * scale
    total = sum(each.time[part] for each in counts)
    for location, seconds in sorted(by_line.items(), key=lambda each: -each[1])[:_MAX_LINES]:
        if seconds > _MIN_SHARE_OF_PART * total:
            yield Line(location, _source_code.line(location), part, seconds)


def sampled_seconds(count: RouteCount, states: Sequence[RequestState]) -> float:
    return sum(seconds for (state, _), seconds in count.samples.items() if state in states)


def _change(before: RouteCount, after: RouteCount) -> RouteCount:
    samples = {key: n - before.samples.get(key, 0) for key, n in after.samples.items()}
    return after._replace(
        **{name: getattr(after, name) - getattr(before, name) for name in _SUMS},
        durations=_durations.since(after.durations, before.durations),
        samples={key: seconds for key, seconds in samples.items() if seconds > 0},
    )
