"""How much of a job's time is lost because it had to wait for cores that it was denied."""

from typing import NamedTuple

from tfmetrics._model._samples import Sample

# With more of its cores idle than this, a job that waits does so for its own threads.
_SPARE_SHARE = 0.25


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


def demand(first: Sample, last: Sample) -> Demand:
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
