"""The monitor's history of a run, in bounded memory."""

import collections
from typing import NamedTuple

from tfmetrics._diagnosis._window import Window
from tfmetrics._types import _paths
from tfmetrics._types._observations import Observation
from tfmetrics._types._status import Point

WINDOW_SECONDS = 300
MAX_POINTS = 600

# If more than this share of the cores is idle, other processes are not what the job waits for.
_SPARE_SHARE = 0.25


class History:
    """The observations of the last few minutes, and evenly spaced points for the time before."""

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
        """A window that ends with `fresh`, which is not added to the history."""
        recent = [*self._recent, (fresh, self._point(fresh))]
        points = self._older + [point for _, point in recent]
        return Window([observation for observation, _ in recent], points)

    def keep(self, observation: Observation) -> None:
        self._recent.append((observation, self._point(observation)))
        if observation.runtime:
            self._counters = {
                path: observation.runtime.counters.get(path, 0) for path in self._counters
            }
        while self._recent[0][0].time < observation.time - WINDOW_SECONDS:
            _, point = self._recent.popleft()
            if not self._older or point.time - self._older[-1].time >= self._spacing:
                self._older.append(point)
        if len(self._older) > MAX_POINTS:
            self._older = self._older[::2]
            self._spacing = (self._older[-1].time - self._older[0].time) / len(self._older)

    def _point(self, observation: Observation) -> Point:
        job = observation.job
        counters = observation.runtime.counters if observation.runtime else self._counters
        return Point(
            observation.time,
            {**job.time, "input setup": job.input_setup, "evaluation input": job.evaluation_input},
            job.steps.get("train", 0),
            job.last_step,
            job.loss,
            sum(function.traces for function in observation.functions),
            int(counters.get(_paths.COMPILATIONS, 0)),
            observation.usage.resident_bytes,
            observation.device_bytes,
            job.stage,
            job.epoch,
            job.saves + int(counters.get(_paths.CHECKPOINT_WRITES, 0)),
            job.input_overhead,
            observation.usage.neighbour_seconds,
            observation.usage.spare_seconds,
            observation.usage.cpu_seconds,
            *self._lost_until(observation),
            observation.gpus.seconds,
            observation.gpus.busy_seconds,
            sum(job.steps.values()),
            observation.memory,
        )

    def _lost_until(self, observation: Observation) -> tuple[float, float]:
        """The total seconds lost to a CPU quota, and to other processes."""
        if not self._recent:
            return 0.0, 0.0
        before, point = self._recent[-1]
        wanted, seconds = demand(before, observation), observation.time - before.time
        return (
            point.lost_to_quota + wanted.lost(wanted.held_by_quota) * seconds,
            point.lost_to_neighbours + wanted.lost(wanted.held_by_neighbours) * seconds,
        )


class Demand(NamedTuple):
    """The job's mean demand for CPU between two observations, in cores."""

    used: float = 0.0
    waiting: float = 0.0  # threads that were runnable but not running
    held_by_quota: float = 0.0  # the part of `waiting` that a CPU quota caused
    held_by_neighbours: float = 0.0  # the part that other processes caused

    def lost(self, cores: float) -> float:
        """The share of the time that the job lost by being denied these cores.

        Parallel work loses proportionally less, and a mostly idle job loses at most its wait.
        """
        return cores / max(1.0, self.used + self.held_by_quota + self.held_by_neighbours)


def demand(first: Observation, last: Observation) -> Demand:
    """Attribute the job's wait for cores to a quota and to other processes.

    Threads also wait for each other. The wait attributed to a quota is therefore capped at the
    throttled time, and the wait attributed to other processes at their CPU time.
    """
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
