"""What a check is given, and the questions that checks put to it."""

import bisect
import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from tfmetrics._types._findings import Location, Severity
from tfmetrics._types._observations import ClassifiedSample, Observation, RegistryReading
from tfmetrics._types._status import Point

# The stretches that a cause is looked for in. A longer one finds what comes back only seldom.
_SPANS = (30, 20, 12, 60, 120, 300, 900, 3600, 4 * 3600)
_CERTAIN_SECONDS = 18  # a cause that has lasted for less may be a warm-up
_LEAST_WORK = 0.01  # of the time; a share of less than that says little

Seen: TypeAlias = Mapping[ClassifiedSample, float]


class Stretch(NamedTuple):
    seconds: float
    share: float

    @property
    def severity(self) -> Severity:
        return "warning" if self.seconds >= _CERTAIN_SECONDS else "info"

    @property
    def evidence(self) -> dict[str, float]:
        return {"share": self.share, "span_seconds": self.seconds}


@dataclass(frozen=True)
class Window:
    samples: Sequence[Observation]  # of the last minutes, the oldest first
    points: Sequence[Point]  # of the whole run; the older ones are further apart
    hysteresis: float = 1  # below 1 while the check has a finding; see _holding.py

    def exceeds(self, share: float, threshold: float) -> bool:
        return share > threshold * self.hysteresis

    @property
    def now(self) -> Observation:
        return self.samples[-1]

    def last(self, seconds: float) -> Sequence[Observation]:
        """From the sample nearest to that long ago."""
        return self.samples[_nearest(self.samples, self.now.time - seconds) :]

    def point_at(self, moment: float) -> Point:
        return self.points[_nearest(self.points, moment)]

    def share(self, seconds: float, *activities: str) -> float:
        """Of the last seconds."""
        return _share(self.point_at(self.now.time - seconds), self.points[-1], activities)

    def of_work(self, share: float, seconds: float) -> float:
        """A share of the last seconds, as a share of those that were not idle. A service waits
        for most of its life, and what it loses is lost to its requests."""
        return min(1.0, share / max(_LEAST_WORK, 1 - self.share(seconds, "idle")))

    def seen(self, seconds: float, *activities: str) -> Seen:
        """The seconds of each sighting of these activities."""
        found: dict[ClassifiedSample, float] = collections.defaultdict(float)
        for sample in self.last(seconds)[1:]:
            for classified, weight in sample.job.classified_samples:
                if classified.activity in activities:
                    found[classified] += weight
        return found

    def waiting(self, seconds: float) -> float:
        """The share of input, less what no faster stage shortens: starting a pipeline, and the
        call that fetches a batch."""
        first, last = self.point_at(self.now.time - seconds), self.points[-1]
        overhead = (last.input_overhead - first.input_overhead) / max(1.0, last.time - first.time)
        return self.share(seconds, "input") - overhead

    def runtimes(self, seconds: float) -> list[tuple[float, RegistryReading]]:
        return [(each.time, each.runtime) for each in self.last(seconds) if each.runtime]

    def rate(self, seconds: float, path: str) -> float | None:
        """None if the registry has not been read twice in that time."""
        if len(read := self.runtimes(seconds)) < 2:
            return None
        (began, before), (ended, after) = read[0], read[-1]
        return (after.counters.get(path, 0) - before.counters.get(path, 0)) / (ended - began)

    def cores(self, seconds: float) -> float:
        first = self.last(seconds)[0]
        used = self.now.usage.cpu_seconds - first.usage.cpu_seconds
        return used / (self.now.time - first.time) if used else 0.0

    def parts(
        self, count: int, spans: Sequence[float], since: float | None = None
    ) -> Iterator[list[Point]]:
        """For each span that the job has run for, by default since its first step: the bounds of
        its parts."""
        job, now = self.now.job, self.now.time
        began = sum(job.warm_up.time.values()) if job.warm_up else job.started
        began = began if since is None else since
        for span in spans if began is not None else ():
            if self.point_at(now - span).time >= max(began or 0, self.points[0].time) and (
                now - span >= self.points[0].time - 1
            ):
                bounds = [self.point_at(now - span * (1 - i / count)) for i in range(count + 1)]
                if all(before.time < after.time for before, after in pairwise(bounds)):
                    yield bounds

    def lasting(self, activity: str, least: float) -> Stretch | None:
        """A stretch up to now in which the activity took over this share, and keeps coming back.

        It must be in each third, beside some progress. A single event, however long, never is.
        """
        least *= self.hysteresis
        for bounds in self.parts(3, _SPANS):
            share = _share(bounds[0], bounds[-1], [activity])
            thirds = [_share(before, after, [activity]) for before, after in pairwise(bounds)]
            if (
                share > least
                and min(thirds) > least / 2
                and all(self._moved(*pair, activity) for pair in pairwise(bounds))
            ):
                points = self.points[_nearest(self.points, bounds[0].time) :]
                if goes_on(points, lambda a, b: _share(a, b, [activity]) > least / 2):
                    return Stretch(bounds[-1].time - bounds[0].time, share)
        return None

    def _moved(self, before: Point, after: Point, activity: str) -> bool:
        if self.now.job.steps.get("train"):
            return after.steps > before.steps
        return (
            _share(before, after, ["compute", "python"] if activity == "input" else ["compute"]) > 0
        )


def goes_on(points: Sequence[Point], happened: Callable[[Point, Point], bool]) -> bool:
    """Whether it has not been absent for much longer now than it was at any time before."""
    times = [after.time for before, after in pairwise(points) if happened(before, after)]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    return bool(gaps) and points[-1].time - times[-1] <= 1.5 * max(gaps) + 1


def where(seen: Seen, least: float = 0.5) -> Location | None:
    """The innermost of the user's lines that this share of the sightings passed through; failing
    that, the line that most did."""
    weights: dict[tuple[Location, ...], float] = collections.defaultdict(float)
    for classified, weight in seen.items():
        for depth in range(1, len(classified.frames) + 1):
            weights[classified.frames[:depth]] += weight
    enough = least * sum(weight for classified, weight in seen.items() if classified.frames)
    if common := [path for path, weight in weights.items() if weight >= enough]:
        return max(common, key=len)[-1]
    return max(weights, key=lambda path: (weights[path], len(path)))[-1] if weights else None


def with_detail(seen: Seen, *details: str) -> Seen:
    return {
        classified: weight for classified, weight in seen.items() if classified.detail in details
    }


def fraction(part: Seen, whole: Seen) -> float:
    return sum(part.values()) / sum(whole.values()) if whole else 0.0


def _share(before: Point, after: Point, activities: Sequence[str]) -> float:
    spent = sum(after.breakdown[each] - before.breakdown[each] for each in activities)
    return min(1.0, spent / (after.time - before.time)) if after.time > before.time else 0.0


def _nearest(series: Sequence[Observation] | Sequence[Point], moment: float) -> int:
    index = min(bisect.bisect_left(series, moment, key=lambda each: each.time), len(series) - 1)
    is_past = index and moment - series[index - 1].time < series[index].time - moment
    return index - 1 if is_past else index
