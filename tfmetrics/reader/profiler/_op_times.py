"""Adds up the time of each op in one or more traces."""

import collections
import heapq
import math
from collections.abc import Iterable, Iterator

from tfmetrics._runtime._threads import with_breaks
from tfmetrics.reader.profiler._trace import Interval, Level, Op, Trace

# When the kernel pauses a thread, the op that it was running appears to take that long. In a step
# of tiny ops, one such pause can outweigh all of them. A CPU quota pauses for up to 0.1 s.
_LONGEST_PAUSE_SECONDS = 0.15
_PAUSED_RATIO = 3  # of an op's longest run to its second longest
_TRIVIAL = 0.2  # the time in complete calls, relative to that in partial calls


class OpTimes:
    """The runs of each op. Those in complete calls are kept apart from those in partial calls."""

    def __init__(self) -> None:
        self._whole: dict[Op, list[float]] = collections.defaultdict(list)
        self._partial: dict[Op, list[float]] = collections.defaultdict(list)

    def add(self, trace: Trace) -> None:
        first, last = trace.whole_calls() or (math.inf, math.inf)
        inside = [each for each in trace.spans if first <= each.start <= last]
        outside = [each for each in trace.spans if not first <= each.start <= last]
        for spans, runs in (inside, self._whole), (outside, self._partial):
            for op, seconds in _divide(spans):
                runs[op].append(seconds)

    @property
    def busy_seconds(self) -> float:
        return _total(self._whole) + _total(self._partial)

    @property
    def is_partial(self) -> bool:
        """Whether the complete calls are trivial next to a long, partial call."""
        return _total(self._whole) <= _TRIVIAL * _total(self._partial)

    def seconds(self) -> dict[Op, float]:
        """The time of each op. A run that was paused counts as the op's next longest."""
        seconds = {}
        for op, runs in with_breaks((self._partial if self.is_partial else self._whole).items()):
            longest, *others = heapq.nlargest(2, self._runs(op))
            # Ops without a name are summed by type, so their runs are not comparable.
            is_outlier = op.name and others and longest > _PAUSED_RATIO * others[0]
            if is_outlier and longest < _LONGEST_PAUSE_SECONDS:
                seconds[op] = sum(min(each, others[0]) for each in runs)
            else:
                seconds[op] = sum(runs)
        return seconds

    def mean_seconds(self, op: Op) -> float:
        runs = self._runs(op)
        return sum(runs) / len(runs)

    def may_be_pause(self, op: Op) -> bool:
        """Whether the op ran only once, and briefly, so that its time cannot be checked."""
        runs = self._runs(op)
        return len(runs) == 1 and runs[0] < _LONGEST_PAUSE_SECONDS

    def _runs(self, op: Op) -> list[float]:
        return [*self._whole.get(op, ()), *self._partial.get(op, ())]


def _total(runs: dict[Op, list[float]]) -> float:
    return sum(map(sum, runs.values()))


def _divide(spans: Iterable[Interval]) -> Iterator[tuple[Op, float]]:
    """The time of each run of an op. Concurrent ops share it, so the sum is wall time."""
    lasting = [each for each in spans if each.end > each.start]
    edges = [(each.start, number) for number, each in enumerate(lasting)]
    edges += [(each.end, number) for number, each in enumerate(lasting)]
    running = [0] * len(Level)
    credit = [0.0] * len(Level)  # the time due to an op of each level that ran throughout
    credit_at_start: dict[int, float] = {}
    before = 0.0
    for moment, number in with_breaks(sorted(edges)):
        if highest := [level for level, count in enumerate(running) if count][-1:]:
            credit[highest[0]] += (moment - before) / running[highest[0]]
        before, op = moment, lasting[number].op
        if number in credit_at_start:
            running[op.level] -= 1
            yield op, credit[op.level] - credit_at_start.pop(number)
        else:
            running[op.level] += 1
            credit_at_start[number] = credit[op.level]
