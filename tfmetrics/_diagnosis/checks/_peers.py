"""Derives a worker's step time and activity from its status, for the straggler check."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tfmetrics._types._observations import ACTIVITIES
from tfmetrics._types._status import Json

SECONDS, MIN_SECONDS = 30, 10
MIN_STEPS = 4  # two in each half; with long steps the window exceeds SECONDS
# The other activities are infrequent, and often run on only one worker.
PER_STEP = ("compute", "input", "python")
_NOW_SECONDS = 8
_ERRORS_OF_A_LOST_PEER = ("UnavailableError", "DeadlineExceededError", "AbortedError")


class Pace(NamedTuple):
    """The seconds per recent step, by activity. "starved" is the part spent waiting for a core."""

    mean: dict[str, float]
    sustained: dict[str, float]  # the minimum of the window's two halves, to ignore a single spike
    latest: dict[str, float]  # the later half, since a delay may have begun only recently
    window_seconds: float  # the time over which `mean` was measured
    latest_seconds: float  # the same for `latest`

    @property
    def seconds(self) -> float:
        return sum(self.mean[each] for each in PER_STEP)


@dataclass(frozen=True, eq=False)
class Peer:
    """One worker behind `serve`, with its latest status."""

    name: str
    status: Json

    @property
    def title(self) -> str:
        return self.label.capitalize()

    @property
    def label(self) -> str:
        return f"process {self.name}" if self.name.isdigit() else self.name

    @property
    def rank(self) -> str | None:
        rank: str | None = self.status["run"].get("rank")
        return rank

    @property
    def is_up(self) -> bool:
        return bool(self.status["fate"] == "up")

    @property
    def has_lost_a_peer(self) -> bool:
        return (self.status.get("ending") or {}).get("exception") in _ERRORS_OF_A_LOST_PEER

    def finding(self, kind: str) -> Json | None:
        return next((each for each in self.status["findings"] if each["kind"] == kind), None)

    def is_in_step_with(self, other: "Peer", leeway: float) -> bool:
        """Whether both are synchronous workers: ranks of one run, with the same step count.

        This worker's count may be up to `leeway` seconds older than the other's.
        """
        runs = {each.status["run"]["labels"].get("run") for each in (self, other)}
        if len(runs) > 1 or not self.rank or other.rank in (None, self.rank):
            return False
        steps, ends = self._steps, self._step_ends()
        # Keras may report many steps at once.
        reported = steps[ends[-1]] - steps[ends[-1] - 1] if ends else 1
        made = steps[-1] - steps[self._index_before(leeway)]
        return bool(abs(steps[-1] - other._steps[-1]) <= max(made, reported))

    def pace(self) -> Pace | None:
        """The recent time per step, or None if the worker has too few steps or has stopped."""
        times, steps, ends = self._times, self._steps, self._step_ends()
        earlier = [each for each in ends if steps[ends[-1]] - steps[each] >= MIN_STEPS]
        if not earlier:
            return None
        last = ends[-1]
        first = next(
            (each for each in earlier if times[each] >= times[last] - SECONDS), earlier[-1]
        )
        seconds = times[last] - times[first]
        if seconds < MIN_SECONDS or times[-1] - times[last] > seconds / 2:
            return None
        between = [each for each in ends if first < each < last]
        middle = between[len(between) // 2 :][:1]
        halves = [self._per_step(*pair) for pair in pairwise([first, *middle, last])]
        sustained = {name: min(each[name] for each in halves) for name in halves[0]}
        latest_seconds = times[last] - times[middle[0] if middle else first]
        return Pace(self._per_step(first, last), sustained, halves[-1], seconds, latest_seconds)

    def activity(self) -> str:
        """The activity that took most of the last few seconds."""
        timeline, first = self.status["timeline"], self._index_before(_NOW_SECONDS)
        return max(ACTIVITIES, key=lambda each: timeline[each][-1] - timeline[each][first])

    @property
    def _times(self) -> Sequence[float]:
        times: Sequence[float] = self.status["timeline"]["time"]
        return times

    @property
    def _steps(self) -> Sequence[int]:
        steps: Sequence[int] = self.status["timeline"]["steps"]
        return steps

    def _step_ends(self) -> list[int]:
        """The indexes in the timeline at which the step count rose."""
        return [i + 1 for i, (before, after) in enumerate(pairwise(self._steps)) if after > before]

    def _index_before(self, seconds: float) -> int:
        return max(0, bisect.bisect_right(self._times, self._times[-1] - seconds) - 1)

    def _per_step(self, first: int, last: int) -> dict[str, float]:
        timeline = self.status["timeline"]
        made = timeline["steps"][last] - timeline["steps"][first]
        return {
            name: (timeline[name][last] - timeline[name][first]) / made
            for name in (*PER_STEP, "starved")
        }
