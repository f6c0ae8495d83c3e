"""Takes one profile, in a thread of its own.

A trace grows with the number of ops, and cannot be measured while it is open. So a profile is
several traces: a short one, and then longer ones for as far as the rate so far allows.
"""

from collections.abc import Callable

from tfmetrics._runtime._faults import describe, log_fault, warn_once
from tfmetrics._runtime._imports import imported
from tfmetrics._runtime._threads import Flag, Threads, sleep
from tfmetrics._types._observations import JobSnapshot
from tfmetrics._types._profile import Profiled
from tfmetrics.reader.profiler import _slot
from tfmetrics.reader.profiler._shares import Shares
from tfmetrics.reader.profiler._trace import Trace

LONGEST_SECONDS = 60
MOST_EVENTS = 60_000  # about 3 MB of trace, and a few tenths of a second of Python to read it
_FIRST_TRACE_SECONDS, _GROWTH = 0.05, 25
_POLL_SECONDS = 0.025
# Without a length, a profile has enough with a trace of this long and with this many steps.
_ENOUGH_SECONDS, _ENOUGH_STEPS = 1.0, 4
_NO_OP = "The profile saw no op. None ran, or each took only microseconds."
_GAVE_WAY = "The profile gave way to one of the job's own, or to a fork."
_CANCELLED = "The profile was not finished when the job, or tfmetrics, stopped."
_RUNS_NO_OPS = ("idle", "tracing", "compiling")


class ProfileRun:
    """Begins at once. `seconds` of None asks for a few steps or calls."""

    def __init__(self, observe: Callable[[], JobSnapshot], seconds: float | None) -> None:
        self.done, self.cancelled = Flag(), Flag()
        self.profiled: Profiled | None = None
        self.blind_spot = ""
        self.may_work_later = True
        self._observe, self._seconds = observe, seconds
        self._first = observe()

    def begin(self, obstacle: str, threads: Threads) -> None:
        if not imported("tensorflow") or not imported(_slot.NATIVE):
            obstacle = obstacle or "TensorFlow has not been imported"
        if obstacle:
            self._fail(obstacle)
        elif self._attempt(lambda: self._start(threads)):
            return
        _slot.drop()
        self.done.set()

    def _start(self, threads: Threads) -> None:
        _slot.begin(self.cancelled)
        threads.run("profiler", self._run)

    def _run(self) -> None:
        try:
            self._attempt(self._take)
        finally:
            _slot.drop()
            self.done.set()

    def _attempt(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except _slot.TakenError:
            self.blind_spot = _CANCELLED if self.cancelled.is_set() else _GAVE_WAY
            return False
        except Exception as error:
            log_fault("profile", "cannot take a profile", error)
            self._fail(describe(error))
            return False
        return True

    def _fail(self, reason: str) -> None:
        self.may_work_later = False
        self.blind_spot = f"No profile could be taken: {reason}."
        warn_once("profile", f"cannot take a profile: {reason}")

    def _take(self) -> None:
        shares, events, worked = Shares(), 0, 0.0
        began, length = self._first, _FIRST_TRACE_SECONDS
        while True:
            ended = self._wait(began, length)
            shares.add(trace := Trace(_slot.end()))
            events, worked = events + trace.events, worked + _worked(began, ended)
            affordable = (MOST_EVENTS - events) / max(1, trace.events) * _worked(began, ended)
            if self._has_enough(began, ended) or affordable < _FIRST_TRACE_SECONDS:
                break
            began, length = self._observe(), min(length * _GROWTH, affordable)
            _slot.begin(self.cancelled)
        if self._seconds is None and _was_evaluating(self._first, ended):
            self.blind_spot = "The profile was dropped, since it fell into an evaluation."
            return
        self.profiled = shares.profiled(_age(ended), worked, ended.location)
        self.blind_spot = shares.blind_spot() if self.profiled else _NO_OP

    def _wait(self, began: JobSnapshot, length: float) -> JobSnapshot:
        """Until the job has worked for this long."""
        while True:
            sleep(min(_POLL_SECONDS, self._seconds or _POLL_SECONDS))
            now = self._observe()
            if not _slot.is_open() or self._has_enough(began, now):
                return now
            if _worked(began, now) >= length:
                return now

    def _has_enough(self, began: JobSnapshot, now: JobSnapshot) -> bool:
        if _age(now) - _age(self._first) >= (self._seconds or LONGEST_SECONDS):
            return True
        is_long = _age(now) - _age(began) >= _ENOUGH_SECONDS
        return not self._seconds and is_long and work_done(now) - work_done(began) >= _ENOUGH_STEPS


def work_done(job: JobSnapshot) -> int:
    """Steps, or else calls. Before the workload is known, a call may be a model's trial."""
    if job.workload != "inference":
        return job.steps.get("train", 0)
    return sum(each.calls for each in job.calls) + sum(job.steps.values())


def _age(job: JobSnapshot) -> float:
    return sum(job.time.values())


def _worked(before: JobSnapshot, after: JobSnapshot) -> float:
    resting = sum(after.time[each] - before.time[each] for each in _RUNS_NO_OPS)
    return _age(after) - _age(before) - resting


def _was_evaluating(before: JobSnapshot, after: JobSnapshot) -> bool:
    spent = {each: after.time[each] - before.time[each] for each in ("evaluation", "compute")}
    return after.workload == "training" and spent["evaluation"] > spent["compute"]
