"""Detects repeated calls of fit() or predict() whose setup dominates the time."""

from collections.abc import Callable
from typing import NamedTuple

from tfmetrics._diagnosis._recurrence import recurs
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import LARGE_LOSS, Location
from tfmetrics._types._observations import JobSnapshot, Observation, RepeatedCalls

SPANS = (12, 60)  # the longer one is for calls that are slow to set up
CALLS = 10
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

    if window.is_final:
        total, seconds = repeats(window.now.job), window.working_seconds
        return _if_costly(window, total, seconds, min(1.0, total.setup_seconds / seconds))
    for span in SPANS:
        observations = window.last(span)
        seconds = observations[-1].time - observations[0].time
        first, last = repeats(observations[0].job), repeats(observations[-1].job)
        if seconds < SPANS[0] - 1 or not recurs(observations, span, was_called, parts=2):
            continue
        setup = last.setup_seconds - first.setup_seconds
        recent = RepeatedCalls(
            last.calls - first.calls, last.executions - first.executions, setup, last.location
        )
        share = window.share_of_busy_time(setup / seconds, seconds)
        if found := _if_costly(window, recent, seconds, share):
            return found
    return None


def _if_costly(window: Window, total: RepeatedCalls, seconds: float, share: float) -> Setup | None:
    calls, executions, setup, location = total
    is_often = window.exceeds(calls + 1, CALLS) and executions <= FEW_EXECUTIONS * calls
    if is_often and window.exceeds(share, LARGE_LOSS):
        return Setup(calls, executions, seconds, share, setup / calls, location)
    return None
