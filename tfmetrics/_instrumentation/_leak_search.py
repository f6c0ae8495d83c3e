"""Decides when the option trace_memory traces allocations, and which lines to blame."""

import collections
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tfmetrics._instrumentation._allocations import Allocations
from tfmetrics._types._findings import Finding, Location
from tfmetrics._types._memory import AllocationTrace, KeptLine
from tfmetrics._types._observations import Observation

_LONGEST_SECONDS = 20  # or the slowdown that a trace causes would get a warning of its own
_STAGE_BYTES = 2**20  # steady growth is read each time that it has added this much
_FIRST_PAUSE, _LONGEST_PAUSE_SECONDS = 3, 1800  # the first is a multiple of the trace's length
_MIN_SHARE = 0.1  # of the growth, for a line to be named
_MAX_LINES = 3


class AliveAt(NamedTuple):
    """One reading of a trace."""

    time: float
    memory: int  # of the whole process
    lines: collections.Counter[Location]


class LeakSearch:
    """Runs short traces while memory grows, at longer and longer intervals."""

    def __init__(self) -> None:
        self.is_wanted = False
        self.latest = AllocationTrace()
        self._trace: Allocations | None = None
        self._readings: list[AliveAt] = []
        self._began = self._due = 0.0
        self._pause, self._is_in_steps = _FIRST_PAUSE, False

    def follow(self, observation: Observation, growth: Finding | None) -> None:
        """The monitor calls this at each tick."""
        if not self.is_wanted:
            return
        if self.latest.state == "off":
            self.latest = AllocationTrace("on")
        now = observation.time
        if self._trace is None:
            if growth and now >= self._due:
                self._trace, self._readings, self._began = Allocations(), [], now
                self._is_in_steps = bool(growth.evidence.get("in_steps"))
                self.latest = self.latest._replace(state=self._trace.state)
            return
        memory, is_over = observation.usage.resident_bytes - observation.memory.mapped_files, True
        try:
            is_over = not self._trace.is_running or self._advance(self._trace, now, memory)
        finally:
            if is_over:
                self._trace.stop()
                pause = self._pause * (now - self._began)
                self._trace, self._due = None, now + min(_LONGEST_PAUSE_SECONDS, pause)
                self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)

    def _advance(self, trace: Allocations, now: float, memory: int) -> bool:
        """Returns whether the trace is over."""
        readings = self._readings
        is_last = trace.is_full or now - self._began >= _LONGEST_SECONDS
        has_grown = not readings or memory - readings[-1].memory >= _STAGE_BYTES
        if is_last or has_grown or self._is_in_steps:
            readings.append(AliveAt(now, memory, trace.alive()))
        if not is_last and (self._is_in_steps or len(readings) < 3):
            return False
        if len(readings) == 1:  # it was full at once
            readings.insert(0, AliveAt(self._began, memory, collections.Counter()))
        lines = kept_lines(readings, self._is_in_steps)
        if lines or not self.latest.lines:
            self.latest = AllocationTrace(trace.state, lines, now - readings[0].time)
        return True


def kept_lines(readings: Sequence[AliveAt], is_in_steps: bool) -> tuple[KeptLine, ...]:
    """The lines that leak, as opposed to those of a batch in use or of an epoch's buffer."""
    saw_drop = any(b.memory < a.memory - _STAGE_BYTES for a, b in pairwise(readings))
    kept, growth = {}, readings[-1].memory - readings[0].memory
    for line in readings[-1].lines:
        changes = [b.lines[line] - a.lines[line] for a, b in pairwise(readings)]
        gain = sum(changes)
        always_rises = min(changes) > gain / len(changes) / 10
        if is_in_steps:
            # Until memory has dropped, a line that rises all the time may only fill a buffer.
            is_leak = min(changes) > -gain / 10 and changes[-1] < 0.9 * gain
            is_leak &= saw_drop or not always_rises
        else:
            is_leak = always_rises
        if is_leak and gain > 0:
            kept[line] = gain
        else:
            growth -= max(0, gain)
    largest = max(kept.values(), default=0)
    if largest < _MIN_SHARE * max(_STAGE_BYTES, growth):
        return ()
    lines = [KeptLine(*each) for each in kept.items() if each[1] >= _MIN_SHARE * largest]
    return tuple(sorted(lines, key=lambda each: -each.bytes)[:_MAX_LINES])
