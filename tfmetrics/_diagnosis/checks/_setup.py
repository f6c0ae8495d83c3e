"""What fit_in_loop and predict_in_loop share: many calls, whose set-up takes the time."""

from collections.abc import Callable
from typing import NamedTuple

from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import JobSnapshot, RepeatedCalls

SPANS = (12, 60)  # the longer one is for calls that are slow to set up
CALLS = 10
SHARE = 0.2  # of the time
FEW_EXECUTIONS = 20  # in a call


class Setup(NamedTuple):
    calls: int
    executions: int
    seconds: float  # in which those calls were made
    share: float
    seconds_per_call: float
    location: Location | None

    @property
    def evidence(self) -> dict[str, float]:
        return {"share": self.share, "calls": self.calls, "seconds_per_call": self.seconds_per_call}


def costly_setup(window: Window, repeats: Callable[[JobSnapshot], RepeatedCalls]) -> Setup | None:
    for span in SPANS:
        samples = window.last(span)
        seconds = samples[-1].time - samples[0].time
        first, middle, last = (repeats(samples[i].job) for i in (0, len(samples) // 2, -1))
        calls, executions = last.calls - first.calls, last.executions - first.executions
        if seconds < SPANS[0] - 1 or not 0 < first.calls < middle.calls < last.calls:
            continue
        setup = last.setup_seconds - first.setup_seconds
        share = window.of_work(setup / seconds, seconds)
        is_often = window.exceeds(calls + 1, CALLS) and executions <= FEW_EXECUTIONS * calls
        if is_often and window.exceeds(share, SHARE):
            return Setup(calls, executions, seconds, share, setup / calls, last.location)
    return None
