"""Samples the stacks, which name lines and divide the time between doors."""

import math
import os
import random
import sys
import threading
from collections.abc import Callable

from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._instrumentation._event_queue import events, mark
from tfmetrics._instrumentation._recorder import Recorder
from tfmetrics._introspection import _stacks
from tfmetrics._runtime import _clock, _unpatched
from tfmetrics._runtime._clock import CpuBudgeted
from tfmetrics._runtime._descriptors import Descriptor
from tfmetrics._runtime._faults import ignoring, log_fault
from tfmetrics._runtime._threads import block_on
from tfmetrics._types._events import Event, GilSample, Stack, StackSample

if sys.platform == "linux":  # it is built only there
    from tfmetrics import _native

_YOUNG_PERIOD_SECONDS, _PERIOD_SECONDS = 0.025, 0.1
_SPARSE_PERIOD_SECONDS = 0.4  # the events of Keras or a service tell most of what a sample would
_COUNTERS_SECONDS = 0.25  # in a young run, where a graph fetches its own batches
_OTHERS_SECONDS = 0.4
# Of a core, at most, however many threads there are and however deep their stacks.
_COST_SHARE, _OTHERS_COST_SHARE = 0.01, 0.003
_MOST_OTHERS, _OTHERS_DEPTH = 16, 40  # threads that are read at a time, and their frames
_ASLEEP_SECONDS = 0.0003
_TAKEN_SECONDS = 0.001  # a free GIL is had sooner
# We see nothing while we wait for the GIL, so most of a period has to be sleep.
_PERIOD_IN_WAITS = 4
# With cold caches a few events cost as much as many, so a steady loop lets this many gather.
_EVENTS_AT_A_TIME = 256
_GIL_SECONDS, _LONGEST_WORK_SECONDS = 0.001, 0.015  # after the latter, the rest go at once

if sys.platform == "linux":  # it is built only there
    from tfmetrics import _native


class StackSampler:
    def __init__(self, recorder: Recorder, read_counters: Callable[[], object]) -> None:
        self._recorder, self._read_counters = recorder, read_counters
        self._random = random.Random()  # the module's own generator is the host's
        self._sample_others = CpuBudgeted(self._others, _OTHERS_COST_SHARE)
        self._others_at = self._counters_at = self._cost = 0.0
        self._gil_watch = GilWatch(recorder.main_thread)
        self._pause, self._gil_wait, self._looked_at = 0.0, 0.0, -math.inf
        self._cpu_times: dict[int, float] = {}
        self._period, self._is_steady = _PERIOD_SECONDS, False
        with recorder.aggregator() as aggregator:
            self._follow(aggregator)

    def sleep_and_sample(self) -> None:
        waited = 0.0
        try:
            waited, seconds = self._sleep(self._pause)
            self.sample(waited, seconds)
        except Exception as error:
            log_fault("sampler", "cannot sample the stacks", error)
            block_on(_native.sleep, self._period)
        # A steady beat could fall on the same part of every step.
        self._pause = max(0.001, self._period * self._random.uniform(0.5, 1.5) - waited)

    def close(self) -> None:
        self._gil_watch.close()

    def _sleep(self, pause: float) -> tuple[float, float]:
        """Returns the wait for the GIL that followed, and the time that the sample stands for."""
        if not self._shares_gil:
            self._gil_watch.close()
            self._gil_wait, self._looked_at = 0.0, -math.inf
            waited = block_on(_native.sleep, pause)
            return waited, max(self._period, waited)
        moment, is_waiting = self._gil_watch.look_after(pause, self._leading)
        waited = _clock.monotonic() - moment
        self._gil_wait += (min(waited, _SPARSE_PERIOD_SECONDS) - self._gil_wait) / 5
        # Our own work waits for the GIL too, which stretches the period.
        passed, self._looked_at = moment - self._looked_at, moment
        seconds = passed if passed < 10 * self._period else self._period  # or we were stopped
        sample = GilSample(seconds, is_waiting, waited > _TAKEN_SECONDS)
        self._recorder.insert(Event("gil sample", sample, self._leading, moment))
        return waited, seconds

    def sample(self, waited: float, seconds: float) -> None:
        """The moment of the sample was `waited` ago, when some thread held the GIL."""
        moment = _clock.monotonic() - waited
        latest = _latest_event()
        thread, may_gather = self._leading, _EVENTS_AT_A_TIME if self._is_in_loop else 0
        # Outside a loop, the lead passes to whichever thread has called last.
        if latest and latest.kind in ("call", "result") and not self._is_in_loop:
            thread, may_gather = latest.thread, _EVENTS_AT_A_TIME
        self._sample_leading(thread, latest, moment, seconds)
        if not self._is_steady or len(events) >= may_gather:
            self._work_off_events()
        with self._recorder.aggregator_so_far() as aggregator:
            self._follow(aggregator)
            is_young, counters = self._recorder.is_young(), aggregator.counters
            hides_fetches = counters.may_hide_fetches or counters.fetches_in_graph
            self._is_steady = self._recorder.is_settled() and not hides_fetches
            least = max(self._cost / _COST_SHARE, _PERIOD_IN_WAITS * self._gil_wait)
            self._period = max(self._usual_period(aggregator, is_young), least)
            # One counter holds all the waits inside graphs, so it is read where the phase changes.
            wants_counters = counters.may_hide_fetches and (
                aggregator.has_crossed_phases
                or (is_young and moment - self._counters_at > _COUNTERS_SECONDS)
            )
        if wants_counters:
            self._counters_at = moment
            self._read_counters()
        if moment - self._others_at >= _OTHERS_SECONDS:
            self._sample_others()

    def _follow(self, aggregator: Aggregator) -> None:
        self._leading, self._is_in_loop = (
            aggregator.lead.thread,
            aggregator.steps.leading is not None,
        )
        self._is_async, self._is_passive = aggregator.is_async, aggregator.lead.is_passive
        loop, is_alone = (
            aggregator.steps.leading,
            aggregator.classified_samples.has_the_gil_alone(aggregator.now),
        )
        self._shares_gil = bool(loop and loop.phase == "train") and not is_alone

    def _sample_leading(
        self, thread: int, latest: Event | None, moment: float, seconds: float
    ) -> None:
        """Before the events are worked off, during which the thread would move on."""
        now, began = _clock.monotonic(), _clock.thread_time()
        stack = _stacks.stack_of(_native.stacks([thread]).get(thread, ()))
        may_wait = self._is_async and bool(stack) and stack[0].uses == "numpy"
        sample = StackSample(stack, seconds, now - moment, may_wait and _is_asleep(thread))
        if _latest_event() is latest and not self._is_passive:  # or else it has moved on
            events.append(Event("sample", sample, thread, now))
        self._cost += (_clock.thread_time() - began - self._cost) / 20

    def _work_off_events(self) -> None:
        """With pauses, so that a thread that needs the GIL never waits long for it."""
        paused = began = _clock.monotonic()
        while len(events) > _EVENTS_AT_A_TIME and paused - began < _LONGEST_WORK_SECONDS:
            self._recorder.work_off(_EVENTS_AT_A_TIME)
            if _clock.monotonic() - paused > _GIL_SECONDS:
                block_on(_native.sleep, 0)
                paused = _clock.monotonic()
        self._recorder.catch_up()

    def _others(self) -> None:
        """Those that have run since the last time come first, and the rest take turns."""
        now, before = _clock.monotonic(), self._cpu_times
        seconds, self._others_at = min(now - self._others_at, 5 * _OTHERS_SECONDS), now
        self._cpu_times = _native.cpu_times(None)
        threads = list(self._cpu_times.keys() - {self._leading, _unpatched.get_ident()})
        self._random.shuffle(threads)
        asleep = {each for each in threads if self._cpu_times[each] == before.get(each)}
        used = {each: self._cpu_times[each] - before[each] for each in threads if each in before}
        chosen = set(sorted(threads, key=asleep.__contains__)[:_MOST_OTHERS])
        stacks = {
            thread: _stacks.stack_of(positions)
            for thread, positions in _native.stacks(chosen, _OTHERS_DEPTH).items()
        }
        samples = tuple(
            StackSample(stack, seconds, 0.0, thread in asleep, used.get(thread, 0.0))
            for thread, stack in stacks.items()
            if not _is_ours(stack)
        )
        mark("other threads", samples, frozenset(self._cpu_times))

    def _usual_period(self, aggregator: Aggregator, is_young: bool) -> float:
        loop = aggregator.steps.running.get("train")
        if is_young:
            return _YOUNG_PERIOD_SECONDS
        is_told = loop.source == "keras" if loop else aggregator.steps.trained is None
        is_told &= self._gil_wait < _TAKEN_SECONDS  # only samples tell of a wait for the GIL
        return _SPARSE_PERIOD_SECONDS if is_told and aggregator.steps.started else _PERIOD_SECONDS


def take_last_look() -> None:
    """Ends the loops that have been left, without waiting for the next sample."""
    stacks = {thread: _stacks.stack_of(each) for thread, each in _native.stacks(None).items()}
    mark("last look", stacks)


def _latest_event() -> Event | None:
    try:
        return events[-1]
    except IndexError:
        return None


def _is_asleep(thread: int) -> bool:
    """NumPy computes, and never waits, unless it has been given a tensor that is not ready."""
    before = _native.cpu_times([thread])
    block_on(_native.sleep, _ASLEEP_SECONDS)
    return _native.cpu_times([thread]) == before


def _is_ours(stack: Stack) -> bool:
    return any(frame.file.endswith("tfmetrics/_runtime/_threads.py") for frame in stack[-5:])


class GilWatch:
    """Checks whether a thread waits for the GIL, at moments when ours does not ask for it."""

    def __init__(self, main_thread: int) -> None:
        self._main_thread = main_thread
        self._path: str | None = None
        self._file: Descriptor | None = None

    def look_after(self, seconds: float, thread: int) -> tuple[float, bool | None]:
        """Sleeps first. Returns the moment, and None where the kernel does not tell."""
        if (path := f"/proc/self/task/{self._native_id(thread)}/syscall") != self._path:
            self.close()
            self._path = path
            with ignoring(OSError):
                self._file = Descriptor.open(path, os.O_RDONLY)
        moment = block_on(
            _native.check_gil_after, seconds, self._file.fileno() if self._file else -1
        )
        return moment, _native.was_waiting_for_gil()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._path = self._file = None

    def _native_id(self, thread: int) -> object:
        if thread == self._main_thread:
            return os.getpid()
        listed = vars(threading)["_active"].get(thread)
        return listed and vars(listed).get("_native_id")  # its class may be the program's
