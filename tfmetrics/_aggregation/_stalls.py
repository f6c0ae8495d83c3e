"""How long the leading thread has got nothing done, and where it stands."""

import collections

from tfmetrics._aggregation._loops import Loop
from tfmetrics._types._events import Door
from tfmetrics._types._observations import Stall, StallLocation

_PATIENCE = 3  # a step is overdue after this many times the first or the latest step's time
QUIET_SECONDS = 2  # and never sooner than this
_OTHER_WORK: set[Door] = {"save", "restore", "load", "trace"}


class StallTracker:
    def __init__(self) -> None:
        self.latest = 0.0
        self._longest: dict[StallLocation, float] = collections.defaultdict(float)

    def resume(self, now: float, place: StallLocation) -> None:
        """After a standstill of more than QUIET_SECONDS."""
        self._longest[place] = max(self._longest[place], now - self.latest)
        self.latest = now

    def forget_steps(self) -> None:
        self._longest.pop("a step", None)

    def stall(self, now: float, place: StallLocation, is_overdue: bool) -> Stall:
        longest = max(self._longest[place], self._longest["a step"])
        return Stall(place, now - self.latest, longest, is_overdue)

    def is_overdue(self, now: float, loop: Loop, doors: tuple[Door, ...]) -> bool:
        is_evaluating = loop.phase == "train" and ("evaluate" in doors or "predict" in doors)
        if loop.first_seconds is None or loop.is_between_epochs or is_evaluating:
            return False
        usual = max(loop.first_seconds, loop.latest_seconds)
        is_late = now - self.latest > max(QUIET_SECONDS, _PATIENCE * usual)
        return is_late and _OTHER_WORK.isdisjoint(doors)


def place_of(loop: Loop | None, doors: tuple[Door, ...], is_between_epochs: bool) -> StallLocation:
    if "trace" in doors:
        return ""  # it takes as long as it takes, and never waits
    if not _OTHER_WORK.isdisjoint(doors):
        return "a save"
    if loop:
        return (
            "between epochs" if loop.is_between_epochs else "a step" if loop.done else "first step"
        )
    if "fit" in doors:
        return "first step"
    return "a call" if doors else "between epochs" if is_between_epochs else ""
