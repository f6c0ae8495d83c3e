"""What the Monitor remembers of a run, in bounded space."""

import collections

from tfmetrics._diagnosis._starving import demand
from tfmetrics._diagnosis._window import Window
from tfmetrics._model import _paths
from tfmetrics._model._samples import Sample
from tfmetrics._model._status import Point

WINDOW_SECONDS = 300
MOST_POINTS = 600


class Memory:
    """The samples of the last minutes, and points that are evenly spread over all before."""

    def __init__(self) -> None:
        self._recent: collections.deque[tuple[Sample, Point]] = collections.deque()
        self._older: list[Point] = []
        self._spacing = 0.0
        self._counters = {_paths.COMPILATIONS: 0.0, _paths.CHECKPOINT_WRITES: 0.0}

    @property
    def latest_time(self) -> float:
        return self._recent[-1][0].time if self._recent else 0.0

    @property
    def latest(self) -> Sample | None:
        return self._recent[-1][0] if self._recent else None

    def window(self, fresh: Sample) -> Window:
        """With a sample that is not kept."""
        recent = [*self._recent, (fresh, self._point(fresh))]
        points = self._older + [point for _, point in recent]
        return Window([sample for sample, _ in recent], points)

    def keep(self, sample: Sample) -> None:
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

    def _point(self, sample: Sample) -> Point:
        training = sample.training
        counters = sample.runtime.counters if sample.runtime else self._counters
        return Point(
            sample.time,
            training.time,
            training.steps.get("train", 0),
            training.last_step,
            training.loss,
            sum(function.traces for function in sample.functions),
            int(counters.get(_paths.COMPILATIONS, 0)),
            sample.usage.resident_bytes,
            sample.device_bytes,
            training.stage,
            training.epoch,
            training.saves + int(counters.get(_paths.CHECKPOINT_WRITES, 0)),
            training.input_overhead,
            sample.usage.neighbour_seconds,
            sample.usage.spare_seconds,
            sample.usage.cpu_seconds,
            *self._lost_until(sample),
            sample.gpus.seconds,
            sample.gpus.busy_seconds,
        )

    def _lost_until(self, sample: Sample) -> tuple[float, float]:
        """To a quota, and to the neighbours."""
        if not self._recent:
            return 0.0, 0.0
        before, point = self._recent[-1]
        wanted, seconds = demand(before, sample), sample.time - before.time
        return (
            point.lost_to_quota + wanted.lost(wanted.held_by_quota) * seconds,
            point.lost_to_neighbours + wanted.lost(wanted.held_by_neighbours) * seconds,
        )
