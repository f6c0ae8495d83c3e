"""Decides which activity a stack sample shows, given the spans and the loop of its thread."""

import collections
from dataclasses import replace

from tfmetrics._aggregation._loops import LoopTracker
from tfmetrics._aggregation._spans import SpanKinds
from tfmetrics._aggregation._stack_analysis import LoopExtent, StackInfo, analyze
from tfmetrics._types._events import CallSite, FetchSpan, StackSample
from tfmetrics._types._observations import Activity, ClassifiedSample

_MOST_SAMPLES = 2000
_EAGER_LOOP_SECONDS = 5  # a loop that runs ops for less time may only be building a model
_LONG_WAIT_STEPS, _LONG_WAIT_SECONDS = 10, 0.2


class SampleLog:
    """The latest classified samples, from which findings take their lines."""

    def __init__(self) -> None:
        self._entries = collections.deque[tuple[float, ClassifiedSample, float]]([], _MOST_SAMPLES)

    def add(self, now: float, sample: ClassifiedSample, seconds: float) -> None:
        self._entries.append((now, sample, seconds))

    def since(self, moment: float) -> tuple[tuple[ClassifiedSample, float], ...]:
        """Each distinct sample after that moment, with its total seconds."""
        totals: dict[ClassifiedSample, float] = collections.defaultdict(float)
        for added_at, sample, seconds in reversed(self._entries):
            if added_at <= moment:
                break
            totals[sample] += seconds
        return tuple(totals.items())


class SampleClassifier:
    """Classifies the samples of the tracked thread."""

    def __init__(self, loops: LoopTracker) -> None:
        self._loops = loops
        self.is_between_epochs = False  # a loop has ended, and the one that encloses it goes on
        self._call_site: StackInfo | None = None  # of the latest call outside any known loop
        self._has_data_ended = False  # as of the tracked thread's latest fetch from tf.data
        self._eager_loop: LoopExtent | None = None
        self._eager_loop_since = 0.0

    def note_call_site(self, site: CallSite) -> None:
        self._call_site = analyze(site.stack)

    def note_fetch(self, has_ended: bool) -> None:
        self._has_data_ended = has_ended

    def in_span(
        self, activity: Activity, spans: SpanKinds, stack: StackInfo, now: float
    ) -> ClassifiedSample:
        """The span has decided the activity, and the stack adds only the detail."""
        classified = stack.classified
        if activity == "input" and FetchSpan in spans:
            return replace(classified, activity="input", detail="", is_long=self._is_long(now))
        if classified.activity == activity:
            is_long = classified.detail == "graph" and self._is_long(now)  # it may be fetching
            return replace(classified, is_long=True) if is_long else classified
        if activity == "evaluation" and classified.detail == "setup":
            return replace(classified, activity=activity)
        return replace(classified, activity=activity, detail="plain" if activity == "input" else "")

    def between_spans(
        self, stack: StackInfo, sample: StackSample, is_in_keras: bool
    ) -> ClassifiedSample:
        classified, loop, site = stack.classified, self._loops.active, self._call_site
        extents = loop.extents if loop else site.loops if site else ()
        is_in_loop = bool(extents) and extents[-1] in stack.loops
        has_ended = loop is None and self._loops.last_training is not None
        self.is_between_epochs = has_ended and self._loops.outermost in stack.loops
        if sample.is_asleep:
            return replace(classified, activity="compute", detail="result")
        if classified.activity == "python" and not stack.fetching_loops.isdisjoint(extents):
            # A `for` statement frees its iterator after the last fetch, with no frame to show it.
            is_freeing = self._has_data_ended and sample.stack[0].is_at_next_item
            return replace(classified, activity="input", detail="setup" if is_freeing else "plain")
        if is_in_keras and not any(extent.is_keras for extent in stack.loops):
            # Keras's frame is gone, and freeing its iterator waits for the pipeline's threads.
            return replace(classified, activity="input", detail="setup")
        if is_in_keras or (loop and (is_in_loop or not extents)):
            is_working = True
        elif loop or self.is_between_epochs:
            is_working = classified.waits_on != "sleep"  # a sleep here is a pause between stages
        else:  # as in a service, whose threads wait for requests
            is_working = not classified.waits_on and (is_in_loop or self._is_in_caller(stack))
        return classified if is_working else replace(classified, activity="idle", detail="")

    def has_run_eagerly_for_long(self, stack: StackInfo, now: float) -> bool:
        """Whether a program that has made no span has been running eager ops in one loop."""
        if stack.classified.detail != "eager" or not stack.loops:
            return False
        if self._eager_loop != stack.loops[0]:
            self._eager_loop, self._eager_loop_since = stack.loops[0], now
        self._call_site = stack
        return now - self._eager_loop_since > _EAGER_LOOP_SECONDS

    def _is_long(self, now: float) -> bool:
        """Whether the active loop has made no progress for as long as many steps take."""
        if (loop := self._loops.active) is None:
            return False
        waited = now - self._loops.last_report_at
        return waited > max(_LONG_WAIT_SECONDS, _LONG_WAIT_STEPS * loop.last_step_seconds)

    def _is_in_caller(self, stack: StackInfo) -> bool:
        """Whether a program that does not train is in the function that makes its calls."""
        if self._loops.last_training or not self._call_site:
            return False
        caller = self._call_site.location
        functions = {(each.file, each.function) for each in stack.classified.frames}
        return caller is not None and (caller.file, caller.function) in functions
