"""Samples the Python stacks, which name the user's lines and divide the time between spans."""

import math
import os
import random
import sys
from collections.abc import Callable
from typing import Any

from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._instrumentation._event_queue import emit, events
from tfmetrics._instrumentation._recorder import Recorder
from tfmetrics._instrumentation.requests._sampling import RequestSampler
from tfmetrics._introspection import _stacks
from tfmetrics._runtime import _clock, _unpatched
from tfmetrics._runtime._clock import CpuBudgeted
from tfmetrics._runtime._descriptors import Descriptor
from tfmetrics._runtime._faults import ignoring, log_fault
from tfmetrics._runtime._threads import block_on
from tfmetrics._types import _events
from tfmetrics._types._events import Event, GilSample, OtherThreads, Stack, StackSample

if sys.platform == "linux":  # it is built only there
    from tfmetrics import _native

_YOUNG_PERIOD_SECONDS, _PERIOD_SECONDS = 0.025, 0.1
_SPARSE_PERIOD_SECONDS = (
    0.4  # for Keras and services, whose events show most of what a sample would
)
_COUNTERS_SECONDS = 0.25  # early in a run whose graph fetches its own batches
_OTHERS_SECONDS = 0.4
# The most that sampling may take of a core, however many threads and however deep their stacks.
_COST_SHARE, _OTHERS_COST_SHARE = 0.01, 0.003
_MOST_OTHERS, _OTHERS_DEPTH = 16, 40  # threads that are read at a time, and frames of each
_ASLEEP_SECONDS = 0.0003
_GIL_TAKEN_SECONDS = 0.001  # a longer wait shows that another thread held the GIL
# The sampler sees nothing while it waits for the GIL, so a period is at least this many such waits.
_PERIOD_IN_GIL_WAITS = 4
# With cold CPU caches, a few events cost as much as many. So a steady loop lets this many queue up.
_EVENTS_AT_A_TIME = 256
_GIL_HOLD_SECONDS, _LONGEST_FEED_SECONDS = 0.001, 0.015


class StackSampler:
    """Runs in our monitor thread. It also feeds the queued events to the aggregator."""

    def __init__(self, recorder: Recorder, read_counters: Callable[[], object]) -> None:
        self._recorder, self._read_counters = recorder, read_counters
        self._random = random.Random()  # the module's own generator belongs to the program
        self._sample_others_if_due = CpuBudgeted(self._sample_others, _OTHERS_COST_SHARE)
        self._gil_watch = GilWatch(recorder.main_thread)
        self._requests = RequestSampler(self._random, recorder.main_thread)
        self._period, self._next_sleep = _PERIOD_SECONDS, 0.0
        self._mean_cost = self._mean_gil_wait = 0.0
        self._others_sampled_at = self._counters_read_at = 0.0
        self._gil_sampled_at = -math.inf
        self._cpu_times: dict[int, float] = {}
        self._is_steady = False
        with recorder.aggregator() as aggregator:
            self._copy_state(aggregator)

    def sleep_and_sample(self) -> None:
        waited = 0.0
        try:
            waited, seconds = self._sleep(self._next_sleep)
            self.sample(waited, seconds)
        except Exception as error:
            log_fault("sampler", "cannot sample the stacks", error)
            block_on(_native.sleep, self._period)
        # With a fixed period, every sample could fall on the same part of a step.
        self._next_sleep = max(0.001, self._period * self._random.uniform(0.5, 1.5) - waited)

    def close(self) -> None:
        self._gil_watch.close()

    def sample(self, waited: float, seconds: float) -> None:
        """The sample was due `waited` seconds ago, and represents `seconds`."""
        due_at, last_event = _clock.monotonic() - waited, _last_event()
        thread, may_queue = self._tracked_thread, _EVENTS_AT_A_TIME if self._is_in_loop else 0
        is_calling = isinstance(last_event, _events.CallSpan | _events.ResultSpan)
        if last_event and is_calling and not self._is_in_loop:  # the last caller will be tracked
            thread, may_queue = last_event.thread, _EVENTS_AT_A_TIME
        self._sample_tracked(thread, last_event, due_at, seconds)
        if not self._is_steady or len(events) >= may_queue:
            self._feed_events()
        with self._recorder.aggregator_so_far() as aggregator:
            self._copy_state(aggregator)
            is_young, counters = self._recorder.is_young(), aggregator.counters
            hides_fetches = counters.may_hide_fetches or counters.fetches_in_graph
            self._is_steady = self._recorder.is_settled() and not hides_fetches
            self._period = self._choose_period(aggregator, is_young)
            # One counter sums all the waits inside graphs, so it is read when the phase changes.
            is_due = is_young and due_at - self._counters_read_at > _COUNTERS_SECONDS
            needs_counters = counters.may_hide_fetches and (aggregator.has_changed_phase or is_due)
        if needs_counters:
            self._counters_read_at = due_at
            self._read_counters()
        if due_at - self._others_sampled_at >= _OTHERS_SECONDS:
            self._sample_others_if_due()

    def _sleep(self, sleep_seconds: float) -> tuple[float, float]:
        """Returns the wait for the GIL that followed, and the time that the sample represents."""
        if not self._shares_gil:
            self._gil_watch.close()
            self._mean_gil_wait, self._gil_sampled_at = 0.0, -math.inf
            waited = block_on(_native.sleep, sleep_seconds)
            return waited, max(self._period, waited)
        woke_at, is_waiting = self._gil_watch.check_after(sleep_seconds, self._tracked_thread)
        waited = _clock.monotonic() - woke_at
        self._mean_gil_wait += (min(waited, _SPARSE_PERIOD_SECONDS) - self._mean_gil_wait) / 5
        # Our own work waits for the GIL too, which stretches the period.
        passed, self._gil_sampled_at = woke_at - self._gil_sampled_at, woke_at
        was_suspended = passed >= 10 * self._period
        seconds = self._period if was_suspended else passed
        sample = GilSample(seconds, is_waiting, waited > _GIL_TAKEN_SECONDS)
        self._recorder.insert(_events.GilSampled(sample, self._tracked_thread, woke_at))
        return waited, seconds

    def _copy_state(self, aggregator: Aggregator) -> None:
        """So that the next sample can be taken without the recorder's lock."""
        loop = aggregator.loops.active
        self._tracked_thread, self._is_in_loop = aggregator.tracked.thread, loop is not None
        self._is_async, self._is_passive = aggregator.is_async, aggregator.tracked.is_passive
        is_training = loop is not None and loop.phase == "train"
        self._shares_gil = is_training and aggregator.samples.are_others_running(aggregator.now)

    def _sample_tracked(
        self, thread: int, last_event: Event[Any] | None, due_at: float, seconds: float
    ) -> None:
        """This comes before the events are fed, during which the thread would move on."""
        now, cpu_before = _clock.monotonic(), _clock.thread_time()
        fed = self._recorder.events_fed  # a reader may empty the queue while the stack is read
        stack = _stacks.stack_of(_native.stacks([thread]).get(thread, ()))
        may_wait = self._is_async and bool(stack) and stack[0].uses == "numpy"
        sample = StackSample(stack, seconds, now - due_at, may_wait and _is_asleep(thread))
        has_moved_on = _last_event() is not last_event or self._recorder.events_fed != fed
        if not has_moved_on and not self._is_passive:
            events.append(_events.StackSampled(sample, thread, now))
        self._requests.sample(seconds, was_gil_taken=now - due_at > _GIL_TAKEN_SECONDS)
        self._mean_cost += (_clock.thread_time() - cpu_before - self._mean_cost) / 20

    def _feed_events(self) -> None:
        """It releases the GIL now and then, so that the program never waits long for it."""
        released_at = start = _clock.monotonic()
        while len(events) > _EVENTS_AT_A_TIME and released_at - start < _LONGEST_FEED_SECONDS:
            self._recorder.feed_some(_EVENTS_AT_A_TIME)
            if _clock.monotonic() - released_at > _GIL_HOLD_SECONDS:
                block_on(_native.sleep, 0)
                released_at = _clock.monotonic()
        self._recorder.catch_up()

    def _sample_others(self) -> None:
        """Threads that have run since the last time come first, and the rest take turns."""
        now, before = _clock.monotonic(), self._cpu_times
        seconds = min(now - self._others_sampled_at, 5 * _OTHERS_SECONDS)
        self._others_sampled_at, self._cpu_times = now, _native.cpu_times(None)
        threads = list(self._cpu_times.keys() - {self._tracked_thread, _unpatched.get_ident()})
        self._random.shuffle(threads)
        asleep = {each for each in threads if self._cpu_times[each] == before.get(each)}
        used = {each: self._cpu_times[each] - before[each] for each in threads if each in before}
        chosen = set(sorted(threads, key=asleep.__contains__)[:_MOST_OTHERS])
        samples = {
            thread: StackSample(stack, seconds, 0.0, thread in asleep, used.get(thread, 0.0))
            for thread, positions in _native.stacks(chosen, _OTHERS_DEPTH).items()
            if not _is_ours(stack := _stacks.stack_of(positions))
        }
        self._requests.note_other_threads(samples)
        others = OtherThreads(tuple(samples.values()), frozenset(self._cpu_times))
        emit(_events.OtherThreadsSampled, others)

    def _choose_period(self, aggregator: Aggregator, is_young: bool) -> float:
        loops = aggregator.loops
        training = loops.running.get("train")
        has_detailed_events = training.source == "keras" if training else not loops.last_training
        is_gil_free = self._mean_gil_wait < _GIL_TAKEN_SECONDS  # only samples show a wait for it
        period = _PERIOD_SECONDS
        if is_young:
            period = _YOUNG_PERIOD_SECONDS
        elif loops.started and has_detailed_events and is_gil_free:
            period = _SPARSE_PERIOD_SECONDS
        affordable = self._mean_cost / _COST_SHARE
        return max(period, affordable, _PERIOD_IN_GIL_WAITS * self._mean_gil_wait)


class GilWatch:
    """Checks whether a thread is waiting for the GIL, at a moment when ours does not ask for it."""

    def __init__(self, main_thread: int) -> None:
        self._main_thread = main_thread
        self._path: str | None = None
        self._file: Descriptor | None = None

    def check_after(self, seconds: float, thread: int) -> tuple[float, bool | None]:
        """Sleeps first. Returns the time, and the answer or None if the kernel does not show it."""
        if (
            path := f"/proc/self/task/{_unpatched.kernel_id(thread, self._main_thread)}/syscall"
        ) != self._path:
            self.close()
            self._path = path
            with ignoring(OSError):
                self._file = Descriptor.open(path, os.O_RDONLY)
        descriptor = self._file.fileno() if self._file else -1
        woke_at = block_on(_native.check_gil_after, seconds, descriptor)
        return woke_at, _native.was_waiting_for_gil()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._path = self._file = None


def sample_final_stacks() -> None:
    """Ends the loops that have been left, without waiting for the next sample."""
    stacks = {thread: _stacks.stack_of(each) for thread, each in _native.stacks(None).items()}
    emit(_events.FinalStacksSampled, stacks)


def _last_event() -> Event[Any] | None:
    try:
        return events[-1]
    except IndexError:
        return None


def _is_asleep(thread: int) -> bool:
    """NumPy never sleeps, unless it has been given a tensor that is not ready."""
    before = _native.cpu_times([thread])
    block_on(_native.sleep, _ASLEEP_SECONDS)
    return _native.cpu_times([thread]) == before


def _is_ours(stack: Stack) -> bool:
    return any(frame.file.endswith("tfmetrics/_runtime/_threads.py") for frame in stack[-5:])
