"""The one word that sums up a running job."""

from collections.abc import Sequence

from tfmetrics._diagnosis._window import Window
from tfmetrics._model._findings import Finding
from tfmetrics._model._status import State

EVIDENCE_SECONDS = 20  # of steps or calls, before a job is called healthy
_RECENT_SECONDS = 30
_IDLE_SECONDS = 2.5
_IDLE_SHARE = 0.9
_UNASKED_SECONDS = 60  # a service waits between its requests, and is idle only after this long
_WAITING_SECONDS = 5
_MOST_LOST = 0.2  # of the time, to input, tracing and compiling, in a job that is called healthy


class Verdict:
    """Remembers how far a job has come, since it is too early to tell only once."""

    def __init__(self) -> None:
        self._has_evidence = False
        self._has_left_too_early = False
        self._latest: State = "starting"

    def advance(self, window: Window, findings: Sequence[Finding]) -> None:
        """At each tick. Nothing else changes what is remembered, so reading the state cannot."""
        if window.now.training.started is not None and not _is_idle(window):
            self._has_evidence |= _is_grave(findings) or not _is_unsure(window)
        before, self._latest = self._latest, self.state(window, findings)
        if self._latest == "problem" or (before == "too_early" and self._latest != "too_early"):
            self._has_left_too_early = True

    def state(self, window: Window, findings: Sequence[Finding]) -> State:
        if _is_grave(findings):
            return "problem"
        if window.now.training.started is None:
            # A server's parent never works, and would keep all of its workers at "starting".
            return "idle" if window.now.has_workers else "starting"
        if _is_idle(window):
            return "idle"
        if self._has_evidence:
            return "healthy"
        return "starting" if self._has_left_too_early else "too_early"


def _is_grave(findings: Sequence[Finding]) -> bool:
    return any(finding.severity != "info" for finding in findings)


def _is_idle(window: Window) -> bool:
    training = window.now.training
    if training.workload == "inference" and window.now.time - training.last_call < _UNASKED_SECONDS:
        return False
    return window.share(_IDLE_SECONDS, "idle") > _IDLE_SHARE


def _is_unsure(window: Window) -> bool:
    """A finding takes some time to be sure of."""
    training = window.now.training
    is_young = window.now.time - (training.started or 0) < EVIDENCE_SECONDS
    still = training.standstill
    is_waiting = bool(still.place) and still.seconds > max(_WAITING_SECONDS, 2 * still.longest)
    has_no_step = training.workload == "training" and not any(training.steps.values())
    lost = window.waiting(_RECENT_SECONDS) + window.share(
        _RECENT_SECONDS / 2, "tracing", "compiling"
    )
    return is_young or is_waiting or has_no_step or lost > _MOST_LOST
