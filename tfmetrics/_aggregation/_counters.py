"""What only TensorFlow's counters can tell from compute: compiling, and waits inside a graph."""

from collections.abc import Iterator
from typing import NamedTuple

from tfmetrics._aggregation._breakdown import Bucket, Move, TimeBreakdown
from tfmetrics._types import _paths
from tfmetrics._types._observations import Activity, RegistryReading

READS = (
    _paths.INPUT_BUSY,
    _paths.INPUT_WAITS,
    _paths.ELEMENTS,
    _paths.RUNS,
    _paths.XLA_TIME,
    *_paths.XLA_START_AND_END,
    _paths.OPTIMISING_TIME,
)

_RUNNING: tuple[Activity, ...] = ("compute", "evaluation")  # those in which graphs run
_LEAST_SECONDS = 0.2  # of steps, to take a share from
_SLIVER = 0.1  # a reading comes just after a change of phase, so it has a little of the next


class _CounterReading(NamedTuple):
    runtime: RegistryReading
    now: float
    timed: dict[Bucket, float]
    fetch_seconds: float
    call_seconds: float
    call_age: float  # how long the call had run that was under way

    def counter(self, path: str) -> float:
        return self.runtime.counters.get(path, 0)


class CounterCorrections:
    def __init__(self, breakdown: TimeBreakdown) -> None:
        self._breakdown = breakdown
        self.fetch_seconds = 0.0  # of the eager fetches of all threads, which doors have timed
        self.call_seconds = 0.0  # likewise, of the calls that have ended
        self.awaits_arrival = False  # of a fetch that no door has timed
        self._was_fetching = False  # a call that was under way at the latest reading
        self.fetches_in_graph = False  # as of the latest reading that had any call to go by
        self._latest: _CounterReading | None = None
        self._at_arrival: _CounterReading | None = None  # the latest at which elements had arrived
        self._input_share = 0.0
        self._input_due = 0.0  # what a loop that has ended probably waited since the latest reading
        self._compilation: tuple[float, float | None] = (0, None)  # its start, and its call's

    @property
    def may_hide_fetches(self) -> bool:
        return self.awaits_arrival or self._was_fetching

    def read(
        self, runtime: RegistryReading, now: float, call_began: float | None, fetches: bool
    ) -> None:
        """`call_began` is the start of the leading thread's call, if it is in one. `fetches` says
        whether any call that is under way runs a graph that fetches."""
        age = 0.0 if call_began is None else now - call_began
        timed = dict(self._breakdown.timed)
        reading = _CounterReading(
            runtime, now, timed, self.fetch_seconds, self.call_seconds + age, age
        )
        before, self._latest = self._latest, reading
        if before is None:
            self._at_arrival = reading
            return
        self._correct_compiling(before, reading)
        # A failed compilation sets no end. So one counts only within the call that it was seen in.
        begun, ended = map(reading.counter, _paths.XLA_START_AND_END)
        if begun <= ended or begun != self._compilation[0]:
            self._compilation = begun, call_began if begun > ended else None
        if self._at_arrival and _rise(self._at_arrival, reading, _paths.INPUT_WAITS):
            self._correct_input(self._at_arrival, reading)
            self._at_arrival, self.awaits_arrival = reading, False
        elif not self.may_hide_fetches:
            self._forget_fetches(reading)
        self._was_fetching, self._input_due = fetches, 0.0
        self.fetches_in_graph |= self.may_hide_fetches

    def loop_changes(self) -> None:
        """What the last loop waited is no guide to the next."""
        self._input_due = self._expected_input()
        self._forget_fetches()

    def _forget_fetches(self, reading: _CounterReading | None = None) -> None:
        self._input_share, self.fetches_in_graph = 0.0, False
        self._at_arrival = reading or self._at_arrival

    def is_compiling(self, call_began: float | None) -> bool:
        """Known only from TensorFlow 2.22 on."""
        return call_began is not None and call_began == self._compilation[1]

    def expected(self, now: float, bucket: Bucket, call_began: float | None) -> Iterator[Move]:
        """What the next reading will probably report."""
        if self.is_compiling(call_began) and bucket in _RUNNING:
            yield Move(bucket, "compiling", now - (call_began or now))
        elif seconds := self._expected_input():
            yield Move("compute", "input", seconds)

    def _expected_input(self) -> float:
        if not (self._at_arrival and self.may_hide_fetches):
            return 0.0
        computed = self._breakdown.timed["compute"] - self._at_arrival.timed["compute"]
        return self._input_due + self._input_share * computed

    def _correct_compiling(self, before: _CounterReading, now: _CounterReading) -> None:
        spent = {each: now.timed[each] - before.timed[each] for each in now.timed}
        # Each new iterator has its graph optimised too, and that part stays where it was spent:
        # in input, or in an evaluation between its calls.
        called = max(0.0, now.call_seconds - before.call_seconds)
        opening = spent["input"] + max(0.0, spent["evaluation"] - called)
        spent["evaluation"] = min(spent["evaluation"], called)
        if not (running := sum(spent[each] for each in _RUNNING)):
            return
        optimising = _rise(before, now, _paths.OPTIMISING_TIME) * running / (running + opening)
        seconds = (_rise(before, now, _paths.XLA_TIME) + optimising) / 1e6
        seconds = min(seconds, running + before.call_age)  # several threads may compile at once
        for source in _RUNNING:
            self._breakdown.correct(Move(source, "compiling", seconds * spent[source] / running))

    def _correct_input(self, before: _CounterReading, now: _CounterReading) -> None:
        computed, evaluated = (now.timed[each] - before.timed[each] for each in _RUNNING)
        if not self.may_hide_fetches:
            if computed > _LEAST_SECONDS:
                self._forget_fetches()
            return
        self.fetches_in_graph = True
        waited = max(0.0, _waited(before, now) - (now.fetch_seconds - before.fetch_seconds))
        if evaluated:  # the counter holds an evaluation's waits too, which can only be bounded
            waited = max(waited - evaluated, min(waited, self._input_share * computed))
        waited = min(waited, computed + before.call_age)
        if computed > max(_LEAST_SECONDS, evaluated / _SLIVER):
            self._input_share = min(1.0, waited / computed)
        self._breakdown.correct(Move("compute", "input", waited))


def _waited(before: _CounterReading, now: _CounterReading) -> float:
    """The seconds for which a step's own iterator waited.

    Where batches are copied to N devices, each has an iterator, and one more feeds them in the
    background. That one is in the counter of busy time once, and in the sum of waits N times.
    """
    busy, devices = _rise(before, now, _paths.INPUT_BUSY) / 1e6, now.runtime.copied_to
    if set(devices) != {"CPU"}:
        return busy  # an accelerator's iterator is not counted, so this is an upper bound
    if len(devices) > 1:
        background = (_rise(before, now, _paths.INPUT_WAITS_SUM) / 1e6 - busy) / (len(devices) - 1)
    else:
        background = now.now - before.now  # it never stops waiting while the steps are starved
    return (busy - background) / len(devices)


def _rise(before: _CounterReading, now: _CounterReading, path: str) -> float:
    return now.counter(path) - before.counter(path)
