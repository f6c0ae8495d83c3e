"""Lets the samples of stacks divide the time between doors, and end the loops that were left."""

from tfmetrics._model._events import Event, StackSample
from tfmetrics._model._samples import Sighting
from tfmetrics._training._budget import GAPS, Budget
from tfmetrics._training._doors import Doors
from tfmetrics._training._gil_waits import GilWaits
from tfmetrics._training._lead import Lead
from tfmetrics._training._overlap import Overlap
from tfmetrics._training._reading import read
from tfmetrics._training._sightings import Sightings
from tfmetrics._training._steps import Steps

# A thread that keeps the GIL for this long is past the Python that leads up to an op.
_HELD_SECONDS = 0.001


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
