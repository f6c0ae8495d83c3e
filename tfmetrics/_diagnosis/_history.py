"""What the Monitor remembers of a run, in bounded space."""

import collections
from typing import NamedTuple

from tfmetrics._diagnosis._window import Window
from tfmetrics._types import _paths
from tfmetrics._types._observations import Observation
from tfmetrics._types._status import Point

WINDOW_SECONDS = 300
MOST_POINTS = 600

# With more of its cores idle than this, a job that waits does so for its own threads.
_SPARE_SHARE = 0.25


class History:
    """The samples of the last minutes, and points that are evenly spread over all before."""

    def __init__(self) -> None:
        self._recent: collections.deque[tuple[Observation, Point]] = collections.deque()
        self._older: list[Point] = []
        self._spacing = 0.0
        self._counters = {_paths.COMPILATIONS: 0.0, _paths.CHECKPOINT_WRITES: 0.0}

    @property
    def latest_time(self) -> float:
        return self._recent[-1][0].time if self._recent else 0.0

    @property
    def latest(self) -> Observation | None:
        return self._recent[-1][0] if self._recent else None

    def window(self, fresh: Observation) -> Window:
        """With a sample that is not kept."""
        recent = [*self._recent, (fresh, self._point(fresh))]
        points = self._older + [point for _, point in recent]
        return Window([sample for sample, _ in recent], points)

    def keep(self, sample: Observation) -> None:
        self._recent.append((sample, self._point(sample)))
        if sample.runtime:
            self._counters = {path: sample.runtime.counters.get(path, 0) for path in self._counters}
        while self._recent[0][0].time < sample.time - WINDOW_SECONDS:
            _, point = self._recent.popleft()
            if not self._older or point.time - self._older[-1].time >= self._spacing:
                self._older.append(point)
        if len(self._older) > MOST_POINTS:
            self._older = self._older[::2]
            self._spacing = (self._older[-1].time - self._older[0].time) / len(self._older)

    def _point(self, sample: Observation) -> Point:
        job = sample.job
        counters = sample.runtime.counters if sample.runtime else self._counters
        return Point(
            sample.time,
            job.time,
            job.steps.get("train", 0),
            job.last_step,
            job.loss,
            sum(function.traces for function in sample.functions),
            int(counters.get(_paths.COMPILATIONS, 0)),
            sample.usage.resident_bytes,
            sample.device_bytes,
            job.stage,
            job.epoch,
            job.saves + int(counters.get(_paths.CHECKPOINT_WRITES, 0)),
            job.input_overhead,
            sample.usage.neighbour_seconds,
            sample.usage.spare_seconds,
            sample.usage.cpu_seconds,
            *self._lost_until(sample),
            sample.gpus.seconds,
            sample.gpus.busy_seconds,
        )

    def _lost_until(self, sample: Observation) -> tuple[float, float]:
        """To a quota, and to the neighbours."""
        if not self._recent:
            return 0.0, 0.0
        before, point = self._recent[-1]
        wanted, seconds = demand(before, sample), sample.time - before.time
        return (
            point.lost_to_quota + wanted.lost(wanted.held_by_quota) * seconds,
            point.lost_to_neighbours + wanted.lost(wanted.held_by_neighbours) * seconds,
        )


class Demand(NamedTuple):
    """In cores, as the mean from one sample to a later one."""

    used: float = 0.0
    waiting: float = 0.0  # threads that were ready, for whatever reason
    held_by_quota: float = 0.0  # this and the next are parts of `waiting`
    held_by_neighbours: float = 0.0

    def lost(self, cores: float) -> float:
        """The share of the time that being denied these cores has cost. Work that would have run
        side by side loses less, and a job that mostly sleeps loses no more than it waited."""
        return cores / max(1.0, self.used + self.held_by_quota + self.held_by_neighbours)


def demand(first: Observation, last: Observation) -> Demand:
    """Threads also wait for each other. So no more of their wait is laid on a quota than it has
    held back, and no more on the neighbours than they have used."""
    before, after, seconds = first.usage, last.usage, last.time - first.time
    if before.wait_seconds is None or after.wait_seconds is None or seconds <= 0:
        return Demand()
    used, waiting, throttled, others, spare = (
        max(0.0, change) / seconds
        for change in (
            after.cpu_seconds - before.cpu_seconds,
            after.wait_seconds - before.wait_seconds,
            after.throttled_seconds - before.throttled_seconds,
            after.neighbour_seconds - before.neighbour_seconds,
            after.spare_seconds - before.spare_seconds,
        )
    )
    by_quota = min(waiting, throttled)
    is_full = spare < _SPARE_SHARE * (used + others + spare)
    return Demand(used, waiting, by_quota, min(waiting - by_quota, others) if is_full else 0.0)
