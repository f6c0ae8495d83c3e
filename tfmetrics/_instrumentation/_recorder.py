"""Feeds the queued events to this process's aggregator, under a lock."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

from tfmetrics._aggregation import _figures
from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._aggregation._follower import Follower
from tfmetrics._instrumentation._event_queue import emit, events
from tfmetrics._instrumentation.requests import _request
from tfmetrics._runtime import _clock, _fork
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types._events import Event, RegistryRead
from tfmetrics._types._observations import JobSnapshot, RegistryReading
from tfmetrics._types._snapshot import Metric

# The error of the time breakdown falls as samples add up, so the start of a run gets more of them.
_YOUNG_SECONDS = 60


class Recorder:
    """Gives any thread access to the aggregator, with the events so far applied."""

    def __init__(self, birth: float, main_thread: int) -> None:
        """`birth` is the start of the process, by the monotonic clock."""
        events.clear()  # any that are there belong to a parent process
        _request.in_progress.clear()
        self.main_thread = main_thread
        self._lock = _fork.Lock()
        self._aggregator = Aggregator(birth, main_thread)
        self.followers: tuple[Follower, ...] = ()
        self.events_fed = 0
        self._is_feeding = False
        self._sampling_restarted_at = -math.inf

    def age(self) -> float:
        return _clock.monotonic() - self._aggregator.birth

    def is_young(self) -> bool:
        """True in the first minute of steps or calls, and for a minute after `restart_sampling`."""
        since = max(self._aggregator.loops.started or -math.inf, self._sampling_restarted_at)
        return self.age() - since < _YOUNG_SECONDS

    def is_settled(self) -> bool:
        return self._aggregator.loops.started is not None and not self.is_young()

    @contextlib.contextmanager
    def aggregator(self) -> Iterator[Aggregator]:
        """Locks it, and first feeds it all queued events."""
        with self._lock:
            now = _clock.monotonic()
            self._feed(len(events))
            if not events:
                self._aggregator.advance(now)
            yield self._aggregator

    @contextlib.contextmanager
    def aggregator_so_far(self) -> Iterator[Aggregator]:
        """Locks it, and leaves the queued events where they are."""
        with self._lock:
            yield self._aggregator

    def feed_some(self, most: int) -> None:
        with self._lock:
            self._feed(min(most, len(events)))

    def catch_up(self) -> None:
        with self.aggregator():
            pass

    def insert(self, event: Event[Any]) -> None:
        """Queues an event from a moment ago, before those that have come since."""
        with self._lock:  # so that no position changes
            position = len(events)
            while position and events[position - 1].moment > event.start:
                position -= 1
            events.insert(position, event)

    def add_registry_reading(self, reading: RegistryReading) -> None:
        emit(RegistryRead, dataclasses.replace(reading, profiles=(), iterators=()))

    def restart_sampling(self) -> None:
        """For a short stretch, such as a test. It is sampled as often as the start of a run, and
        earlier samples do not divide its time."""
        with self.aggregator() as aggregator:
            aggregator.breakdown.restart_sampling()
        self._sampling_restarted_at = self.age()

    def add_follower(self) -> Follower:
        """It gets every later event. Use it only inside `with self.aggregator()`."""
        with self.aggregator() as aggregator:
            self.followers += (follower := Follower(aggregator, self.main_thread),)
        return follower

    def remove_follower(self, follower: Follower) -> None:
        with self._lock:
            self.followers = tuple(each for each in self.followers if each is not follower)

    def metrics(self) -> list[Metric]:
        with self.aggregator() as aggregator:
            return _figures.metrics(aggregator, _clock.wall_time() - self.age())

    def observe(self, since: float) -> JobSnapshot:
        """It includes the stack samples that were taken after `since`."""
        with self.aggregator() as aggregator:
            return _figures.job_snapshot(aggregator, since)

    def observer_from_now(self) -> Callable[[float], JobSnapshot]:
        """Like `observe`, but it reports a loss that was not finite at any time since this call."""
        with self.aggregator() as aggregator:
            train = aggregator.loops.phases.get("train")
            before = train.bad_values if train else 0

        def observe(since: float) -> JobSnapshot:
            with self.aggregator() as aggregator:
                train = aggregator.loops.phases.get("train")
                bad_loss = train.last_bad_loss if train and train.bad_values > before else None
                snapshot = _figures.job_snapshot(aggregator, since)
                return dataclasses.replace(snapshot, bad_loss=bad_loss)

        return observe

    def _feed(self, count: int) -> None:
        """Call it with the lock held. If an event cannot be handled, only that event is lost."""
        if self._is_feeding:  # a signal handler has interrupted us, and is recording a step
            return
        try:
            self._is_feeding = True
            self.events_fed += count
            for _ in range(count):
                # It stays in the queue meanwhile, since a signal handler may raise at any point.
                event = events[0]
                try:
                    for follower in self.followers:
                        follower.feed(event)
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
