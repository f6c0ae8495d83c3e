"""Lets the samples of stacks divide the time between doors, and end the loops that were left."""

from collections.abc import Iterable

from tfmetrics._aggregation._breakdown import GAPS, Bucket, Move, TimeBreakdown
from tfmetrics._aggregation._classification import Sightings
from tfmetrics._aggregation._loops import LoopTracker
from tfmetrics._aggregation._overlap import Overlap
from tfmetrics._aggregation._spans import Doors, Lead
from tfmetrics._aggregation._stack_analysis import analyze
from tfmetrics._types._events import Event, GilSample, StackSample
from tfmetrics._types._observations import Activity, ClassifiedSample

# A thread that keeps the GIL for this long is past the Python that leads up to an op.
_HELD_SECONDS = 0.001

_STEP: tuple[Bucket, ...] = ("compute", "input", "python gap")
_MEMORY_SECONDS = 30
_RAISES_BLIND, _CLEARS_BLIND = 0.2, 0.1  # the share of the time in which the GIL was taken


class StackSamples:
    def __init__(
        self,
        lead: Lead,
        steps: LoopTracker,
        doors: Doors,
        breakdown: TimeBreakdown,
        overlap: Overlap,
    ) -> None:
        self._lead, self._steps, self._doors = lead, steps, doors
        self._breakdown, self._overlap = breakdown, overlap
        self.classified_samples = Sightings(steps)
        self.gil_waits = GilWaits(breakdown, self.classified_samples)
        self._is_sample_used = False  # the one to come, by a wait for the GIL

    def gil_sample(self, now: float, event: Event) -> None:
        # A wait that the device's work may hide is not known to be lost.
        is_hidden = self._overlap.may_be_busy and "result" not in self._doors.open.get(
            self._lead.thread, ()
        )
        counts = event.thread == self._lead.thread and not is_hidden
        self._is_sample_used = counts and self.gil_waits.add(
            now, event.subject, self._lead.bucket()
        )

    def sample(self, now: float, event: Event) -> None:
        sample: StackSample = event.subject
        is_used, self._is_sample_used = self._is_sample_used, False
        reading, doors = analyze(sample.stack), self._doors.open.get(event.thread, ())
        self._steps.follow(
            event.thread, reading if sample.stack else None, now, bool(self._doors.open)
        )
        if not sample.stack:
            self._lead.thread_ended(event.thread)
        if event.thread != self._lead.thread or not sample.stack or is_used:
            return
        self.classified_samples.latest_line = (
            reading.location or self.classified_samples.latest_line
        )
        bucket, (gap, gap_ended) = self._lead.bucket(), self._lead.gap
        # The stack could be read only when the thread gave up the GIL, as it does for an op.
        ran_python = (
            self.classified_samples.has_the_gil_alone(now) and gap_ended > now - sample.waited
        )
        if bucket in GAPS:
            gap, classified = (
                bucket,
                self.classified_samples.between_doors(reading, sample, "fit" in doors),
            )
            if bucket == "compute gap" and (
                classified.waits_on in ("thread", "other") or classified.detail == "framework"
            ):
                classified = ClassifiedSample(
                    "compute", "graph", classified.frames
                )  # it waits for that call
            elif ran_python and sample.waited > _HELD_SECONDS and classified.detail == "eager":
                classified = ClassifiedSample("python", "unseen")
            elif sample.is_asleep:
                self._overlap.wait_sampled(now)
            share = "input setup" if classified.detail == "setup" else classified.activity
            self._breakdown.add_sample(gap, share, sample.seconds)  # type: ignore[arg-type]  # of the leading thread
        elif ran_python:
            classified = ClassifiedSample("python", "unseen")
            self._breakdown.add_sample(gap, "python", sample.seconds)
        else:
            classified = self.classified_samples.in_door(bucket, doors, reading, now)  # type: ignore[arg-type]  # no gap
            if bucket == "startup" and self.classified_samples.runs_eagerly(reading, now):
                self._steps.started = now
        self.classified_samples.add(now, classified, sample.seconds)
        self._breakdown.settle(sample.seconds)

    def other_threads(self, now: float, event: Event) -> None:
        self.gil_waits.other_threads(event.subject)
        for sample in event.subject:
            self.classified_samples.other_thread(now, sample)
        for thread in {loop.thread for loop in self._steps.running.values()} - set(event.value):
            self._steps.follow(thread, None, now, is_working=False)

    def last_look(self, now: float, event: Event) -> None:
        for loop in list(self._steps.running.values()):
            stack = event.subject.get(loop.thread)
            # Steps that are recorded in no loop that a stack shows have nothing to tell their end.
            is_loose = stack and not loop.end_is_seen and loop.position(analyze(stack)) == "unknown"
            self._steps.follow(
                loop.thread, analyze(stack) if stack and not is_loose else None, now, False
            )


class GilWaits:
    """Attributes the training thread's wait for the GIL to the threads that hold it."""

    def __init__(self, breakdown: TimeBreakdown, classified_samples: Sightings) -> None:
        self._breakdown, self._sightings = breakdown, classified_samples
        self._holders = {
            ClassifiedSample("python", "gil"): 1.0
        }  # each with its share; none is seen yet
        self._unknown_share = 0.0
        self._is_blind = False
        self._latest = 0.0

    def is_blind(self, now: float) -> bool:
        return self._is_blind and now - self._latest < _MEMORY_SECONDS

    def other_threads(self, samples: Iterable[StackSample]) -> None:
        """Nothing tells which of them held the GIL, so they share it as they shared the CPU."""
        used: dict[ClassifiedSample, float] = {}
        for sample in samples:
            reading = analyze(sample.stack)
            if sample.cpu_seconds > 0 and not reading.classified.waits_on:
                activity: Activity = "input" if reading.loader else "python"
                holder = ClassifiedSample(activity, "gil", reading.classified.frames)
                used[holder] = used.get(holder, 0.0) + sample.cpu_seconds
        if whole := sum(used.values()):
            self._holders = {holder: seconds / whole for holder, seconds in used.items()}

    def add(self, now: float, sample: GilSample, bucket: Bucket) -> bool:
        """Returns whether that has used the sample up."""
        is_unknown = sample.is_waiting is None and sample.is_taken and bucket == "compute"
        weight, self._latest = min(1.0, sample.seconds / _MEMORY_SECONDS), now
        self._unknown_share += weight * (is_unknown - self._unknown_share)
        self._is_blind = self._unknown_share > (_CLEARS_BLIND if self._is_blind else _RAISES_BLIND)
        if not (sample.is_waiting and bucket in _STEP):
            return False
        for holder, share in self._holders.items():
            activity: Activity = "input" if holder.activity == "input" else "python"
            seconds = share * sample.seconds
            self._sightings.add(now, holder, seconds)
            if bucket == "python gap":
                self._breakdown.add_sample(bucket, activity, seconds)
            else:
                source: Activity = "input" if bucket == "input" else "compute"
                self._breakdown.correct(Move(source, activity, seconds))
        return True
