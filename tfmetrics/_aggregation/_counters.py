"""Corrects the time breakdown with TensorFlow's own counters.

Only they show the time that a call spends compiling, or waiting for input inside its graph.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tfmetrics._aggregation._breakdown import Bucket, Correction, TimeBreakdown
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

_RUNS_GRAPHS: tuple[Activity, ...] = ("compute", "evaluation")
_LEAST_SECONDS = 0.2  # of steps, from which to take a share
# The counters are read just after a change of phase, so a reading has a little of the next phase.
_MOST_OF_NEXT_PHASE = 0.1


class _CounterTotals(NamedTuple):
    """TensorFlow's counters and our own totals at the same moment."""

    registry: RegistryReading
    now: float
    timed: dict[Bucket, float]
    fetch_seconds: float
    call_seconds: float
    call_age: float  # how long the tracked thread's current call had run
    input_setup: float

    def counter(self, path: str) -> float:
        return self.registry.counters.get(path, 0)


class CounterCorrections:
    """Compares each reading of the counters with an earlier one.

    A hidden fetch is one that no span has timed: inside a graph, or on an asynchronous device.
    """

    def __init__(self, breakdown: TimeBreakdown) -> None:
        self._breakdown = breakdown
        self.fetches_in_graph = False  # as of the latest reading that covered a call
        self.evaluation_input = 0.0  # the hidden waits of evaluations
        self._fetch_seconds = self._call_seconds = 0.0  # of the ended spans of all threads
        self._expects_element = False  # from a hidden fetch
        self._was_fetching = False  # a graph that fetches was running at the latest reading
        self._latest: _CounterTotals | None = None
        self._at_last_element: _CounterTotals | None = None  # the latest with new elements
        self._input_share = 0.0  # of `compute`, as last measured
        self._input_of_ended_loop = 0.0  # its estimated wait since the latest reading
        self._compilation_start = 0.0  # by TensorFlow's clock
        self._compiling_call_start: float | None = None

    @property
    def may_hide_fetches(self) -> bool:
        return self._expects_element or self._was_fetching

    def add_fetch_time(self, seconds: float) -> None:
        self._fetch_seconds += seconds

    def add_call_time(self, seconds: float) -> None:
        self._call_seconds += seconds

    def expect_hidden_fetch(self) -> None:
        self._expects_element = True

    def read(
        self, registry: RegistryReading, now: float, call_start: float | None, is_fetching: bool
    ) -> None:
        """`call_start` is that of the tracked thread's call, if it is in one. `is_fetching` says
        whether any call in progress runs a graph that fetches."""
        age = 0.0 if call_start is None else now - call_start
        timed = dict(self._breakdown.timed)
        in_calls, setup = self._call_seconds + age, self._breakdown.input_setup()
        totals = _CounterTotals(registry, now, timed, self._fetch_seconds, in_calls, age, setup)
        previous, self._latest = self._latest, totals
        if previous is None:
            self._at_last_element = totals
            return
        self._correct_compiling(previous, totals)
        # A failed compilation sets no end, so one counts only within the call that it was seen in.
        started, ended = map(totals.counter, _paths.XLA_START_AND_END)
        if started <= ended or started != self._compilation_start:
            self._compilation_start = started
            self._compiling_call_start = call_start if started > ended else None
        if self._at_last_element and _increase(self._at_last_element, totals, _paths.INPUT_WAITS):
            self._correct_input(self._at_last_element, totals)
            self._at_last_element, self._expects_element = totals, False
        elif not self.may_hide_fetches:
            self._forget_fetches()
            self._at_last_element = totals
        self._was_fetching, self._input_of_ended_loop = is_fetching, 0.0
        if self.may_hide_fetches:
            self.fetches_in_graph = True

    def loop_changed(self) -> None:
        """One loop's wait for input says nothing about the next loop's."""
        self._input_of_ended_loop = self._expected_input()
        self._forget_fetches()

    def is_compiling(self, call_start: float | None) -> bool:
        """TensorFlow shows a compilation in progress only from version 2.22 on."""
        return call_start is not None and call_start == self._compiling_call_start

    def expected(
        self, now: float, bucket: Bucket, call_start: float | None
    ) -> Iterator[Correction]:
        """The corrections that the next reading will probably bring."""
        if self.is_compiling(call_start) and bucket in _RUNS_GRAPHS:
            yield Correction(bucket, "compiling", now - (call_start or now))
        elif seconds := self._expected_input():
            yield Correction("compute", "input", seconds)

    def _forget_fetches(self) -> None:
        self._input_share, self.fetches_in_graph = 0.0, False

    def _expected_input(self) -> float:
        if not (self._at_last_element and self.may_hide_fetches):
            return 0.0
        computed = self._breakdown.timed["compute"] - self._at_last_element.timed["compute"]
        return self._input_of_ended_loop + self._input_share * computed

    def _correct_compiling(self, before: _CounterTotals, after: _CounterTotals) -> None:
        spent = {each: after.timed[each] - before.timed[each] for each in after.timed}
        # TensorFlow also optimizes the graph of each new iterator. That part stays where it was
        # spent: in `input`, or in an evaluation between its calls.
        in_calls = max(0.0, after.call_seconds - before.call_seconds)
        in_fetches = spent["input"] + spent["evaluation input"]
        in_iterators = in_fetches + max(0.0, spent["evaluation"] - in_calls)
        spent["evaluation"] = min(spent["evaluation"], in_calls)
        if not (in_graphs := sum(spent[each] for each in _RUNS_GRAPHS)):
            return
        in_setup = max(0.0, after.input_setup - before.input_setup) * 1e6
        optimizing = max(0.0, _increase(before, after, _paths.OPTIMISING_TIME) - in_setup)
        optimizing = optimizing * in_graphs / (in_graphs + in_iterators)
        seconds = (_increase(before, after, _paths.XLA_TIME) + optimizing) / 1e6
        seconds = min(seconds, in_graphs + before.call_age)  # several threads may compile at once
        for source in _RUNS_GRAPHS:
            part = seconds * spent[source] / in_graphs
            self._breakdown.correct(Correction(source, "compiling", part))

    def _correct_input(self, before: _CounterTotals, after: _CounterTotals) -> None:
        computed, evaluated = (after.timed[each] - before.timed[each] for each in _RUNS_GRAPHS)
        if not self.may_hide_fetches:
            if computed > _LEAST_SECONDS:
                self._forget_fetches()
            return
        self.fetches_in_graph = True
        already_timed = after.fetch_seconds - before.fetch_seconds
        waited = in_all = max(0.0, _iterator_wait(before, after) - already_timed)
        if evaluated:  # one counter has the waits of both, so training's can only be bounded
            waited = max(waited - evaluated, min(waited, self._input_share * computed))
        waited = min(waited, computed + before.call_age)
        if computed > max(_LEAST_SECONDS, evaluated / _MOST_OF_NEXT_PHASE):
            self._input_share = min(1.0, waited / computed)
        self._breakdown.correct(Correction("compute", "input", waited))
        in_evaluation = min(evaluated, in_all - waited)
        self._breakdown.correct(Correction("evaluation", "input", in_evaluation))
        self.evaluation_input += in_evaluation


def _iterator_wait(before: _CounterTotals, after: _CounterTotals) -> float:
    """The seconds for which a step's own iterator waited.

    If batches are copied to N devices, each device has an iterator, and one more feeds them in the
    background. The counter of busy time includes that one once, and the sum of waits N times.
    """
    busy, devices = _increase(before, after, _paths.INPUT_BUSY) / 1e6, after.registry.copied_to
    if set(devices) != {"CPU"}:
        return busy  # an accelerator's iterator is not counted, so this is an upper bound
    if len(devices) > 1:
        all_waits = _increase(before, after, _paths.INPUT_WAITS_SUM) / 1e6
        background = (all_waits - busy) / (len(devices) - 1)
    else:
        background = after.now - before.now  # it waits all the time while the steps lack input
    return (busy - background) / len(devices)


def _increase(before: _CounterTotals, after: _CounterTotals, path: str) -> float:
    return after.counter(path) - before.counter(path)
