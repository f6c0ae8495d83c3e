"""Which instrumented calls each thread is in, and what the tracked thread is doing."""

import functools
from typing import TypeAlias

from tfmetrics._aggregation._breakdown import Bucket
from tfmetrics._aggregation._calls import CallTracker
from tfmetrics._aggregation._loops import LoopTracker
from tfmetrics._types import _events
from tfmetrics._types._observations import Activity

SpanKinds: TypeAlias = tuple[type, ...]  # subclasses of Span, the outermost first

# The activity of each kind of span. If a thread is in several, the first in this table counts.
_ACTIVITIES: dict[type, Activity] = {
    _events.SaveSpan: "checkpoint",
    _events.RestoreSpan: "checkpoint",
    _events.LoadSpan: "checkpoint",
    _events.TraceSpan: "tracing",
    _events.ResultSpan: "compute",
    _events.FetchSpan: "input",
    _events.CallSpan: "compute",
    _events.GradientSpan: "compute",
    _events.UpdateSpan: "compute",
}
# A loop's state may imply an activity too. It then ranks like this kind of span.
_RANKS_LIKE: dict[Activity | None, type] = {
    "input": _events.FetchSpan,
    "compute": _events.CallSpan,
}
_IN_EVALUATION: dict[Activity | None, Bucket] = {
    "compute": "evaluation",
    "input": "evaluation input",
}
CHECKPOINT_SPANS = {kind for kind, activity in _ACTIVITIES.items() if activity == "checkpoint"}
_EVALUATION_SPANS = {_events.EvaluateSpan, _events.PredictSpan}
_KERAS_SPANS = {span.phase: span for span in _events.KerasSpan.__subclasses__()}


class OpenSpans:
    """The spans that have started but not ended."""

    def __init__(self) -> None:
        self.by_thread: dict[int, SpanKinds] = {}  # only threads that are in a span

    def of(self, thread: int) -> SpanKinds:
        return self.by_thread.get(thread, ())

    def is_in_keras(self, thread: int, phase: _events.PhaseName) -> bool:
        """Whether the thread is in fit, evaluate or predict, whichever runs this phase."""
        return _KERAS_SPANS[phase] in self.of(thread)

    def open(self, thread: int, kind: type) -> None:
        self.by_thread[thread] = (*self.by_thread.get(thread, ()), kind)

    def close(self, thread: int, kind: type) -> None:
        kinds = self.by_thread[thread]
        if len(kinds) == 1:
            del self.by_thread[thread]
        elif kinds[-1] is kind:
            self.by_thread[thread] = kinds[:-1]
        else:  # greenlets of one thread end their spans in any order
            position = len(kinds) - 1 - kinds[::-1].index(kind)
            self.by_thread[thread] = kinds[:position] + kinds[position + 1 :]


class TrackedThread:
    """The one thread whose time the breakdown divides: the active loop's, or else the caller."""

    def __init__(
        self, loops: LoopTracker, spans: OpenSpans, calls: CallTracker, main_thread: int
    ) -> None:
        self._loops, self._spans, self._calls = loops, spans, calls
        self._main_thread = main_thread
        self._caller = main_thread
        self.is_passive = False
        self.is_serving = False  # a request is in progress

    @property
    def thread(self) -> int:
        return loop.thread if (loop := self._loops.active) else self._caller

    def set_passive(self, is_passive: bool) -> None:
        self.is_passive = is_passive

    def set_serving(self, is_serving: bool) -> None:
        self.is_serving = is_serving

    def note_call(self, thread: int) -> None:
        """A caller stays tracked while it is in a span, so that its hang is seen."""
        if self._caller not in self._spans.by_thread:
            self._caller = thread

    def note_thread_ended(self, thread: int) -> None:
        if thread == self._caller:
            self._caller = self._main_thread

    def bucket(self) -> Bucket:
        """What the tracked thread is doing now, as far as events show."""
        loop, by_thread = self._loops.active, self._spans.by_thread
        if loop is None:
            if not by_thread:
                if self._loops.started is None:
                    return "startup"
                return "request" if self.is_serving else "idle gap"
            if len(by_thread) > 1 and any(_events.TraceSpan in each for each in by_thread.values()):
                return "tracing"  # the calls of other threads wait for the trace, or for the GIL
        spans = by_thread.get(loop.thread if loop else self._caller, ())
        activity = _activity_of(spans, loop.activity if loop else None)
        # In a job that does not train, evaluate and predict are the work, and are divided as such.
        if self._loops.last_training and (
            (loop and loop.is_evaluation) or not _EVALUATION_SPANS.isdisjoint(spans)
        ):
            return _IN_EVALUATION.get(activity) or activity or "evaluation"
        if activity:
            return activity
        if loop and loop.phase == "train":
            if self.is_passive and loop.source != "keras":
                return "compute"  # without probes and samples, the loop's body cannot be divided
            return "compute gap" if self._calls.running else "python gap"
        # Outside a training loop, the process is working if any thread is.
        for each in by_thread.values():
            if self._loops.last_training and not _EVALUATION_SPANS.isdisjoint(each):
                return "evaluation"
            if (activity := _activity_of(each, None)) and activity != "input":
                return activity
        if self._loops.started is None:
            return "startup"
        if loop and self.is_passive and loop.source != "keras":
            return "compute"
        return "python gap" if loop or spans else "idle gap"


@functools.lru_cache(maxsize=512)
def _activity_of(spans: SpanKinds, loop_activity: Activity | None) -> Activity | None:
    """None if neither the spans nor the loop's state imply one."""
    kinds = (*spans, _RANKS_LIKE.get(loop_activity))
    return next((activity for kind, activity in _ACTIVITIES.items() if kind in kinds), None)
