"""Decides whether a job's memory keeps growing, steadily or in steps."""

import bisect
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

from tfmetrics._diagnosis._recurrence import is_ongoing, split
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._memory import MemoryUse
from tfmetrics._types._status import Point

SPANS = (24 * 3600, 4 * 3600, 3600, 1800, 900, 450, 300, 200, 120, 90, 60, 40, 24)
MIN_BYTES = 32 * 2**20
_MIN_BYTES_IN_STEPS = 64 * 2**20
_LEVELLING_OFF = 0.85  # the most that a quarter then grows, compared with the one before
_IRREGULAR_SECONDS = 300
_MIN_GROWTH_PER_QUARTER = 0.1  # as a share of the growth in the whole span

Shape: TypeAlias = Literal["steady", "steps", "irregular"]


class Trend(NamedTuple):
    """The growth of memory over the `points`, which end now."""

    shape: Shape
    points: Sequence[Point]
    grown: float
    rate: float  # bytes/s
    is_levelling_off: bool = False

    @property
    def seconds(self) -> float:
        return self.points[-1].time - self.points[0].time


def held(point: Point) -> int:
    """The memory that counts toward a limit: with the children's, and without mapped files."""
    reading = point.memory_reading
    return point.memory - reading.mapped_files + (reading.children or 0)


def find(window: Window, since: float | None) -> Trend | None:
    """The growth over the longest span that shows any. By default `since` is the first step."""
    spans, job = window.elapsed_spans(SPANS, since), window.now.job
    splits = [bounds for span in spans if (bounds := split(window.points, span, parts=4))]
    if not splits:
        return None
    if since is None:
        since = sum(job.warm_up.time.values()) if job.warm_up else job.started or 0
    shapes = _Shapes(window, since)
    for bounds in splits:
        if trend := shapes.steady(bounds) or shapes.in_steps(bounds):
            return trend
    return shapes.left_behind(max(since, window.now.time - _IRREGULAR_SECONDS))


def _keep_falling(rates: Sequence[float]) -> bool:
    return all(later < _LEVELLING_OFF * earlier for earlier, later in pairwise(rates))


class _Shapes:
    """Tests a span for each shape of growth. `bounds` are the five points around its quarters."""

    def __init__(self, window: Window, began: float) -> None:
        self._window, self._points = window, window.points
        self._held = [held(each) for each in window.points]
        self._first = self._index_from(began)

    def steady(self, bounds: list[Point]) -> Trend | None:
        levels, start = [held(each) for each in bounds], self._index(bounds[0])
        grown = levels[-1] - levels[0]
        if not self._rises(levels, MIN_BYTES) or not self._still_rises(start, grown):
            return None
        floors, peaks = self._extremes(bounds)
        if floors[-1] <= peaks[0] or self._has_happened_before(start):
            return None
        rates = [(held(b) - held(a)) / (b.time - a.time) for a, b in pairwise(bounds)]
        # The first half may still include start-up.
        rate = min(sum(rates) / 4, sum(rates[2:]) / 2)
        has_drops = any(b < a - MIN_BYTES for a, b in pairwise(self._held[start:]))
        shape: Shape = "steps" if has_drops else "steady"
        return Trend(shape, self._points[start:], grown, rate, _keep_falling(rates))

    def in_steps(self, bounds: list[Point]) -> Trend | None:
        """Both the peaks and the drops between them have risen in every quarter."""
        (floors, peaks), start = self._extremes(bounds), self._index(bounds[0])
        if not self._rises(floors, MIN_BYTES) or not self._rises(peaks, _MIN_BYTES_IN_STEPS):
            return None
        # In a long run, noise alone lines up like this now and then, but it sets no record.
        is_clear = floors[-1] > peaks[0] or peaks[-1] >= max(self._held[self._first :])
        grown = min(floors[-1] - floors[0], peaks[-1] - peaks[0])
        if not is_clear or not self._still_rises(start, grown) or self._has_happened_before(start):
            return None
        rate = grown / (bounds[-2].time - bounds[0].time)
        rises = [later - earlier for earlier, later in pairwise(floors)]
        return Trend("steps", self._points[start:], grown, rate, _keep_falling(rises))

    def left_behind(self, since: float) -> Trend | None:
        """Memory has set a record, and much of it has stayed behind as free heap.

        glibc's heap grows in too irregular steps for the other shapes.
        """
        start = self._index_from(since)
        points = self._points[start:]
        grown = max(self._held[start:]) - max(self._held[self._first : start + 1])
        if not self._window.exceeds(grown, _MIN_BYTES_IN_STEPS):
            return None
        uses = [MemoryUse.of(each.memory, each.memory_reading) for each in points]
        free = [each.heap_free for each in uses if each.heap_free is not None]
        if len(free) < 3:
            return None
        gained = statistics.median_low(free[-len(free) // 3 :]) - free[0]
        if not self._window.exceeds(gained, max(_MIN_BYTES_IN_STEPS, self._held[-1] / 6)):
            return None
        # A job that trims its heap keeps returning to what it needs.
        contents = [found for each in points if (found := each.memory_reading.contents)]
        needed = min(each.own - (each.heap_free or 0) for each in contents)
        recent = points[len(points) // 2 :]
        lowest = min(each.memory - each.memory_reading.mapped_files for each in recent)
        if not self._window.exceeds(lowest - needed, _MIN_BYTES_IN_STEPS):
            return None
        return Trend("irregular", points, grown, grown / (points[-1].time - points[0].time))

    def _index_from(self, moment: float) -> int:
        return bisect.bisect_left(self._points, moment, key=lambda each: each.time)

    def _index(self, point: Point) -> int:
        return self._index_from(point.time)

    def _extremes(self, bounds: list[Point]) -> tuple[list[int], list[int]]:
        edges = pairwise(map(self._index, bounds))
        quarters = [self._held[start + 1 : end + 1] for start, end in edges]
        return [min(each) for each in quarters], [max(each) for each in quarters]

    def _rises(self, levels: list[int], least: float) -> bool:
        grown, slowest = levels[-1] - levels[0], min(b - a for a, b in pairwise(levels))
        exceeds = self._window.exceeds
        return exceeds(grown, least) and exceeds(slowest, grown * _MIN_GROWTH_PER_QUARTER)

    def _still_rises(self, start: int, grown: float) -> bool:
        """False soon after a buffer has filled, although the span still shows its growth."""
        highest, records = self._held[start], set()
        for point, amount in zip(self._points[start:], self._held[start:], strict=True):
            if amount > highest + grown / 20:
                highest = amount
                records.add(point.time)
        return is_ongoing(self._points[start:], lambda _, point: point.time in records)

    def _has_happened_before(self, start: int) -> bool:
        """Whether memory has been about this high before, as it may be in each epoch."""
        points, level = self._points, self._held[start]
        if max(self._held[self._first : start], default=0) < (level + self._held[-1]) / 2:
            return False
        earlier = (n for n in range(self._first, start) if self._held[n] > level)
        above = sum(points[n + 1].time - points[n].time for n in earlier)
        return above > (points[-1].time - points[start].time) / 2  # more than a brief peak
