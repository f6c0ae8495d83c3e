"""Takes one profile, in a separate thread.

A trace grows with the number of ops, and its size is unknown until it ends. So a profile consists
of several traces: a short one first, then longer ones for as long as the observed event rate
allows.
"""

from collections.abc import Callable

from tfmetrics._runtime._faults import describe, log_fault, warn_once
from tfmetrics._runtime._imports import imported
from tfmetrics._runtime._threads import Flag, Threads, sleep
from tfmetrics._types._observations import JobSnapshot
from tfmetrics._types._profile import Profiled
from tfmetrics.reader import _devices
from tfmetrics.reader.profiler import _slot
from tfmetrics.reader.profiler._shares import Shares
from tfmetrics.reader.profiler._trace import Trace

LONGEST_SECONDS = 60
MOST_EVENTS = 60_000  # about 3 MB of trace, which takes a few tenths of a second to read
_FIRST_TRACE_SECONDS, _GROWTH = 0.05, 25
_POLL_SECONDS = 0.025
# If no duration is given, a profile ends once one trace has this length and this many steps.
_ENOUGH_SECONDS, _ENOUGH_STEPS = 1.0, 4
_NO_OP = "The profile recorded no ops. Either none ran, or each took only microseconds."
_INTERRUPTED = "The profile was interrupted because the job used the profiler itself, or forked."
_CANCELLED = "The job or tfmetrics stopped before the profile was finished."
_RUNS_NO_OPS = ("idle", "tracing", "compiling")


class ProfileRun:
    """One attempt to take a profile. If `seconds` is None, it covers a few steps or calls."""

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
        except _slot.ProfilerBusyError:
            self.blind_spot = _CANCELLED if self.cancelled.is_set() else _INTERRUPTED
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
        gpus = _devices.gpus()
        shares, events, worked = Shares(has_gpu=bool(gpus and gpus.numbers)), 0, 0.0
        began, length, computed = self._first, _FIRST_TRACE_SECONDS, 0.0
        while True:
            ended = self._wait(began, length)
            shares.add(trace := Trace(_slot.end()))
            events, worked = events + trace.events, worked + _in_steps(began, ended)
            computed += ended.time["compute"] - began.time["compute"]
            affordable = (MOST_EVENTS - events) / max(1, trace.events) * _worked(began, ended)
            if self._has_enough(began, ended) or affordable < _FIRST_TRACE_SECONDS:
                break
            began, length = self._observe(), min(length * _GROWTH, affordable)
            _slot.begin(self.cancelled)
        if self._seconds is None and _was_evaluating(self._first, ended):
            self.blind_spot = "The profile was discarded because the job was running an evaluation."
            return
        self.profiled = shares.profiled(_age(ended), worked, ended.location)
        self.blind_spot = shares.blind_spot(computed) or ("" if self.profiled else _NO_OP)

    def _wait(self, began: JobSnapshot, length: float) -> JobSnapshot:
        """Waits until the job has worked for `length` seconds, or the profile has ended."""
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
    """The number of training steps, or for inference the number of calls and steps.

    Calls do not count until the workload is known, because they may only be trying out a model.
    """
    if job.workload != "inference":
        return job.steps.get("train", 0)
    return sum(each.calls for each in job.calls) + sum(job.steps.values())


def _age(job: JobSnapshot) -> float:
    return sum(job.time.values())


def _worked(before: JobSnapshot, after: JobSnapshot) -> float:
    resting = sum(after.time[each] - before.time[each] for each in _RUNS_NO_OPS)
    return _age(after) - _age(before) - resting


def _in_steps(before: JobSnapshot, after: JobSnapshot) -> float:
    """A profile is so short that one restart of the pipeline between epochs can be most of it."""
    return _worked(before, after) - (after.input_setup - before.input_setup)


def _was_evaluating(before: JobSnapshot, after: JobSnapshot) -> bool:
    spent = {each: after.time[each] - before.time[each] for each in ("evaluation", "compute")}
    return after.workload == "training" and spent["evaluation"] > spent["compute"]
