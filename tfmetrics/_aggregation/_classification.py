"""Says what a stack sample shows, given the doors and the loop that its thread is in."""

import collections
from dataclasses import replace

from tfmetrics._aggregation._loops import LoopTracker
from tfmetrics._aggregation._stack_analysis import LoopExtent, StackInfo, analyze
from tfmetrics._types._events import CallSite, Door, StackSample
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import Activity, ClassifiedSample

_MOST_SIGHTINGS = 2000
_EAGER_LOOP_SECONDS = 5  # a loop that runs ops for less may only be building a model
_LONG_WAIT_STEPS, _LONG_WAIT_SECONDS = 10, 0.2
_OTHERS_RUN_SECONDS = 5


class Sightings:
    def __init__(self, steps: LoopTracker) -> None:
        self._steps = steps
        self._seen: collections.deque[tuple[float, ClassifiedSample, float]] = collections.deque(
            maxlen=_MOST_SIGHTINGS
        )
        self._call_site: StackInfo | None = None  # of the latest call outside any known loop
        self._eager_loop: tuple[LoopExtent, float] | None = None  # and when it was first seen
        self._others_ran = -_OTHERS_RUN_SECONDS - 1.0
        self.latest_line: Location | None = None  # of the thread whose time is divided
        self.is_between_epochs = False  # in a loop that holds one which has ended

    def add(self, now: float, classified: ClassifiedSample, seconds: float) -> None:
        self._seen.append((now, classified, seconds))

    def since(self, moment: float) -> tuple[tuple[ClassifiedSample, float], ...]:
        found: dict[ClassifiedSample, float] = collections.defaultdict(float)
        for at, classified, seconds in reversed(self._seen):
            if at <= moment:
                break
            found[classified] += seconds
        return tuple(found.items())

    def called_from(self, site: CallSite) -> None:
        self._call_site = analyze(site.stack)

    def has_the_gil_alone(self, now: float) -> bool:
        """If so, a wait for the GIL shows that the leading thread was running Python."""
        return now - self._others_ran > _OTHERS_RUN_SECONDS

    def other_thread(self, now: float, sample: StackSample) -> None:
        reading = analyze(sample.stack)
        classified = reading.classified
        if not sample.is_asleep and not classified.waits_on:
            self._others_ran = now
        if reading.loader:
            self.add(
                now, replace(classified, activity="loader", detail=reading.loader), sample.seconds
            )
        elif classified.frames:
            self.add(now, replace(classified, activity="thread", detail=""), sample.seconds)

    def in_door(
        self, activity: Activity, doors: tuple[Door, ...], reading: StackInfo, now: float
    ) -> ClassifiedSample:
        classified, loop = reading.classified, self._steps.leading
        if activity == "input" and "fetch" in doors:
            usual = (
                max(_LONG_WAIT_SECONDS, _LONG_WAIT_STEPS * loop.latest_seconds) if loop else None
            )
            is_long = usual is not None and now - self._steps.heard > usual
            return replace(classified, activity="input", detail="long" if is_long else "")
        if activity == "input" and classified.activity != "input":
            return replace(classified, activity="input", detail="plain")
        return (
            classified
            if classified.activity == activity
            else replace(classified, activity=activity, detail="")
        )

    def runs_eagerly(self, reading: StackInfo, now: float) -> bool:
        """Whether a program that has passed no door has been running ops in one loop for long."""
        if reading.classified.detail != "eager" or not reading.loops:
            return False
        if self._eager_loop is None or self._eager_loop[0] != reading.loops[0]:
            self._eager_loop = reading.loops[0], now
        self._call_site = reading
        return now - self._eager_loop[1] > _EAGER_LOOP_SECONDS

    def between_doors(
        self, reading: StackInfo, sample: StackSample, is_in_fit: bool
    ) -> ClassifiedSample:
        steps, classified = self._steps, reading.classified
        loop, site = steps.leading, self._call_site
        extents = loop.extents if loop else site.loops if site else ()
        is_in_loop = bool(extents) and extents[-1] in reading.loops
        self.is_between_epochs = (
            not loop and bool(steps.trained) and steps.outermost in reading.loops
        )
        if sample.is_asleep:
            return replace(classified, activity="compute", detail="result")
        if classified.activity == "python" and not reading.fetching_for.isdisjoint(extents):
            return replace(classified, activity="input", detail="plain")
        if is_in_fit and all(extent.first for extent in reading.loops):
            # Its frame has gone, and its iterator is being freed, which waits for threads.
            return replace(classified, activity="input", detail="setup")
        if is_in_fit or (loop and (is_in_loop or not extents)):
            is_working = True
        elif loop or self.is_between_epochs:
            is_working = classified.waits_on != "sleep"  # a pause between stages
        else:  # as in a service, whose threads wait for requests
            is_working = not classified.waits_on and (is_in_loop or self._is_in_caller(reading))
        return classified if is_working else replace(classified, activity="idle", detail="")

    def _is_in_caller(self, reading: StackInfo) -> bool:
        """In the function that makes the calls, of a program that trains nothing."""
        caller = self._call_site.location if self._call_site and not self._steps.trained else None
        functions = {(each.file, each.function) for each in reading.classified.frames}
        return caller is not None and (caller.file, caller.function) in functions
