"""Lets the samples of stacks divide the time between doors, and end the loops that were left."""

from collections.abc import Iterable

from tfmetrics._model._events import Event, GilSample, StackSample
from tfmetrics._model._samples import Activity, Sighting
from tfmetrics._training._budget import GAPS, Bucket, Budget, Move
from tfmetrics._training._doors import Doors, Lead
from tfmetrics._training._overlap import Overlap
from tfmetrics._training._reading import read
from tfmetrics._training._sightings import Sightings
from tfmetrics._training._steps import Steps

# A thread that keeps the GIL for this long is past the Python that leads up to an op.
_HELD_SECONDS = 0.001

_STEP: tuple[Bucket, ...] = ("compute", "input", "python gap")
_MEMORY_SECONDS = 30
_RAISES_BLIND, _CLEARS_BLIND = 0.2, 0.1  # the share of the time in which the GIL was taken


class StackSamples:
    def __init__(
        self, lead: Lead, steps: Steps, doors: Doors, budget: Budget, overlap: Overlap
    ) -> None:
        self._lead, self._steps, self._doors = lead, steps, doors
        self._budget, self._overlap = budget, overlap
        self.sightings = Sightings(steps)
        self.gil_waits = GilWaits(budget, self.sightings)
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
        reading, doors = read(sample.stack), self._doors.open.get(event.thread, ())
        self._steps.follow(
            event.thread, reading if sample.stack else None, now, bool(self._doors.open)
        )
        if not sample.stack:
            self._lead.thread_ended(event.thread)
        if event.thread != self._lead.thread or not sample.stack or is_used:
            return
        self.sightings.latest_line = reading.location or self.sightings.latest_line
        bucket, (gap, gap_ended) = self._lead.bucket(), self._lead.gap
        # The stack could be read only when the thread gave up the GIL, as it does for an op.
        ran_python = self.sightings.has_the_gil_alone(now) and gap_ended > now - sample.waited
        if bucket in GAPS:
            gap, sighting = bucket, self.sightings.between_doors(reading, sample, "fit" in doors)
            if bucket == "compute gap" and (
                sighting.waits_on in ("thread", "other") or sighting.detail == "framework"
            ):
                sighting = Sighting("compute", "graph", sighting.frames)  # it waits for that call
            elif ran_python and sample.waited > _HELD_SECONDS and sighting.detail == "eager":
                sighting = Sighting("python", "unseen")
            elif sample.is_asleep:
                self._overlap.wait_sampled(now)
            share = "input setup" if sighting.detail == "setup" else sighting.activity
            self._budget.add_sample(gap, share, sample.seconds)  # type: ignore[arg-type]  # of the leading thread
        elif ran_python:
            sighting = Sighting("python", "unseen")
            self._budget.add_sample(gap, "python", sample.seconds)
        else:
            sighting = self.sightings.in_door(bucket, doors, reading, now)  # type: ignore[arg-type]  # no gap
            if bucket == "startup" and self.sightings.runs_eagerly(reading, now):
                self._steps.started = now
        self.sightings.add(now, sighting, sample.seconds)
        self._budget.settle(sample.seconds)

    def other_threads(self, now: float, event: Event) -> None:
        self.gil_waits.other_threads(event.subject)
        for sample in event.subject:
            self.sightings.other_thread(now, sample)
        for thread in {loop.thread for loop in self._steps.running.values()} - set(event.value):
            self._steps.follow(thread, None, now, is_working=False)

    def last_look(self, now: float, event: Event) -> None:
        for loop in list(self._steps.running.values()):
            stack = event.subject.get(loop.thread)
            # Steps that are recorded in no loop that a stack shows have nothing to tell their end.
            is_loose = stack and not loop.end_is_seen and loop.position(read(stack)) == "unknown"
            self._steps.follow(
                loop.thread, read(stack) if stack and not is_loose else None, now, False
            )


class GilWaits:
    """Attributes the training thread's wait for the GIL to the threads that hold it."""

    def __init__(self, budget: Budget, sightings: Sightings) -> None:
        self._budget, self._sightings = budget, sightings
        self._holders = {Sighting("python", "gil"): 1.0}  # each with its share; none is seen yet
        self._unknown_share = 0.0
        self._is_blind = False
        self._latest = 0.0

    def is_blind(self, now: float) -> bool:
        return self._is_blind and now - self._latest < _MEMORY_SECONDS

    def other_threads(self, samples: Iterable[StackSample]) -> None:
        """Nothing tells which of them held the GIL, so they share it as they shared the CPU."""
        used: dict[Sighting, float] = {}
        for sample in samples:
            reading = read(sample.stack)
            if sample.cpu_seconds > 0 and not reading.sighting.waits_on:
                activity: Activity = "input" if reading.loader else "python"
                holder = Sighting(activity, "gil", reading.sighting.frames)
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
                self._budget.add_sample(bucket, activity, seconds)
            else:
                source: Activity = "input" if bucket == "input" else "compute"
                self._budget.correct(Move(source, activity, seconds))
        return True
