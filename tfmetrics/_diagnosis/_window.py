"""The input of every check: recent observations, and queries on them."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tfmetrics._diagnosis._recurrence import is_ongoing, nearest, recurs
from tfmetrics._types._findings import Location, Severity
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import ClassifiedSample, Observation, RegistryReading
from tfmetrics._types._status import Point

# Window lengths in seconds, in the order they are tried. The long ones catch infrequent causes.
_SPANS = (30, 20, 12, 60, 120, 300, 900, 3600, 4 * 3600)
_WARNING_SECONDS = 18  # anything shorter may be a warm-up
_WARNING_LOST_SECONDS = 5  # in a run that has ended
_MIN_BUSY_SHARE = 0.01  # keeps a nearly idle job from inflating a share

# The seconds that each distinct stack sample stands for.
SampleSeconds: TypeAlias = Mapping[ClassifiedSample, float]


class SustainedShare(NamedTuple):
    """The share of the time that an activity took in the last `seconds`."""

    seconds: float
    share: float
    severity: Severity

    @property
    def evidence(self) -> dict[str, float]:
        return {"share": self.share, "span_seconds": self.seconds}


@dataclass(frozen=True)
class Window:
    """The history of a run up to the latest observation."""

    observations: Sequence[Observation]  # the last few minutes, oldest first
    points: Sequence[Point]  # the whole run; the older ones are further apart
    hysteresis: float = 1  # scales thresholds; below 1 while the check has an active finding
    # The run has ended, so it is judged as a whole, without waiting to see what recurs.
    is_final: bool = False

    def exceeds(self, share: float, threshold: float) -> bool:
        """Not for a severity, since an active `info` would lower the threshold for `warning`."""
        return share > threshold * self.hysteresis

    @property
    def now(self) -> Observation:
        return self.observations[-1]

    def last(self, seconds: float) -> Sequence[Observation]:
        """The observations of the last `seconds`."""
        return self.observations[nearest(self.observations, self.now.time - seconds) :]

    def point_at(self, moment: float) -> Point:
        return self.points[nearest(self.points, moment)]

    def share(self, seconds: float, *activities: str) -> float:
        """The share of the last `seconds` that these activities took.

        The share of a whole run that has ended excludes start-up and idle time.
        """
        if self.is_final and seconds >= self.now.time:
            spent = sum(self.points[-1].breakdown[each] for each in activities)
            return spent / self.working_seconds
        return _share(self.point_at(self.now.time - seconds), self.points[-1], activities)

    def share_of_busy_time(self, share: float, seconds: float) -> float:
        """Convert a share of the last `seconds` to a share of their non-idle time.

        A service is idle most of the time, but its requests still pay the whole cost.
        """
        if self.is_final and seconds >= self.now.time:
            return share
        return min(1.0, share / max(_MIN_BUSY_SHARE, 1 - self.share(seconds, "idle")))

    def stacks(self, seconds: float, *activities: str) -> SampleSeconds:
        """The stack samples of these activities in the last `seconds`."""
        found: dict[ClassifiedSample, float] = collections.defaultdict(float)
        for observation in self.last(seconds)[1:]:
            for classified, weight in observation.job.classified_samples:
                if classified.activity in activities:
                    found[classified] += weight
        return found

    def input_wait_share(self, seconds: float) -> float:
        """The share of the last `seconds` spent waiting for input.

        Pipeline start-up and per-fetch overhead are excluded, since no faster stage reduces them.
        """
        if self.is_final:
            job = self.now.job
            return (job.time["input"] - job.input_overhead) / self.working_seconds
        first, last = self.point_at(self.now.time - seconds), self.points[-1]
        overhead = (last.input_overhead - first.input_overhead) / max(1.0, last.time - first.time)
        return self.share(seconds, "input") - overhead

    def registry_readings(self, seconds: float) -> list[tuple[float, RegistryReading]]:
        return [(each.time, each.runtime) for each in self.last(seconds) if each.runtime]

    def rate(self, seconds: float, path: str) -> float | None:
        """A counter's increase per second, or None without two readings of the registry."""
        if len(read := self.registry_readings(seconds)) < 2:
            return None
        (began, before), (ended, after) = read[0], read[-1]
        return (after.counters.get(path, 0) - before.counters.get(path, 0)) / (ended - began)

    def cores(self, seconds: float) -> float:
        """The mean number of cores that the process used in the last `seconds`."""
        first = self.last(seconds)[0]
        used = self.now.usage.cpu_seconds - first.usage.cpu_seconds
        return used / (self.now.time - first.time) if used else 0.0

    def elapsed_spans(self, spans: Sequence[float], since: float | None = None) -> list[float]:
        """The `spans` that fit between `since` and now. By default `since` is the first step."""
        job, now, earliest = self.now.job, self.now.time, self.points[0].time
        if since is None:
            since = sum(job.warm_up.time.values()) if job.warm_up else job.started
        if since is None:
            return []
        return [
            span
            for span in spans
            if now - span >= earliest - 1 and self.point_at(now - span).time >= since
        ]

    def sustained(self, activity: str, threshold: float) -> SustainedShare | None:
        """Find a window, ending now, in which `activity` took more than `threshold` of the time.

        The activity must recur while the job makes progress, so one long event never qualifies.
        """
        if self.is_final:
            return self._of_whole_run(activity, threshold)
        threshold *= self.hysteresis

        def is_present(start: Point, end: Point) -> bool:
            return _share(start, end, [activity]) > threshold / 2

        def is_present_with_progress(start: Point, end: Point) -> bool:
            return is_present(start, end) and self._made_progress(start, end, activity)

        for span in self.elapsed_spans(_SPANS):
            share = self.share(span, activity)
            if share > threshold and recurs(self.points, span, is_present_with_progress, parts=3):
                points = self.points[nearest(self.points, self.now.time - span) :]
                if is_ongoing(points, is_present):
                    seconds = self.now.time - points[0].time
                    is_sure = seconds >= _WARNING_SECONDS
                    return SustainedShare(seconds, share, "warning" if is_sure else "info")
        return None

    @property
    def working_seconds(self) -> float:
        """The length of the run without start-up and idle time."""
        time = self.now.job.time
        return sum(time.values()) - time["startup"] - time["idle"]

    def _of_whole_run(self, activity: str, threshold: float) -> SustainedShare | None:
        lost = self.points[-1].breakdown[activity]
        if lost <= threshold * self.working_seconds:
            return None
        severity: Severity = "warning" if lost >= _WARNING_LOST_SECONDS else "info"
        return SustainedShare(self.now.time, lost / self.working_seconds, severity)

    def period(self, seconds: float) -> str:
        """The words for the time that a share is of, as in "40% of the last 30 s"."""
        if self.is_final:
            return f"the run's {duration(self.working_seconds)} of work"
        return f"the last {duration(seconds)}"

    def _made_progress(self, before: Point, after: Point, activity: str) -> bool:
        if self.now.job.steps.get("train"):
            # An evaluation that waits for its input makes no training steps meanwhile.
            is_evaluating = activity == "input" and after.all_steps > before.all_steps
            return after.steps > before.steps or is_evaluating
        work = ["compute", "python"] if activity == "input" else ["compute"]
        return _share(before, after, work) > 0


def common_location(stacks: SampleSeconds, min_share: float = 0.5) -> Location | None:
    """The innermost user line that at least `min_share` of the samples passed through.

    If there is none, it is the line that the most samples passed through.
    """
    weights: dict[tuple[Location, ...], float] = collections.defaultdict(float)
    for classified, weight in stacks.items():
        for depth in range(1, len(classified.frames) + 1):
            weights[classified.frames[:depth]] += weight
    enough = min_share * sum(weight for classified, weight in stacks.items() if classified.frames)
    if common := [path for path, weight in weights.items() if weight >= enough]:
        return max(common, key=len)[-1]
    return max(weights, key=lambda path: (weights[path], len(path)))[-1] if weights else None


def with_detail(stacks: SampleSeconds, *details: str) -> SampleSeconds:
    return {
        classified: weight for classified, weight in stacks.items() if classified.detail in details
    }


def fraction(part: SampleSeconds, whole: SampleSeconds) -> float:
    return sum(part.values()) / sum(whole.values()) if whole else 0.0


def _share(before: Point, after: Point, activities: Sequence[str]) -> float:
    spent = sum(after.breakdown[each] - before.breakdown[each] for each in activities)
    return min(1.0, spent / (after.time - before.time)) if after.time > before.time else 0.0
