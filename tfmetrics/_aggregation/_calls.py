"""Follows the calls that are in progress, and passes those that end to their statistics."""

import collections
from collections.abc import Sequence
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


@dataclass(slots=True)
class OpenCall:
    """A call in progress."""

    start: float
    callee: Callee
    stats: CalleeStats | None  # None for a step of Keras, and inside `evaluate` or `predict`
    site: CallSite | None
    graph: Graph | None = None


@dataclass(slots=True)
class _OpenKerasCall:
    """A call of fit, evaluate or predict in progress."""

    subject: ModelCall
    stats: CalleeStats | None  # only for `evaluate` and `predict`
    site: CallSite | None
    is_repeat: bool  # this method of this model has been called before
    is_in_call: bool  # it, or a call that encloses it, has `stats`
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

    def call_started(self, now: float, event: _events.CallSpan) -> None:
        callee, enclosing = event.subject, self._keras_calls.get(event.thread)
        is_part = enclosing and (enclosing[-1].is_in_call or callee.function in _KERAS_STEPS)
        stats = None if is_part else self.stats.call_started(callee, now, event.site)
        self.running[event.thread] = OpenCall(now, callee, stats, event.site)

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
        if call and call.stats:
            self._count(now, event, seconds, call.callee, call.stats, call.site)
        if enclosing := self._keras_calls.get(event.thread):
            enclosing[-1].executions += 1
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
        enclosing.append(_OpenKerasCall(subject, stats, site, is_repeat, is_in_call))
        location = analyze(site.stack).location if site else self._locations.get(subject)
        put_latest(self._locations, subject, location)

    def keras_ended(self, now: float, event: _events.KerasSpan, seconds: float) -> None:
        if not (enclosing := self._keras_calls.get(event.thread)):
            return  # its start could not be handled
        call = enclosing.pop()
        if call.stats:
            self._count(now, event, seconds, call.subject.callee, call.stats, call.site)
        self.add_work(event.thread, seconds)
        if not enclosing:
            del self._keras_calls[event.thread]
        if call.is_repeat and (total := self.repeats.get(event.phase)):
            self.repeats[event.phase] = total._replace(
                location=self._locations.get(call.subject),
                calls=total.calls + 1,
                executions=total.executions + call.executions,
                setup_seconds=total.setup_seconds + max(0.0, seconds - call.working_seconds),
            )

    def _count(
        self,
        now: float,
        event: _events.Span[Any],
        seconds: float,
        callee: Callee,
        stats: CalleeStats,
        site: CallSite | None,
    ) -> None:
        stats.call_ended(now, seconds, event.error, event.batch_size)
        if stats.callee != callee:
            self.stats.add_without_series(callee, seconds, event.error, event.batch_size)
        self.loads.call_ended(now, event.thread, callee, seconds, site)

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

    def oldest(self, now: float, tracing_threads: set[int]) -> RunningCall | None:
        """A call that is tracing is left out, since a trace can take any time without hanging."""
        for thread, call in self.running.items():
            enclosing = (each.stats for each in self._keras_calls.get(thread, ()))
            stats = call.stats or next(filter(None, enclosing), None)
            if stats and thread not in tracing_threads:
                site = call.site if call.stats and call.site else stats.site
                location = analyze(site.stack).location if site else None
                return RunningCall(stats.callee, now - call.start, stats.durations.max, location)
        return None
