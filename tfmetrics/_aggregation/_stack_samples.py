"""Uses stack samples to divide the time between spans, and to end loops that have been left."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

from tfmetrics._aggregation._breakdown import GAPS, Bucket, Correction, Gap, TimeBreakdown
from tfmetrics._aggregation._classification import SampleClassifier, SampleLog
from tfmetrics._aggregation._loops import LoopTracker
from tfmetrics._aggregation._overlap import DeviceOverlap
from tfmetrics._aggregation._spans import OpenSpans, TrackedThread
from tfmetrics._aggregation._stack_analysis import analyze
from tfmetrics._types import _events
from tfmetrics._types._events import GilSample, Stack, StackSample
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import Activity, ClassifiedSample

# A thread that keeps the GIL for this long is doing more than the Python that leads up to an op.
_LONG_GIL_HOLD_SECONDS = 0.001
_STOPPED_SECONDS = 1  # a wait for the GIL this long is one call that has kept it
_OTHERS_RAN_SECONDS = 5
_UNSEEN_PYTHON = ClassifiedSample("python", "unseen")

_STEP_BUCKETS: tuple[Bucket, ...] = ("compute", "input", "python gap")
_GIL_WINDOW_SECONDS = 30
# The share of the time in which the GIL was taken and the kernel did not show who waited.
_STARTS_BLIND_SPOT, _ENDS_BLIND_SPOT = 0.2, 0.1


class StackSamples:
    """Handles the events of the stack sampler."""

    def __init__(
        self,
        tracked: TrackedThread,
        loops: LoopTracker,
        spans: OpenSpans,
        breakdown: TimeBreakdown,
        overlap: DeviceOverlap,
    ) -> None:
        self._tracked, self._loops, self._spans = tracked, loops, spans
        self._breakdown, self._overlap = breakdown, overlap
        self.log, self.classifier = SampleLog(), SampleClassifier(loops)
        self.gil_waits = GilWaits(breakdown, self.log)
        self.last_line: Location | None = None  # of the tracked thread
        self.in_op_since: float | None = None  # while all samples show the same op running
        self._last_stack: Stack = ()
        self._last_gap: Gap = "idle gap"
        self._last_gap_end = -1.0
        self._others_ran_at = -_OTHERS_RAN_SECONDS - 1.0
        self._is_next_sample_used = False  # it has been counted as a wait for the GIL

    def note_gap(self, gap: Gap, end: float) -> None:
        self._last_gap, self._last_gap_end = gap, end

    def are_others_running(self, now: float) -> bool:
        """If not, only the tracked thread can have kept the GIL from the sampler."""
        return now - self._others_ran_at <= _OTHERS_RAN_SECONDS

    def gil_sampled(self, now: float, event: _events.GilSampled) -> None:
        # A wait is not known to be lost while the device may be working.
        is_device_done = _events.ResultSpan in self._spans.of(event.thread)
        is_hidden = self._overlap.may_be_busy and not is_device_done
        self._is_next_sample_used = False
        if event.thread == self._tracked.thread and not is_hidden:
            bucket = self._tracked.bucket()
            self._is_next_sample_used = self.gil_waits.add(now, event.subject, bucket)

    def stack_sampled(self, now: float, event: _events.StackSampled) -> None:
        sample, thread = event.subject, event.thread
        is_used, self._is_next_sample_used = self._is_next_sample_used, False
        stack = analyze(sample.stack) if sample.stack else None
        self._loops.check_stack(thread, stack, now, is_busy=bool(self._spans.by_thread))
        if stack is None:
            self._tracked.note_thread_ended(thread)
        if stack is None or thread != self._tracked.thread or is_used:
            return
        self.last_line = stack.location or self.last_line
        if not stack.is_in_op or sample.stack != self._last_stack:
            self.in_op_since = now if stack.is_in_op else None
        self._last_stack = sample.stack
        bucket, spans = self._tracked.bucket(), self._spans.of(thread)
        if bucket == "request":  # the requests are sampled themselves
            return
        # The stack can be read only once the thread gives up the GIL, as it does for an op. So a
        # gap that ended while the sampler waited was Python code that the stack no longer shows.
        was_in_gap = self._last_gap_end > now - sample.waited and not self.are_others_running(now)
        if was_in_gap and sample.waited > _STOPPED_SECONDS and self._last_gap == "python gap":
            # That time has been counted already, and the thread may have left its line since.
            is_still_there = stack.classified.activity == "python" and bucket == "python gap"
            self.log.add(
                now, stack.classified if is_still_there else _UNSEEN_PYTHON, sample.seconds
            )
            return
        if bucket in GAPS:
            is_in_keras = any(issubclass(kind, _events.KerasSpan) for kind in spans)
            classified = self.classifier.between_spans(stack, sample, is_in_keras)
            classified = self._add_to_gap(bucket, classified, sample, was_in_gap, now)
        elif was_in_gap:
            classified = _UNSEEN_PYTHON
            self._breakdown.add_sample(self._last_gap, "python", sample.seconds)
        else:
            activity = "input" if bucket == "evaluation input" else cast(Activity, bucket)
            classified = self.classifier.in_span(activity, spans, stack, now)
            if bucket == "startup" and self.classifier.has_run_eagerly_for_long(stack, now):
                self._loops.note_work_started(now)
        self.log.add(now, classified, sample.seconds)
        self._breakdown.settle(sample.seconds)

    def _add_to_gap(
        self,
        gap: Gap,
        classified: ClassifiedSample,
        sample: StackSample,
        was_in_gap: bool,
        now: float,
    ) -> ClassifiedSample:
        is_waiting = classified.waits_on in ("thread", "other") or classified.detail == "framework"
        held_gil_long = was_in_gap and sample.waited > _LONG_GIL_HOLD_SECONDS
        if gap == "compute gap" and is_waiting:  # for the call of another thread
            classified = ClassifiedSample("compute", "graph", classified.frames)
        elif held_gil_long and classified.detail == "eager":
            classified = _UNSEEN_PYTHON
        elif sample.is_asleep:
            self._overlap.wait_sampled(now)
        activity = cast(Activity, classified.activity)
        is_setup = classified.detail == "setup"
        self._breakdown.add_sample(gap, "input setup" if is_setup else activity, sample.seconds)
        return classified

    def other_threads_sampled(self, now: float, event: _events.OtherThreadsSampled) -> None:
        self.gil_waits.note_other_threads(event.subject.samples)
        for sample in event.subject.samples:
            stack = analyze(sample.stack)
            classified = stack.classified
            if not sample.is_asleep and not classified.waits_on:
                self._others_ran_at = now
            if stack.loader:
                classified = replace(classified, activity="loader", detail=stack.loader)
                self.log.add(now, classified, sample.seconds)
            elif classified.frames:
                self.log.add(now, replace(classified, activity="thread", detail=""), sample.seconds)
        for thread in {loop.thread for loop in self._loops.running.values()} - event.subject.alive:
            self._loops.check_stack(thread, None, now, is_busy=False)

    def final_stacks_sampled(self, now: float, event: _events.FinalStacksSampled) -> None:
        for loop in list(self._loops.running.values()):
            frames = event.subject.get(loop.thread)
            stack = analyze(frames) if frames else None
            if stack and not loop.reports_end and loop.position(stack) == "unknown":
                stack = None  # nothing will ever show the end of this loop, so end it now
            self._loops.check_stack(loop.thread, stack, now, is_busy=False)


class GilWaits:
    """Attributes the training thread's wait for the GIL to the threads that hold it."""

    def __init__(self, breakdown: TimeBreakdown, log: SampleLog) -> None:
        self._breakdown, self._log = breakdown, log
        self._holder_shares = {ClassifiedSample("python", "gil"): 1.0}  # until one has been seen
        self._unknown_share = 0.0
        self._is_blind = False
        self._last_sample_at = 0.0

    def is_blind(self, now: float) -> bool:
        return self._is_blind and now - self._last_sample_at < _GIL_WINDOW_SECONDS

    def note_other_threads(self, samples: Iterable[StackSample]) -> None:
        """Nothing shows which thread held the GIL, so it is shared in proportion to CPU time."""
        cpu_seconds: dict[ClassifiedSample, float] = {}
        for sample in samples:
            stack = analyze(sample.stack)
            if sample.cpu_seconds > 0 and not stack.classified.waits_on:
                activity: Activity = "input" if stack.loader else "python"
                holder = ClassifiedSample(activity, "gil", stack.classified.frames)
                cpu_seconds[holder] = cpu_seconds.get(holder, 0.0) + sample.cpu_seconds
        if total := sum(cpu_seconds.values()):
            self._holder_shares = {holder: used / total for holder, used in cpu_seconds.items()}

    def add(self, now: float, sample: GilSample, bucket: Bucket) -> bool:
        """Returns whether the sample has been counted as a wait for the GIL."""
        is_unknown = sample.is_waiting is None and sample.is_taken and bucket == "compute"
        weight = min(1.0, sample.seconds / _GIL_WINDOW_SECONDS)
        self._unknown_share += weight * (is_unknown - self._unknown_share)
        threshold = _ENDS_BLIND_SPOT if self._is_blind else _STARTS_BLIND_SPOT
        self._is_blind, self._last_sample_at = self._unknown_share > threshold, now
        if not (sample.is_waiting and bucket in _STEP_BUCKETS):
            return False
        for holder, share in self._holder_shares.items():
            activity: Activity = "input" if holder.activity == "input" else "python"
            seconds = share * sample.seconds
            self._log.add(now, holder, seconds)
            if bucket == "python gap":
                self._breakdown.add_sample(bucket, activity, seconds)
            else:
                source: Activity = "input" if bucket == "input" else "compute"
                self._breakdown.correct(Correction(source, activity, seconds))
        return True
