"""Follows the calls that are in progress, and passes those that end to their statistics."""

import collections
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

from tfmetrics._aggregation._call_stats import CalleeStats, CallStats
from tfmetrics._aggregation._loads import LoadTracker
from tfmetrics._aggregation._stack_analysis import analyze
from tfmetrics._types import _events
from tfmetrics._types._events import Callee, CallSite, Graph, ModelCall
from tfmetrics._types._findings import Location
from tfmetrics._types._mappings import put_latest
from tfmetrics._types._observations import GraphGrowth, RepeatedCalls, RunningCall

# Inside Keras's loops, a call of one of these is a step, and is not counted as a call.
_KERAS_STEPS = {
    "one_step_on_data",
    "one_step_on_iterator",
    "multi_step_on_iterator",
    "train_function",
    "test_function",
}
_ONE_CALL = ("evaluate", "predict")  # each counts as one call, however many steps it makes
_SLOW_SECONDS = 2  # a shorter call is never a stall


@dataclass(slots=True)
class OpenCall:
    """A call in progress."""

    start: float
    callee: Callee
    stats: CalleeStats | None  # None for a step of Keras, and inside `evaluate` or `predict`
    site: CallSite | None
    graph: Graph | None = None
    rows: int | None = None  # of the input that an interpreter was given beforehand


@dataclass(slots=True)
class _OpenKerasCall:
    """A call of fit, evaluate or predict in progress."""

    subject: ModelCall
    stats: CalleeStats | None  # only for `evaluate` and `predict`
    site: CallSite | None
    is_repeat: bool  # this method of this model has been called before
    is_in_call: bool  # it, or a call that encloses it, has `stats`
    last_step_at: float  # the end of its latest execution, or else its own start
    executions: int = 0
    working_seconds: float = 0.0  # all its other time is set-up


class CallTracker:
    """The calls of all threads."""

    def __init__(self) -> None:
        self.running: dict[int, OpenCall] = {}  # by thread, the oldest first
        self.stats, self.loads = CallStats(), LoadTracker()
        self.repeats = {"train": RepeatedCalls(), "predict": RepeatedCalls()}
        self.graph_growth = GraphGrowth()
        self._keras_calls: dict[int, list[_OpenKerasCall]] = {}  # by thread, the outermost first
        self._locations: dict[ModelCall, Location | None] = {}  # of the latest call of each
        self._input_sites: dict[int, CallSite] = {}  # by thread, until that input has been set
        self._input_rows: dict[int, int] = {}  # by thread, until its next call

    def call_started(self, now: float, event: _events.CallSpan) -> None:
        callee, enclosing = event.subject, self._keras_calls.get(event.thread)
        is_part = enclosing and (enclosing[-1].is_in_call or callee.function in _KERAS_STEPS)
        stats = None if is_part else self.stats.call_started(callee, now, event.site)
        rows = self._input_rows.pop(event.thread, None)
        self.running[event.thread] = OpenCall(now, callee, stats, event.site, rows=rows)

    def input_started(self, event: _events.InputSpan) -> None:
        if event.site:
            put_latest(self._input_sites, event.thread, event.site)

    def input_ended(self, now: float, event: _events.InputSpan, seconds: float) -> None:
        """An input that is refused counts as a failed call, as it does for a tf.function."""
        site = self._input_sites.pop(event.thread, None)
        if event.error:
            rows = self._input_rows.pop(event.thread, None)
            stats = self.stats.call_started(event.subject, now, site)
            self._count(now, event, seconds, OpenCall(now, event.subject, stats, site, rows=rows))
        elif event.batch_size is not None and event.thread not in self._input_rows:
            put_latest(self._input_rows, event.thread, event.batch_size)

    def graph_run(self, event: _events.GraphRun) -> None:
        graph = event.subject
        if graph.ops_added:
            runs, ops, location = self.graph_growth
            location = graph.added_at or location
            self.graph_growth = GraphGrowth(runs + 1, ops + graph.ops_added, location)
        if call := self.running.get(event.thread):
            call.graph = graph

    def call_ended(self, now: float, event: _events.CallSpan, seconds: float) -> OpenCall | None:
        call = self.running.pop(event.thread, None)
        if call:
            self._count(now, event, seconds, call)
        if enclosing := self._keras_calls.get(event.thread):
            enclosing[-1].executions += 1
            enclosing[-1].last_step_at = now
            enclosing[-1].working_seconds += seconds
        return call

    def is_new(self, subject: ModelCall) -> bool:
        return subject not in self._locations

    def keras_started(self, now: float, event: _events.KerasSpan) -> None:
        subject, site = event.subject, event.site
        is_call = subject.callee.function in _ONE_CALL and event.thread not in self.running
        stats = self.stats.call_started(subject.callee, now, site) if is_call else None
        enclosing = self._keras_calls.setdefault(event.thread, [])
        is_in_call = stats is not None or any(each.stats for each in enclosing)
        is_repeat = not self.is_new(subject)
        enclosing.append(_OpenKerasCall(subject, stats, site, is_repeat, is_in_call, now))
        location = analyze(site.stack).location if site else self._locations.get(subject)
        put_latest(self._locations, subject, location)

    def keras_ended(self, now: float, event: _events.KerasSpan, seconds: float) -> None:
        if not (enclosing := self._keras_calls.get(event.thread)):
            return  # its start could not be handled
        call = enclosing.pop()
        whole = OpenCall(now - seconds, call.subject.callee, call.stats, call.site)
        self._count(now, event, seconds, whole)
        self.add_work(event.thread, seconds)
        if enclosing:
            enclosing[-1].last_step_at = now
        else:
            del self._keras_calls[event.thread]
        if call.is_repeat and (total := self.repeats.get(event.phase)):
            self.repeats[event.phase] = total._replace(
                location=self._locations.get(call.subject),
                calls=total.calls + 1,
                executions=total.executions + call.executions,
                setup_seconds=total.setup_seconds + max(0.0, seconds - call.working_seconds),
            )

    def _count(self, now: float, event: _events.Span[Any], seconds: float, call: OpenCall) -> None:
        if (stats := call.stats) is None:
            return
        rows = call.rows if event.batch_size is None else event.batch_size
        if event.error and self._has_overlapped(call, stats):
            stats.note_overlapping_error()
        stats.call_ended(now, seconds, event.error, rows)
        if stats.callee != call.callee:
            self.stats.add_without_series(call.callee, seconds, event.error, rows)
        self.loads.call_ended(now, event.thread, call.callee, seconds, call.site)

    def _has_overlapped(self, call: OpenCall, stats: CalleeStats) -> bool:
        is_still_running = any(other.stats is stats for other in self.running.values())
        return is_still_running or stats.last_used_at > call.start

    def add_work(self, thread: int, seconds: float) -> None:
        """Marks this time of the enclosing fit or predict as work, and not as set-up."""
        if enclosing := self._keras_calls.get(thread):
            enclosing[-1].working_seconds += seconds

    def abandon(self, thread: int, open_spans: Sequence[type]) -> None:
        """Drops the thread's calls whose spans have closed, after an event could not be handled."""
        if _events.CallSpan not in open_spans:
            self.running.pop(thread, None)
        depth = sum(issubclass(kind, _events.KerasSpan) for kind in open_spans)
        if still_open := self._keras_calls.pop(thread, [])[:depth]:
            self._keras_calls[thread] = still_open

    def is_any_fetching(self) -> bool:
        """Whether a call in progress runs a graph that fetches its own batches."""
        return any(call.graph and call.graph.fetches for call in self.running.values())

    def in_progress(self) -> collections.Counter[Callee]:
        stats = [call.stats for call in self.running.values()]
        stats += [call.stats for calls in self._keras_calls.values() for call in calls]
        return collections.Counter(each.callee for each in stats if each)

    def slow_calls(self, now: float, excused_threads: Container[int]) -> tuple[RunningCall, ...]:
        """The calls in progress that might have hung, the slowest first."""
        threads = self.running.keys() | self._keras_calls.keys()
        calls = (self._slow_call(now, each) for each in threads if each not in excused_threads)
        return tuple(sorted(filter(None, calls), key=lambda call: -call.seconds))

    def _slow_call(self, now: float, thread: int) -> RunningCall | None:
        execution, enclosing = self.running.get(thread), self._keras_calls.get(thread, [])
        seconds = now - (execution.start if execution else enclosing[-1].last_step_at)
        if seconds < _SLOW_SECONDS:
            return None
        for call in (execution, *enclosing):
            if call and call.stats:
                site, longest = call.site or call.stats.site, call.stats.durations.max
                location = analyze(site.stack).location if site else None
                return RunningCall(call.stats.callee, seconds, longest, location, not execution)
        return None
