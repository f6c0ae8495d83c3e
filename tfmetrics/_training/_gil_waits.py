"""Gives the training thread's wait for the GIL to the threads that hold it."""

from collections.abc import Iterable

from tfmetrics._model._events import GilSample, StackSample
from tfmetrics._model._samples import Activity, Sighting
from tfmetrics._training._budget import Bucket, Budget, Move
from tfmetrics._training._reading import read
from tfmetrics._training._sightings import Sightings

_STEP: tuple[Bucket, ...] = ("compute", "input", "python gap")
_MEMORY_SECONDS = 30
_RAISES_BLIND, _CLEARS_BLIND = 0.2, 0.1  # the share of the time in which the GIL was taken


class GilWaits:
    def __init__(self, budget: Budget, sightings: Sightings) -> None:
        self._budget, self._sightings = budget, sightings
        self._holders = {Sighting("python", "gil"): 1.0}  # each with its share; none is seen yet
        self._unknown_share = 0.0
        self._is_blind = False
        self._latest = 0.0

    def is_blind(self, now: float) -> bool:
        return self._is_blind and now - self._latest < _MEMORY_SECONDS

    def other_threads(self, samples: Iterable[StackSample]) -> None:
        """Nothing tells which of them held the GIL, so they share it as they shared the CPU."""
        used: dict[Sighting, float] = {}
        for sample in samples:
            reading = read(sample.stack)
            if sample.cpu_seconds > 0 and not reading.sighting.waits_on:
                activity: Activity = "input" if reading.loader else "python"
                holder = Sighting(activity, "gil", reading.sighting.frames)
                used[holder] = used.get(holder, 0.0) + sample.cpu_seconds
        if whole := sum(used.values()):
            self._holders = {holder: seconds / whole for holder, seconds in used.items()}

    def add(self, now: float, sample: GilSample, bucket: Bucket) -> bool:
        """Returns whether that has used the sample up."""
        is_unknown = sample.is_waiting is None and sample.is_taken and bucket == "compute"
        weight, self._latest = min(1.0, sample.seconds / _MEMORY_SECONDS), now
        self._unknown_share += weight * (is_unknown - self._unknown_share)
        self._is_blind = self._unknown_share > (_CLEARS_BLIND if self._is_blind else _RAISES_BLIND)
        if not (sample.is_waiting and bucket in _STEP):
            return False
        for holder, share in self._holders.items():
            activity: Activity = "input" if holder.activity == "input" else "python"
            seconds = share * sample.seconds
            self._sightings.add(now, holder, seconds)
            if bucket == "python gap":
                self._budget.add_sample(bucket, activity, seconds)
            else:
                source: Activity = "input" if bucket == "input" else "compute"
                self._budget.correct(Move(source, activity, seconds))
        return True
