"""Decides whether something keeps recurring, so that no one-off event becomes a finding."""

import bisect
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Protocol, TypeVar

from tfmetrics._types._status import Point


class _Timed(Protocol):
    @property
    def time(self) -> float: ...


_Reading = TypeVar("_Reading", bound=_Timed)


def recurs(
    series: Sequence[_Reading],
    seconds: float,
    happened: Callable[[_Reading, _Reading], bool],
    *,
    parts: int,
) -> bool:
    """Whether `happened(start, end)` is true for every equal part of the last `seconds`."""
    bounds = split(series, seconds, parts)
    return bool(bounds) and all(happened(start, end) for start, end in pairwise(bounds))


def split(series: Sequence[_Reading], seconds: float, parts: int) -> list[_Reading]:
    """The readings that bound equal parts of the last `seconds`, or of a shorter series.

    The list is empty if there are too few readings.
    """
    now = series[-1].time
    seconds = min(seconds, now - series[0].time)
    bounds = [series[nearest(series, now - seconds * (1 - i / parts))] for i in range(parts + 1)]
    return bounds if all(start.time < end.time for start, end in pairwise(bounds)) else []


def is_ongoing(points: Sequence[Point], happened: Callable[[Point, Point], bool]) -> bool:
    """Whether the time since it last happened is not much longer than any earlier gap."""
    times = [end.time for start, end in pairwise(points) if happened(start, end)]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    return bool(gaps) and points[-1].time - times[-1] <= 1.5 * max(gaps) + 1


def nearest(series: Sequence[_Reading], moment: float) -> int:
    """The index of the reading that is closest to `moment`."""
    index = min(bisect.bisect_left(series, moment, key=lambda each: each.time), len(series) - 1)
    is_past = index and moment - series[index - 1].time < series[index].time - moment
    return index - 1 if is_past else index
