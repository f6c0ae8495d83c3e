"""Holds the accounts of this process, and brings them up to date for whoever looks."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator

from tfmetrics._host import _clock, _fork
from tfmetrics._host._event_queue import events, mark
from tfmetrics._host._faults import log_fault
from tfmetrics._model._events import Event
from tfmetrics._model._samples import Runtime, Training
from tfmetrics._model._snapshot import Metric
from tfmetrics._training import _figures
from tfmetrics._training._accounts import Accounts

# The budget's error falls as samples add up, so the start of a run is watched more closely.
_YOUNG_SECONDS = 60


class Recorder:
    """All its methods are thread-safe."""

    def __init__(self, birth: float, main_thread: int) -> None:
        """`birth` is the start of the process, by the monotonic clock."""
        events.clear()  # they are those of a parent process
        self.main_thread = main_thread
        self._lock = _fork.Lock()
        self._accounts = Accounts(birth, main_thread)
        self._is_feeding = False
        self._watched_since = -math.inf

    def age(self) -> float:
        return _clock.monotonic() - self._accounts.birth

    def is_young(self) -> bool:
        """In the first minute of the steps or calls, or of a stretch that is looked at closely."""
        since = max(self._accounts.steps.started or -math.inf, self._watched_since)
        return self.age() - since < _YOUNG_SECONDS

    def is_settled(self) -> bool:
        return self._accounts.steps.started is not None and not self.is_young()

    @contextlib.contextmanager
    def accounts(self) -> Iterator[Accounts]:
        """With all the events until now worked off, and no other thread at them."""
        with self._lock:
            now = _clock.monotonic()
            self._feed(len(events))
            if not events:
                self._accounts.advance(now)
            yield self._accounts

    @contextlib.contextmanager
    def accounts_so_far(self) -> Iterator[Accounts]:
        """Without the events that are still waiting."""
        with self._lock:
            yield self._accounts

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
                    self._accounts.feed(event)
                    events.popleft()
                except BaseException as error:
                    if events and events[0] is event:
                        events.popleft()
                        self._accounts.recover(event)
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
        with self.accounts():
            pass

    def count(self, runtime: Runtime) -> None:
        mark("counters", dataclasses.replace(runtime, profiles=()))

    def look_closely(self) -> None:
        """For a short stretch: it gets samples of its own, as often as the start of a run."""
        with self.accounts() as accounts:
            accounts.budget.begin_anew()
        self._watched_since = self.age()

    def metrics(self) -> list[Metric]:
        with self.accounts() as accounts:
            return _figures.metrics(accounts, _clock.wall_time() - self.age())

    def observe(self, since: float) -> Training:
        """With the sightings after `since`."""
        with self.accounts() as accounts:
            return _figures.training(accounts, since)

    def observer_from_now(self) -> Callable[[float], Training]:
        """Like `observe`, but a loss is bad if it has been at any time since this call."""
        with self.accounts() as accounts:
            train = accounts.steps.phases.get("train")
            before = train.bad_values if train else 0

        def observe(since: float) -> Training:
            with self.accounts() as accounts:
                train = accounts.steps.phases.get("train")
                bad_loss = train.latest_bad_loss if train and train.bad_values > before else None
                return dataclasses.replace(_figures.training(accounts, since), bad_loss=bad_loss)

        return observe
