"""Detects repeated calls of fit() or predict() whose setup dominates the time."""

from collections.abc import Callable
from typing import NamedTuple

from tfmetrics._diagnosis._recurrence import recurs
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import JobSnapshot, Observation, RepeatedCalls

SPANS = (12, 60)  # the longer one is for calls that are slow to set up
CALLS = 10
SHARE = 0.2  # of the time
FEW_EXECUTIONS = 20  # graph executions per call


class Setup(NamedTuple):
    """The setup cost of the calls in one window."""

    calls: int
    executions: int
    seconds: float  # the length of the window
    share: float
    seconds_per_call: float
    location: Location | None

    @property
    def evidence(self) -> dict[str, float]:
        return {"share": self.share, "calls": self.calls, "seconds_per_call": self.seconds_per_call}


def costly_setup(window: Window, repeats: Callable[[JobSnapshot], RepeatedCalls]) -> Setup | None:
    def was_called(start: Observation, end: Observation) -> bool:
        return 0 < repeats(start.job).calls < repeats(end.job).calls

    for span in SPANS:
        observations = window.last(span)
        seconds = observations[-1].time - observations[0].time
        first, last = repeats(observations[0].job), repeats(observations[-1].job)
        calls, executions = last.calls - first.calls, last.executions - first.executions
        if seconds < SPANS[0] - 1 or not recurs(observations, span, was_called, parts=2):
            continue
        setup = last.setup_seconds - first.setup_seconds
        share = window.share_of_busy_time(setup / seconds, seconds)
        is_often = window.exceeds(calls + 1, CALLS) and executions <= FEW_EXECUTIONS * calls
        if is_often and window.exceeds(share, SHARE):
            return Setup(calls, executions, seconds, share, setup / calls, last.location)
    return None
