"""The budget at the end of the first training step, and of one of the latest."""

from collections.abc import Mapping

from tfmetrics._model._samples import Training

_LONGEST_PAUSE_SECONDS = 1.0
_PRECISION = 0.01


class SteadyState:
    def __init__(self) -> None:
        self.first: Training | None = None
        self.latest: Training | None = None
        self.due = 0.0

    def mark(self, now: float, time: Mapping[str, float], steps: int) -> None:
        self.latest = Training(time, steps={"train": steps})
        self.first = self.first or self.latest
        # Not at every step, for its cost, but within 1% of their time and within a second.
        age = now - sum(self.first.time.values())
        self.due = now + min(_LONGEST_PAUSE_SECONDS, age * _PRECISION)
