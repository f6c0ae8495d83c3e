"""Measures how long the tracked thread has made no progress, and where it is stuck."""

import collections

from tfmetrics._aggregation._loops import Loop
from tfmetrics._aggregation._spans import CHECKPOINT_SPANS, SpanKinds
from tfmetrics._types import _events
from tfmetrics._types._observations import Stall, StallLocation

QUIET_SECONDS = 2  # a shorter pause is never a stall
_OVERDUE_FACTOR = 3  # a step is overdue after this many times the first or the latest step's time


class StallTracker:
    """Remembers the last progress, and the longest pause that has ended in each location."""

    def __init__(self) -> None:
        self.last_progress_at = 0.0
        self._longest: dict[StallLocation, float] = collections.defaultdict(float)

    def note_activity(self, now: float) -> None:
        self.last_progress_at = now

    def note_stall(self, now: float, location: StallLocation) -> None:
        """A pause of more than QUIET_SECONDS has ended, so one that long is normal there."""
        self._longest[location] = max(self._longest[location], now - self.last_progress_at)

    def forget_steps(self) -> None:
        self._longest.pop("a step", None)

    def stall(self, now: float, location: StallLocation, is_overdue: bool) -> Stall:
        longest = max(self._longest[location], self._longest["a step"])
        return Stall(location, now - self.last_progress_at, longest, is_overdue)

    def is_overdue(self, now: float, loop: Loop, spans: SpanKinds) -> bool:
        """Whether the loop's current step takes much longer than its earlier ones."""
        is_evaluating = _events.EvaluateSpan in spans or _events.PredictSpan in spans
        if loop.first_step_seconds is None or loop.state == "between epochs":
            return False
        if loop.phase == "train" and is_evaluating:
            return False
        if _events.TraceSpan in spans or not CHECKPOINT_SPANS.isdisjoint(spans):
            return False
        usual = max(loop.first_step_seconds, loop.last_step_seconds)
        return now - self.last_progress_at > max(QUIET_SECONDS, _OVERDUE_FACTOR * usual)


def stall_location(loop: Loop | None, spans: SpanKinds, is_between_epochs: bool) -> StallLocation:
    """Empty where no progress is due."""
    if _events.TraceSpan in spans:
        return ""  # a trace can take any time, and never waits for anything
    if not CHECKPOINT_SPANS.isdisjoint(spans):
        return "a save"
    if loop and loop.state == "between epochs":
        return "between epochs"
    if loop:
        return "a step" if loop.done else "first step"
    if _events.FitSpan in spans:
        return "first step"
    if spans:
        return "a call"
    return "between epochs" if is_between_epochs else ""
