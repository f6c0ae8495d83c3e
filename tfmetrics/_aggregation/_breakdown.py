"""Divides the life of the process among the activities.

Events time each door exactly. The time between doors is exact too, and is divided as the stack
samples that fell into it were. Counters then correct what a door hid, such as a compilation.
"""

import collections
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias, get_args

from tfmetrics._types._observations import ACTIVITIES, Activity, JobSnapshot

# Time between doors, by what it is taken for where no sample says otherwise.
Gap: TypeAlias = Literal["python gap", "idle gap", "compute gap"]
Bucket: TypeAlias = Activity | Gap
Share: TypeAlias = Activity | Literal["input setup"]

GAPS: dict[Gap, Activity] = {"python gap": "python", "idle gap": "idle", "compute gap": "compute"}
_ENOUGH_SAMPLES = 8  # fewer would favour what tends to follow a door
# By then a sample has almost surely fallen into the gap, if any can.
_LONGEST_UNDIVIDED_SECONDS, _LONGEST_UNDIVIDED_PERIODS = 1.0, 5

_LONGEST_PAUSE_SECONDS = 1.0
_PRECISION = 0.01


class Move(NamedTuple):
    source: Activity
    target: Activity
    seconds: float


class _Division:
    """Of the time of one kind of gap."""

    def __init__(self, usual: Activity) -> None:
        self._usual: Mapping[Share, float] = {usual: 1.0}
        self._latest: Mapping[Share, float] = self._usual
        self._samples: dict[Share, float] = {}  # since the time that has been divided
        self._count = 0
        self._divided: dict[Share, float] = {}

    def add(self, share: Share, weight: float) -> None:
        self._samples[share] = self._samples.get(share, 0.0) + weight
        self._count += 1

    def settle(self, seconds: float, longest: float) -> None:
        is_long = seconds - sum(self._divided.values()) > longest
        if self._count >= _ENOUGH_SAMPLES or is_long:
            self._latest = self._samples or self._usual
            self._divided = self.shares(seconds)
            self._samples, self._count = {}, 0

    def begin_anew(self, seconds: float) -> None:
        self._divided = self.shares(seconds)
        self._latest, self._samples, self._count = self._usual, {}, 0

    def shares(self, seconds: float) -> dict[Share, float]:
        found = dict(self._divided)
        weights: Mapping[Share, float] = self._samples or self._latest
        per_weight = (seconds - sum(found.values())) / sum(weights.values())
        for share, weight in weights.items():
            found[share] = found.get(share, 0.0) + weight * per_weight
        return found


class TimeBreakdown:
    def __init__(self) -> None:
        self.timed: dict[Bucket, float] = dict.fromkeys((*ACTIVITIES, *get_args(Gap)), 0.0)
        self._divisions = {gap: _Division(usual) for gap, usual in GAPS.items()}
        self._corrections: dict[Activity, float] = collections.defaultdict(float)

    def add_sample(self, gap: Gap, share: Share, weight: float) -> None:
        self._divisions[gap].add(share, weight)

    def settle(self, period: float) -> None:
        """`period` is the time between two samples."""
        longest = max(_LONGEST_UNDIVIDED_SECONDS, _LONGEST_UNDIVIDED_PERIODS * period)
        for gap, division in self._divisions.items():
            division.settle(self.timed[gap], longest)

    def begin_anew(self) -> None:
        """The samples until now divide only the time until now."""
        for gap, division in self._divisions.items():
            division.begin_anew(self.timed[gap])

    def correct(self, move: Move) -> None:
        self._corrections[move.source] -= move.seconds
        self._corrections[move.target] += move.seconds

    def input_setup(self) -> float:
        shares = (each.shares(self.timed[gap]) for gap, each in self._divisions.items())
        return sum(each.get("input setup", 0.0) for each in shares)

    def estimate(self, expected: Iterable[Move]) -> dict[str, float]:
        """The best that is known now. A later estimate of an activity may be lower."""
        totals: dict[str, float] = {
            each: self.timed[each] + self._corrections[each] for each in ACTIVITIES
        }
        for gap, division in self._divisions.items():
            for share, seconds in division.shares(self.timed[gap]).items():
                totals["input" if share == "input setup" else share] += seconds
        for move in expected:
            totals[move.source] -= move.seconds
            totals[move.target] += move.seconds
        return totals


class SteadyState:
    """The time breakdown at the end of the first training step, and of one of the latest."""

    def __init__(self) -> None:
        self.first: JobSnapshot | None = None
        self.latest: JobSnapshot | None = None
        self.due = 0.0

    def mark(self, now: float, time: Mapping[str, float], steps: int) -> None:
        self.latest = JobSnapshot(time, steps={"train": steps})
        self.first = self.first or self.latest
        # Not at every step, for its cost, but within 1% of their time and within a second.
        age = now - sum(self.first.time.values())
        self.due = now + min(_LONGEST_PAUSE_SECONDS, age * _PRECISION)
