"""Decides whether a job's memory keeps growing, steadily or in steps."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from tfmetrics._diagnosis._recurrence import is_ongoing, nearest, split
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._status import Point

SPANS = (24 * 3600, 4 * 3600, 3600, 1800, 900, 450, 300, 200, 120, 90, 60, 40, 24)
MIN_BYTES = 32 * 2**20
_MIN_BYTES_IN_STEPS = 64 * 2**20
_MIN_GROWTH_PER_QUARTER = 0.1  # as a share of the growth in the whole span


class Trend(NamedTuple):
    """The growth of memory over the `points`, which end now."""

    shape: Literal["steady", "steps", "irregular"]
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
    """The clearest growth, over the longest span. By default `since` is the first step."""
    spans = window.elapsed_spans(SPANS, since)
    splits = [bounds for span in spans if (bounds := split(window.points, span, parts=4))]
    if not splits:
        return None
    history = _Quarters(window, began=splits[0][0].time if since is None else since)
    for shape in (history.steady, history.in_steps, history.irregular):
        for bounds in splits:
            if trend := shape(bounds):
                return trend
    return None


class _Quarters:
    """Tests a span for each shape of growth. `bounds` are the five points around its quarters."""

    def __init__(self, window: Window, began: float) -> None:
        self._window, self._points = window, window.points
        self._held = [held(each) for each in window.points]
        self._first = nearest(window.points, min(began, window.now.job.started or began))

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
        is_slowing = all(later < 0.85 * earlier for earlier, later in pairwise(rates))
        return Trend("steady", self._points[start:], grown, rate, is_slowing)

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
        return Trend("steps", self._points[start:], grown, rate)

    def irregular(self, bounds: list[Point]) -> Trend | None:
        """Memory has set a record more than once. A warm-up can do that too."""
        start = self._index(bounds[0])
        before = highest = max(self._held[min(self._first, start) : start + 1])
        records = 0
        for amount in self._held[start:]:
            if amount > highest + MIN_BYTES:
                highest, records = amount, records + 1
        if records < 2 or bounds[-1].time - bounds[0].time > 8 * SPANS[-1] * records:
            return None
        grown = highest - before
        return Trend(
            "irregular", self._points[start:], grown, grown / (bounds[-1].time - bounds[0].time)
        )

    def _index(self, point: Point) -> int:
        return nearest(self._points, point.time)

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
        """Whether memory has been this high before and has fallen, as it may in each epoch."""
        if max(self._held[self._first : start], default=0) < self._held[-1] - MIN_BYTES / 2:
            return False
        points, level = self._points, self._held[start]
        earlier = (n for n in range(self._first, start) if self._held[n] > level)
        above = sum(points[n + 1].time - points[n].time for n in earlier)
        return above > (points[-1].time - points[start].time) / 2  # more than a brief peak
