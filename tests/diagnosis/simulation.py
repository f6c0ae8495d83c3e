"""A job that exists only as events, on a fake clock, so that days of it take seconds."""

import collections
import dataclasses
import math

from recordings import MAIN_THREAD

from tfmetrics._types import _events
from tfmetrics._types._events import Callee, CallSite, Frame, Iteration, StackSample
from tfmetrics._types._gpus import Gpus
from tfmetrics._types._observations import Observation, Usage

HOUR, DAY = 3600, 86400
MIB = 2**20
LINES = {"compute": 11, "input": 12, "python": 13, "checkpoint": 14, "evaluation": 15}
_STEP = Callee("", "", "step")
_SPANS = {
    "compute": (_events.CallSpan, _STEP),
    "input": (_events.FetchSpan, ""),
    "checkpoint": (_events.SaveSpan, "tensorflow"),
    "evaluation": (_events.CallSpan, _STEP),
}


def _stack(activity, uses=""):
    loops = ((5, 20), (10, 13)) if LINES[activity] <= 13 else ((5, 20),)
    return (Frame("job.py", LINES[activity], "train", "user", loops, uses=uses),)


class Job:
    """Its methods are generators of ticks, as `recordings.ticks` is.

    The Monitor ticks every `period` seconds. A test that needs its true pace sets that to 2.
    """

    def __init__(self, memory=1000 * MIB):
        self.now, self.period, self.due = 10.0, 240, 0.0
        self.memory, self.leak, self.limit = memory, 0.0, 64_000 * MIB  # `leak` is per second
        self.cores, self._cpu_seconds, self._events, self._serial = 1.0, 0.0, [], 0
        # In cores, like `cores`, on a machine of four.
        self.allowed, self.waiting, self.throttled, self.neighbours = 4.0, 0.0, 0.0, 0.0
        self.gpus, self.obstacle, self.device_leak = {}, "", 0.0  # a GpuReading by its number
        self._gpus, self._device_bytes, self._ticked = Gpus(), 0.0, self.now
        self.pools, self._core_seconds = None, collections.Counter()

    def epoch(self, steps, **seconds):
        """Each step takes the given seconds in each activity."""
        loop = self.begin("train", steps)
        for _ in range(steps):
            yield from self.step(loop, **seconds)
        self._emit(_events.LoopEnded, loop)

    def validation(self, steps, seconds):
        loop = self.begin("evaluate", steps)
        for _ in range(steps):
            yield from self.step(loop, evaluation=seconds)
        self._emit(_events.LoopEnded, loop)

    def begin(self, phase, steps=None):
        self._serial += 1
        site = CallSite(_stack("compute" if phase == "train" else "evaluation"))
        self._emit(_events.LoopStarted, loop := Iteration(phase, steps, self._serial), site)
        return loop

    def step(self, loop, **seconds):
        self._emit(_events.ItemArrived, loop)
        for activity, length in seconds.items():
            yield from self.spend(activity, length)
        self._emit(_events.ItemDone, loop)

    def spend(self, activity, seconds, uses="", stack=None):
        began, span, end = self.now, _SPANS.get(activity), self.now + seconds
        if span:
            self._emit(*span)
        while self.now < end:
            passed = min(end, max(self.due, self.now)) - self.now
            self.now = min(end, max(self.due, self.now))
            self._cpu_seconds += passed * self.cores
            self._use_cores(passed)
            self.memory += passed * self.leak
            if passed:
                self._emit(
                    _events.StackSampled, StackSample(stack or _stack(activity, uses), passed)
                )
            if self.now >= self.due:
                yield self._tick()
        if span:
            self._events.append(span[0](span[1], MAIN_THREAD, began, self.now))

    def look_closely(self):
        self.period, self.due = 2, self.now

    def _use_cores(self, seconds):
        self._core_seconds.update(
            wait_seconds=seconds * self.waiting,
            throttled_seconds=seconds * self.throttled,
            neighbour_seconds=seconds * self.neighbours,
            spare_seconds=seconds * (4 - self.cores - self.neighbours),
        )

    def _emit(self, kind, subject, site=None):
        self._events.append(kind(subject, MAIN_THREAD, self.now, site=site))

    def _tick(self):
        events, self._events, self.due = self._events, [], self.now + self.period
        memory = math.floor(self.memory)
        usage = Usage(self._cpu_seconds, memory, memory, self.limit - memory, "machine")
        usage = dataclasses.replace(usage, cores=self.allowed, **self._core_seconds)
        passed, self._ticked = self.now - self._ticked, self.now
        readings = [(None if self.obstacle else n, each) for n, each in self.gpus.items()]
        self._gpus = self._gpus.after(passed, readings, self.obstacle)
        self._device_bytes += passed * self.device_leak
        # A reading falls now between two steps, and now among a step's activations.
        in_use = round(self._device_bytes) + 4000 * MIB * (int(self.now) % 7 < 3)
        sample = Observation(self.now, usage=usage, pools=self.pools, gpus=self._gpus)
        return events, dataclasses.replace(sample, device_bytes=in_use if self.gpus else None)
