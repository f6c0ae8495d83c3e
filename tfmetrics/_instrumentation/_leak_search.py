"""Decides when the option trace_memory traces allocations, and which lines to blame."""

import collections

from tfmetrics._instrumentation._allocations import Allocations
from tfmetrics._types._findings import Location
from tfmetrics._types._memory import AllocationTrace, KeptLine
from tfmetrics._types._observations import Observation

_STAGE_SECONDS, _LONGEST_SECONDS = 1.5, 30
_STAGE_BYTES = 2**20  # a stage lasts until memory has grown by this much
_FIRST_PAUSE, _LONGEST_PAUSE_SECONDS = 5, 3600  # the first is a multiple of the trace's length
_MIN_SHARE = 0.15  # of the growth, for a line to be named
_MAX_LINES = 3


class LeakSearch:
    """Runs short traces while memory grows, at longer and longer intervals.

    A trace is read three times. A line counts only if it has kept more at each reading, which a
    batch that is merely in use has not.
    """

    def __init__(self) -> None:
        self.is_wanted = False
        self.latest = AllocationTrace()
        self._trace: Allocations | None = None
        self._readings: list[tuple[float, int, collections.Counter[Location]]] = []
        self._began = self._due = 0.0
        self._pause = _FIRST_PAUSE

    def follow(self, observation: Observation, is_growing: bool) -> None:
        """The monitor calls this at each tick."""
        if not self.is_wanted:
            return
        if self.latest.state == "off":
            self.latest = AllocationTrace("on")
        now = observation.time
        memory = observation.usage.resident_bytes - observation.memory.mapped_files
        if self._trace is None:
            if is_growing and now >= self._due:
                self._trace, self._readings, self._began = Allocations(), [], now
                self.latest = self.latest._replace(state=self._trace.state)
            return
        is_over = True
        try:
            is_over = not self._trace.is_running or self._advance(self._trace, now, memory)
        finally:
            if is_over:
                self._trace.stop()
                pause = self._pause * (now - self._began)
                self._trace, self._due = None, now + min(_LONGEST_PAUSE_SECONDS, pause)
                self._pause *= 2

    def _advance(self, trace: Allocations, now: float, memory: int) -> bool:
        """Returns whether the trace is over."""
        is_last = trace.is_full or now - self._began >= _LONGEST_SECONDS
        if self._readings and not is_last:
            time, before, _ = self._readings[-1]
            if now - time < _STAGE_SECONDS or memory - before < _STAGE_BYTES:
                return False
        self._readings.append((now, memory, trace.alive()))
        if not is_last and len(self._readings) < 3:
            return False
        if len(self._readings) == 1:  # it was full at once, so it holds no mere batch
            self._readings.insert(0, (self._began, memory, collections.Counter()))
        lines = self._kept()
        if lines or not self.latest.lines:
            self.latest = AllocationTrace(trace.state, lines, now - self._readings[0][0])
        return True

    def _kept(self) -> tuple[KeptLine, ...]:
        (_, before, first), (_, after, last) = self._readings[0], self._readings[-1]
        kept = {
            line: amount - first[line]
            for line, amount in last.items()
            if all(first[line] < middle[line] < amount for *_, middle in self._readings[1:-1])
        }
        largest = max(kept.values(), default=0)
        # The total may have jumped for another reason, so the largest line has a lower bar.
        if largest < max(_STAGE_BYTES, after - before) * _MIN_SHARE / 2:
            return ()
        lines = [KeptLine(*each) for each in kept.items() if each[1] >= _MIN_SHARE * largest]
        return tuple(sorted(lines, key=lambda each: -each.bytes)[:_MAX_LINES])
