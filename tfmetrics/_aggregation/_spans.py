"""Which instrumented calls each thread is in, and which thread's time is divided."""

import collections
import functools
from dataclasses import dataclass

from tfmetrics._aggregation._breakdown import Bucket, Gap
from tfmetrics._aggregation._calls import CalleeStats, CallStats
from tfmetrics._aggregation._loads import Loads
from tfmetrics._aggregation._loops import LoopTracker
from tfmetrics._aggregation._stack_analysis import analyze
from tfmetrics._types._events import (
    Callee,
    CallSite,
    Door,
    Event,
    Graph,
    Kind,
    ModelCall,
    PhaseName,
)
from tfmetrics._types._findings import Location
from tfmetrics._types._mappings import put_latest
from tfmetrics._types._observations import Activity, GraphGrowth, RepeatedCalls, RunningCall

# Of two doors that a thread is in, the one that comes first here says what it is doing.
_ACTIVITIES: dict[Door, Activity] = {
    "save": "checkpoint",
    "restore": "checkpoint",
    "load": "checkpoint",
    "trace": "tracing",
    "evaluate": "evaluation",
    "predict": "evaluation",
    "result": "compute",
    "fetch": "input",
    "call": "compute",
    "gradient": "compute",
    "update": "compute",
}
# A loop's own word on its activity counts as much as this door.
_AS_DOOR: dict[Activity | None, Door] = {
    "evaluation": "evaluate",
    "input": "fetch",
    "compute": "call",
}
PHASE_OF: dict[str, PhaseName] = {"fit": "train", "evaluate": "evaluate", "predict": "predict"}
_KERAS_FUNCTIONS = {
    "one_step_on_data",
    "one_step_on_iterator",
    "multi_step_on_iterator",
    "train_function",
    "test_function",
}


@functools.lru_cache(maxsize=512)
def activity_in(doors: tuple[Door, ...], told: Activity | None) -> Activity | None:
    """`told` is what the thread's loop says. None is the time between doors."""
    return next(
        (each for door, each in _ACTIVITIES.items() if door in (*doors, _AS_DOOR.get(told))), None
    )


@dataclass(slots=True)
class OpenCall:
    began: float
    tally: CalleeStats | None  # None inside `predict`, which is the call that counts
    site: CallSite | None
    graph: Graph | None = None


@dataclass(slots=True)
class _OpenModelCall:
    subject: ModelCall
    tally: CalleeStats | None
    site: CallSite | None
    is_repeat: bool
    executions: int = 0
    working_seconds: float = 0.0


class Doors:
    def __init__(self) -> None:
        self.open: dict[int, tuple[Door, ...]] = {}  # of the threads that are in any
        self.open_calls: dict[int, OpenCall] = {}
        self.calls, self.loads = CallStats(), Loads()
        self.repeats = {"fit": RepeatedCalls(), "predict": RepeatedCalls()}
        self.growth = GraphGrowth()
        self._model_calls: dict[int, list[_OpenModelCall]] = {}
        self._called: dict[ModelCall, Location | None] = {}  # the latest comes last

    def enter(self, thread: int, door: Door) -> None:
        self.open[thread] = (*self.open.get(thread, ()), door)

    def leave(self, thread: int, door: Door) -> None:
        if len(doors := self.open[thread]) == 1:
            del self.open[thread]
        else:  # not the innermost only among greenlets
            position = len(doors) - 1 - doors[::-1].index(door)
            self.open[thread] = doors[:position] + doors[position + 1 :]

    def abandon(self, thread: int, kind: Kind) -> None:
        """Closes what is still open of this kind, after its end could not be handled."""
        for door in self.open.get(thread, ()):
            if door == kind:
                self.leave(thread, door)
                break
        if kind == "call":
            self.open_calls.pop(thread, None)
        depth = sum(door in PHASE_OF for door in self.open.get(thread, ()))
        if still_open := self._model_calls.pop(thread, [])[:depth]:
            self._model_calls[thread] = still_open

    def calls_in_progress(self) -> collections.Counter[Callee]:
        model_calls = (each for nested in self._model_calls.values() for each in nested)
        tallies = [each.tally for each in self.open_calls.values()]
        tallies += [each.tally for each in model_calls]
        return collections.Counter(tally.callee for tally in tallies if tally)

    def call_begins(self, now: float, event: Event) -> None:
        callee: Callee = event.subject
        around = self._model_calls.get(event.thread)
        if around and callee.function in _KERAS_FUNCTIONS:
            callee = around[-1].subject.callee  # the user has called fit or evaluate
        is_inner = around and any(each.tally for each in around)
        tally = None if is_inner else self.calls.begin(callee, now, event.value)
        self.open_calls[event.thread] = OpenCall(now, tally, event.value)

    def call_ends(self, now: float, event: Event, seconds: float) -> OpenCall | None:
        call = self.open_calls.pop(event.thread, None)
        if call and call.tally:
            call.tally.end(now, seconds, event.error, event.value)
            self.loads.call_ended(now, event.thread, call.tally.callee, seconds, call.site)
        if around := self._model_calls.get(event.thread):
            around[-1].executions += 1
            around[-1].working_seconds += seconds
        return call

    def oldest_call(self, now: float) -> RunningCall | None:
        """A trace takes as long as it takes, so a call that makes one is left out."""
        for thread, call in self.open_calls.items():  # in the order in which they began
            tallies = (call.tally, *(each.tally for each in self._model_calls.get(thread, ())))
            if (tally := next(filter(None, tallies), None)) and "trace" not in self.open[thread]:
                site = call.site if call.tally and call.site else tally.site
                location = analyze(site.stack).location if site else None
                return RunningCall(tally.callee, now - call.began, tally.durations.most, location)
        return None

    def graph_runs(self, graph: Graph) -> None:
        if graph.ops_added:
            runs, ops, location = self.growth
            self.growth = GraphGrowth(runs + 1, ops + graph.ops_added, graph.added_at or location)

    def is_new(self, subject: ModelCall) -> bool:
        return subject not in self._called

    def model_call_begins(self, now: float, event: Event) -> None:
        subject: ModelCall = event.subject
        is_call = event.kind == "predict" and event.thread not in self.open_calls
        tally = self.calls.begin(subject.callee, now, event.value) if is_call else None
        begun = _OpenModelCall(subject, tally, event.value, is_repeat=not self.is_new(subject))
        self._model_calls.setdefault(event.thread, []).append(begun)
        place = analyze(event.value.stack).location if event.value else self._called.get(subject)
        put_latest(self._called, subject, place)

    def model_call_ends(self, now: float, event: Event, seconds: float) -> None:
        if not (around := self._model_calls.get(event.thread)):
            return  # its start could not be handled
        ended = around.pop()
        if ended.tally:
            ended.tally.end(now, seconds, event.error, event.value)
            self.loads.call_ended(now, event.thread, ended.tally.callee, seconds, ended.site)
        self.worked(event.thread, seconds)
        if not around:
            del self._model_calls[event.thread]
        if ended.is_repeat and (so_far := self.repeats.get(event.kind)):
            self.repeats[event.kind] = so_far._replace(
                location=self._called.get(ended.subject),
                calls=so_far.calls + 1,
                executions=so_far.executions + ended.executions,
                setup_seconds=so_far.setup_seconds + max(0.0, seconds - ended.working_seconds),
            )

    def worked(self, thread: int, seconds: float) -> None:
        """Time of a fit or a predict that is not its set-up."""
        if around := self._model_calls.get(thread):
            around[-1].working_seconds += seconds


class Lead:
    def __init__(self, steps: LoopTracker, doors: Doors, main_thread: int) -> None:
        self._steps, self._doors, self._main_thread = steps, doors, main_thread
        self.caller = main_thread  # leads where no loop does
        self.is_passive = False
        self.gap: tuple[Gap, float] = ("idle gap", -1.0)  # the latest, and its end

    @property
    def thread(self) -> int:
        return loop.thread if (loop := self._steps.leading) else self.caller

    def thread_calls(self, thread: int) -> None:
        if self.caller not in self._doors.open:  # it leads for as long as it works, or hangs
            self.caller = thread

    def thread_ended(self, thread: int) -> None:
        if thread == self.caller:
            self.caller = self._main_thread

    def bucket(self) -> Bucket:
        loop, open_doors = self._steps.leading, self._doors.open
        if loop is None:
            if not open_doors:
                return "startup" if self._steps.started is None else "idle gap"
            if len(open_doors) > 1 and any("trace" in each for each in open_doors.values()):
                return "tracing"  # the calls of other threads wait for it, or for the GIL
        own = open_doors.get(loop.thread if loop else self.caller, ())
        if activity := activity_in(own, loop.activity if loop else None):
            return activity
        if loop and loop.phase == "train":
            if self.is_passive and loop.source != "keras":
                return "compute"  # nothing divides the body of the loop
            return "compute gap" if self._doors.open_calls else "python gap"
        # Outside a training loop, a moment is at work if any thread is.
        for doors in open_doors.values():
            if (activity := activity_in(doors, None)) and activity != "input":
                return activity
        if self._steps.started is None:
            return "startup"
        return "python gap" if loop or own else "idle gap"
