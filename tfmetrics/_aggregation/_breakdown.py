"""Divides the life of the process among the activities.

Events time each span exactly. The gaps between spans are timed exactly too, and are divided in
proportion to the stack samples that fell into them. Corrections then move time that a span hid,
such as a compilation inside a call.
"""

import collections
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from tfmetrics._types._observations import ACTIVITIES, Activity, JobSnapshot

# Time between spans. Each is named for the activity that it counts as without samples.
Gap: TypeAlias = Literal["python gap", "idle gap", "compute gap"]
# These two count as input. "evaluation input" is kept apart because it is no part of a training
# step. "request" is the time in which a request is in progress and no model runs.
Bucket: TypeAlias = Activity | Gap | Literal["evaluation input", "request"]
SampledActivity: TypeAlias = Activity | Literal["input setup"]

GAPS: dict[Gap, Activity] = {"python gap": "python", "idle gap": "idle", "compute gap": "compute"}
_ENOUGH_SAMPLES = 8  # fewer would favor whatever tends to follow a span
# After this long, a sample has almost surely fallen into the gap if any can.
_LONGEST_UNDIVIDED_SECONDS, _LONGEST_UNDIVIDED_PERIODS = 1.0, 5
_STEADY_PRECISION, _STEADY_LONGEST_PAUSE_SECONDS = 0.01, 1.0


class Correction(NamedTuple):
    """Time that moves from one activity to another."""

    source: Activity
    target: Activity
    seconds: float


class _GapShares:
    """Divides the time of one kind of gap by its samples, one stretch after another."""

    def __init__(self, default: Activity) -> None:
        self._default: dict[SampledActivity, float] = {default: 1.0}
        self._previous = self._default  # the weights of the previous stretch
        self._weights: dict[SampledActivity, float] = {}  # of the current stretch
        self._count = 0
        self._settled: dict[SampledActivity, float] = {}  # the seconds of all earlier stretches

    def add(self, activity: SampledActivity, weight: float) -> None:
        self._weights[activity] = self._weights.get(activity, 0.0) + weight
        self._count += 1

    def settle(self, total: float, longest: float) -> None:
        """Ends the current stretch if it has enough samples, or is longer than `longest`."""
        is_long = total - sum(self._settled.values()) > longest
        if self._count >= _ENOUGH_SAMPLES or is_long:
            self._previous = self._weights or self._default
            self._settled = self.seconds(total)
            self._weights, self._count = {}, 0

    def restart(self, total: float) -> None:
        self._settled = self.seconds(total)
        self._previous, self._weights, self._count = self._default, {}, 0

    def seconds(self, total: float) -> dict[SampledActivity, float]:
        divided = dict(self._settled)
        weights = self._weights or self._previous
        per_weight = (total - sum(divided.values())) / sum(weights.values())
        for activity, weight in weights.items():
            divided[activity] = divided.get(activity, 0.0) + weight * per_weight
        return divided


class TimeBreakdown:
    """The seconds of each activity."""

    def __init__(self) -> None:
        buckets: tuple[Bucket, ...] = (*ACTIVITIES, *GAPS, "evaluation input", "request")
        self.timed = dict.fromkeys(buckets, 0.0)  # by events
        self._gaps = {gap: _GapShares(default) for gap, default in GAPS.items()}
        self._longest_undivided = _LONGEST_UNDIVIDED_SECONDS
        self._corrections: dict[Activity, float] = collections.defaultdict(float)

    def add_time(self, bucket: Bucket, seconds: float) -> None:
        self.timed[bucket] += seconds

    def pass_time(self, bucket: Bucket, seconds: float) -> None:
        """Adds the time between two events."""
        # Only code that keeps the GIL, such as a long call into C, stops the sampler for so long.
        is_unsampled = seconds > self._longest_undivided and bucket == "python gap"
        self.timed["python" if is_unsampled else bucket] += seconds

    def add_sample(self, gap: Gap, activity: SampledActivity, weight: float) -> None:
        self._gaps[gap].add(activity, weight)

    def settle(self, sampling_period: float) -> None:
        """Call it after each sample."""
        longest = max(_LONGEST_UNDIVIDED_SECONDS, _LONGEST_UNDIVIDED_PERIODS * sampling_period)
        self._longest_undivided = longest
        for gap, shares in self._gaps.items():
            shares.settle(self.timed[gap], longest)

    def restart_sampling(self) -> None:
        """Keeps the samples so far from dividing any later time."""
        for gap, shares in self._gaps.items():
            shares.restart(self.timed[gap])

    def correct(self, correction: Correction) -> None:
        self._corrections[correction.source] -= correction.seconds
        self._corrections[correction.target] += correction.seconds

    def input_setup(self) -> float:
        """The part of `input` that went to building and freeing pipelines."""
        divided = (shares.seconds(self.timed[gap]) for gap, shares in self._gaps.items())
        return sum(each.get("input setup", 0.0) for each in divided)

    def estimate(self, expected: Iterable[Correction]) -> dict[str, float]:
        """The totals, with these corrections that are not yet certain."""
        totals: dict[str, float] = {
            each: self.timed[each] + self._corrections[each] for each in ACTIVITIES
        }
        totals["input"] += self.timed["evaluation input"] + self.timed["request"]
        for gap, shares in self._gaps.items():
            for activity, seconds in shares.seconds(self.timed[gap]).items():
                totals["input" if activity == "input setup" else activity] += seconds
        for correction in expected:
            totals[correction.source] -= correction.seconds
            totals[correction.target] += correction.seconds
        return totals


class SteadyState:
    """The time breakdown at the end of the first training step, and at the end of a recent one."""

    def __init__(self) -> None:
        self.first: JobSnapshot | None = None
        self.latest: JobSnapshot | None = None
        self.due = 0.0  # when `mark` is next needed

    def mark(self, now: float, time: Mapping[str, float], steps: int) -> None:
        self.latest = JobSnapshot(time, steps={"train": steps})
        self.first = self.first or self.latest
        # Marking every step would be costly. This stays within 1% of the training time.
        trained_for = now - sum(self.first.time.values())
        self.due = now + min(_STEADY_LONGEST_PAUSE_SECONDS, trained_for * _STEADY_PRECISION)
