"""Holds the accounts of this process, and brings them up to date for whoever looks."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator

from tfmetrics._aggregation import _figures
from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._instrumentation._event_queue import events, mark
from tfmetrics._runtime import _clock, _fork
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types._events import Event
from tfmetrics._types._observations import JobSnapshot, RegistryReading
from tfmetrics._types._snapshot import Metric

# The budget's error falls as samples add up, so the start of a run is watched more closely.
_YOUNG_SECONDS = 60


class Recorder:
    """All its methods are thread-safe."""

    def __init__(self, birth: float, main_thread: int) -> None:
        """`birth` is the start of the process, by the monotonic clock."""
        events.clear()  # they are those of a parent process
        self.main_thread = main_thread
        self._lock = _fork.Lock()
        self._aggregator = Aggregator(birth, main_thread)
        self._is_feeding = False
        self._watched_since = -math.inf

    def age(self) -> float:
        return _clock.monotonic() - self._aggregator.birth

    def is_young(self) -> bool:
        """In the first minute of the steps or calls, or of a stretch that is looked at closely."""
        since = max(self._aggregator.steps.started or -math.inf, self._watched_since)
        return self.age() - since < _YOUNG_SECONDS

    def is_settled(self) -> bool:
        return self._aggregator.steps.started is not None and not self.is_young()

    @contextlib.contextmanager
    def aggregator(self) -> Iterator[Aggregator]:
        """With all the events until now worked off, and no other thread at them."""
        with self._lock:
            now = _clock.monotonic()
            self._feed(len(events))
            if not events:
                self._aggregator.advance(now)
            yield self._aggregator

    @contextlib.contextmanager
    def aggregator_so_far(self) -> Iterator[Aggregator]:
        """Without the events that are still waiting."""
        with self._lock:
            yield self._aggregator

    def _feed(self, count: int) -> None:
        """Only with the lock held. An event that fails is lost, and no more than that."""
        if self._is_feeding:  # a signal handler has interrupted us, and records a step
            return
        try:
            self._is_feeding = True
            for _ in range(count):
                # It stays in the queue meanwhile, since a signal handler may raise at any point.
                event = events[0]
                try:
                    self._aggregator.feed(event)
                    events.popleft()
                except BaseException as error:
                    if events and events[0] is event:
                        events.popleft()
                        self._aggregator.recover(event)
                    if not isinstance(error, Exception):
                        raise
                    log_fault("events", "cannot handle an event", error)
        finally:
            self._is_feeding = False

    def work_off(self, most: int) -> None:
        with self._lock:
            self._feed(min(most, len(events)))

    def insert(self, event: Event) -> None:
        """One from a moment ago, before those that have come since."""
        with self._lock:  # so that no position changes
            position = len(events)
            while position and events[position - 1].moment > event.start:
                position -= 1
            events.insert(position, event)

    def catch_up(self) -> None:
        with self.aggregator():
            pass

    def count(self, runtime: RegistryReading) -> None:
        mark("counters", dataclasses.replace(runtime, profiles=()))

    def look_closely(self) -> None:
        """For a short stretch: it gets samples of its own, as often as the start of a run."""
        with self.aggregator() as aggregator:
            aggregator.breakdown.begin_anew()
        self._watched_since = self.age()

    def metrics(self) -> list[Metric]:
        with self.aggregator() as aggregator:
            return _figures.metrics(aggregator, _clock.wall_time() - self.age())

    def observe(self, since: float) -> JobSnapshot:
        """With the sightings after `since`."""
        with self.aggregator() as aggregator:
            return _figures.job_snapshot(aggregator, since)

    def observer_from_now(self) -> Callable[[float], JobSnapshot]:
        """Like `observe`, but a loss is bad if it has been at any time since this call."""
        with self.aggregator() as aggregator:
            train = aggregator.steps.phases.get("train")
            before = train.bad_values if train else 0

        def observe(since: float) -> JobSnapshot:
            with self.aggregator() as aggregator:
                train = aggregator.steps.phases.get("train")
                bad_loss = train.latest_bad_loss if train and train.bad_values > before else None
                return dataclasses.replace(
                    _figures.job_snapshot(aggregator, since), bad_loss=bad_loss
                )

        return observe
