"""Passes each event to the parts that need it.

The aggregator has no thread, lock or clock, so tests can replay recorded events through it. Each
part changes only its own attributes; other parts may read the public ones.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tfmetrics._aggregation._batch_size import BatchSize
from tfmetrics._aggregation._breakdown import GAPS, Bucket, SteadyState, TimeBreakdown
from tfmetrics._aggregation._calls import CallTracker
from tfmetrics._aggregation._counters import CounterCorrections
from tfmetrics._aggregation._custom_loops import InferredLoops, RecordedLoops
from tfmetrics._aggregation._distribution import of_step_times
from tfmetrics._aggregation._gpu_bound import GpuBound
from tfmetrics._aggregation._keras_loops import KerasLoops
from tfmetrics._aggregation._loops import Loop, LoopTracker
from tfmetrics._aggregation._overlap import DeviceOverlap
from tfmetrics._aggregation._routes import Routes
from tfmetrics._aggregation._spans import OpenSpans, TrackedThread
from tfmetrics._aggregation._stack_analysis import is_in_server
from tfmetrics._aggregation._stack_samples import StackSamples
from tfmetrics._aggregation._stalls import QUIET_SECONDS, StallTracker, stall_location
from tfmetrics._types import _events, _paths, _requests
from tfmetrics._types._events import CallSite, Event, Span
from tfmetrics._types._observations import (
    ACTIVITIES,
    LONGEST_COMPILATION_SECONDS,
    RegistryReading,
    never_falling,
)

_RECURRING_CALLS = 3  # fewer calls may only be a trial of the model before training
_FETCH_SECONDS = 0.0004  # the cost of fetching a batch that is ready
_WAITING_FOR_INPUT: tuple[Bucket, ...] = ("input", "evaluation input")
# These come with every step, and never change what the tracked thread is doing.
_KEEP_BUCKET: set[type] = {_events.GraphRun, _events.ValuesRecorded}

_Event = TypeVar("_Event", bound=Event[Any])
_Span = TypeVar("_Span", bound=Span[Any])


class Aggregator:
    """Turns events into steps, calls and the time breakdown.

    Every `now` in this package is the age of the process in seconds.
    """

    def __init__(self, birth: float, main_thread: int) -> None:
        """`birth` is the start of the process, by the clock of the events."""
        self.birth = birth
        self.now = 0.0
        self.breakdown, self.steady = TimeBreakdown(), SteadyState()
        self.spans, self.calls, self.stalls = OpenSpans(), CallTracker(), StallTracker()
        self.loops = LoopTracker(self._step_counted, self._stage_started)
        self.keras, self.batch_size = KerasLoops(self.loops), BatchSize()
        self.counters = CounterCorrections(self.breakdown)
        self.overlap = DeviceOverlap(self.breakdown)
        self.tracked = TrackedThread(self.loops, self.spans, self.calls, main_thread)
        self.samples = StackSamples(
            self.tracked, self.loops, self.spans, self.breakdown, self.overlap
        )
        self.routes = Routes(self.breakdown, self.samples.log)
        self.keras_saves = of_step_times()
        self.last_save: tuple[float, int] | None = None  # its time, and the steps until then
        self.last_call = 0.0
        self.fetch_overhead = 0.0  # the part of all fetches that a faster pipeline would not save
        self.bucket: Bucket = "startup"  # where the time until the next event goes
        self.is_async = False
        self.is_called_by_server = False
        self.is_stopped = False
        self.has_changed_phase = False  # since TensorFlow's counters were last read
        self._has_call_failed = False  # likewise
        self._gpu_bound = GpuBound()
        self._last_reading: RegistryReading | None = None
        self._inferred, self._recorded = InferredLoops(self.loops), RecordedLoops(self.loops)
        self._start_sites: dict[int, CallSite | None] = {}  # of a gradient, update or load
        self._published: Mapping[str, float] = dict.fromkeys(ACTIVITIES, 0.0)
        self._handlers: dict[type, Callable[[float, Any], None]] = {}
        self._end_handlers: dict[type, Callable[[float, Any, float], None]] = {}
        self._register_handlers()

    def _register_handlers(self) -> None:
        """Every kind of event needs a line here."""
        self._on_span(_events.CallSpan, self._call_started, self._call_ended)
        self._on_span(_events.InputSpan, self._input_started, self.calls.input_ended)
        self._on_span(_events.FetchSpan, self._open_span, self._fetch_ended)
        self._on_span(_events.ResultSpan, self._open_span, self._result_ended)
        self._on_span(_events.GradientSpan, self._update_started, self._gradient_ended)
        self._on_span(_events.UpdateSpan, self._update_started, self._update_ended)
        self._on_span(_events.FitSpan, self._fit_started, self._keras_ended)
        self._on_span(_events.EvaluateSpan, self._keras_started, self._keras_ended)
        self._on_span(_events.PredictSpan, self._keras_started, self._predict_ended)
        self._on_span(_events.TraceSpan, self._open_task, self._trace_ended)
        self._on_span(_events.SaveSpan, self._open_task, self._save_ended)
        self._on_span(_events.RestoreSpan, self._open_task, self._task_ended)
        self._on_span(_events.LoadSpan, self._load_started, self._load_ended)

        self._on(_events.GraphRun, self._graph_run)
        self._on(_events.FirstCall, self.calls.loads.first_call_started)
        self._on(_events.VariableAssigned, self._inferred.variable_assigned)
        self._on(_events.RegistryRead, self._registry_read)
        self._on(_events.GpusRead, self._gpus_read)

        self._on_loop(_events.LoopStarted, self._recorded.loop_started)
        self._on(_events.ItemArrived, self._recorded.item_arrived)
        self._on(_events.ItemDone, self._recorded.item_done)
        self._on_loop(_events.LoopEnded, self._recorded.loop_ended)
        self._on_loop(_events.StepRecorded, self._recorded.step_recorded)
        self._on(_events.ValuesRecorded, self._recorded.values_recorded)

        self._on_loop(_events.KerasLoopStarted, self._keras_loop_started)
        self._on_loop(_events.CallbackLoopStarted, self._keras_loop_started)
        self._on_loop(_events.KerasLoopEnded, self.keras.loop_ended)
        self._on_loop(_events.EpochStarted, self.keras.epoch_started)
        self._on_loop(_events.EpochEnded, self.keras.epoch_ended)
        self._on(_events.BatchStarted, self.keras.batch_started)
        self._on(_events.BatchEnded, self.keras.batch_ended)
        self._on(_events.BatchSizeSeen, self.batch_size.data_seen)

        self._on(_requests.RequestStarted, self._request_started)
        self._on(_requests.RequestEnded, self._request_ended)
        self._on(_requests.RequestsSampled, self._requests_sampled)
        self._on(_requests.GilHolderSampled, self.routes.gil_holder_sampled)

        self._on(_events.StackSampled, self.samples.stack_sampled)
        self._on(_events.GilSampled, self.samples.gil_sampled)
        self._on(_events.OtherThreadsSampled, self.samples.other_threads_sampled)
        self._on(_events.FinalStacksSampled, self.samples.final_stacks_sampled)

    def _on(self, kind: type[_Event], handler: Callable[[float, _Event], None]) -> None:
        self._handlers[kind] = handler

    def _on_span(
        self,
        kind: type[_Span],
        started: Callable[[float, _Span], None],
        ended: Callable[[float, _Span, float], None],
    ) -> None:
        """`started` must open the span. `ended` also gets its duration, while it is still open."""
        self._handlers[kind], self._end_handlers[kind] = started, ended

    def _on_loop(self, kind: type[_Event], handler: Callable[[float, _Event], None]) -> None:
        """For an event that counts as progress, and that may change which loop is active."""

        def handle(now: float, event: _Event) -> None:
            self._note_progress(now)
            active_before = self.loops.active
            self._note_site(event.site)
            handler(now, event)
            if self.loops.active is not active_before:
                self.has_changed_phase = True

        self._handlers[kind] = handle

    def feed(self, event: Event[Any]) -> None:
        """Handles the next event."""
        _, thread, start, end, _, _, _ = event  # quicker than reading three attributes
        kind, now = type(event), (start if end is None else end) - self.birth
        if kind in _KEEP_BUCKET:  # so the time until now can be added with the next event's
            self._handlers[kind](max(now, self.now), event)
            return
        if now > self.now:
            self.breakdown.pass_time(self.bucket, now - self.now)
            self.now = now
            if self.bucket in GAPS:
                self.samples.note_gap(self.bucket, now)
        if end is None:
            self._handlers[kind](self.now, event)
        elif kind in self.spans.by_thread.get(thread, ()):  # otherwise it started before a fork
            self._end_handlers[kind](self.now, event, end - start)
            self.spans.close(thread, kind)
        self.bucket = self.tracked.bucket()

    def recover(self, event: Event[Any]) -> None:
        """After an exception anywhere in `feed`, ends whatever this event should have ended."""
        thread = event.thread
        if event.end is not None:
            if type(event) in self.spans.of(thread):
                self.spans.close(thread, type(event))
            self.calls.abandon(thread, self.spans.of(thread))
            if isinstance(event, _events.KerasSpan):
                self.keras.abandon(event.phase, thread, self.now)
        elif isinstance(event, _events.KerasLoopEnded):
            self.keras.abandon(event.subject, thread, self.now)
        elif isinstance(event, _events.LoopEnded):
            self._recorded.loop_ended(self.now, event)
        self.bucket = self.tracked.bucket()

    def configure(self, *, is_passive: bool, counts_all_keras: bool, is_stopped: bool) -> None:
        self.tracked.set_passive(is_passive)
        self.keras.set_counts_all(counts_all_keras)
        if self.is_stopped and not is_stopped:
            self.stalls.note_activity(self.now)  # without probes, silence was not a stall
        self.is_stopped = is_stopped

    def advance(self, moment: float) -> None:
        """Lets time pass until this moment, by the clock of the events."""
        if (now := moment - self.birth) > self.now:
            self.breakdown.pass_time(self.bucket, now - self.now)
            self.now = now

    def estimate(self) -> dict[str, float]:
        """The best current time breakdown. A later estimate of an activity may be lower."""
        return self._gpu_bound.applied_to(self._estimate_without_gpu())

    def publish(self) -> Mapping[str, float]:
        """The time breakdown for /metrics, where a counter must never fall."""
        self._published = never_falling(self._published, self.estimate())
        return self._published

    def _estimate_without_gpu(self) -> dict[str, float]:
        expected = self.counters.expected(self.now, self.bucket, self._tracked_call_start())
        return self.breakdown.estimate(expected)

    def _tracked_call_start(self) -> float | None:
        call = self.calls.running.get(self.tracked.thread)
        return call.start if call else None

    def _note_progress(self, now: float) -> None:
        if now - self.stalls.last_progress_at > QUIET_SECONDS:
            spans = self.spans.of(self.tracked.thread)
            is_between_epochs = self.samples.classifier.is_between_epochs
            self.stalls.note_stall(now, stall_location(self.loops.active, spans, is_between_epochs))
        self.stalls.note_activity(now)

    def _note_progress_of(self, thread: int, now: float) -> None:
        if thread == self.tracked.thread:
            self._note_progress(now)

    def _note_site(self, site: CallSite | None) -> None:
        if site and site.is_async:
            self.is_async = True

    def _track_caller(self, event: Event[Any]) -> None:
        """Outside a loop, the thread that has called last is tracked."""
        if self.loops.active is None:
            self.tracked.note_call(event.thread)
            if event.site:
                self.samples.classifier.note_call_site(event.site)

    def _stage_started(self) -> None:
        self.counters.loop_changed()
        self.stalls.forget_steps()

    def _step_counted(self, now: float, loop: Loop) -> None:
        self._note_progress(now)
        if loop.phase == "train":
            steps = self.loops.phases["train"].steps
            self.batch_size.steps_counted(steps, is_keras=loop.source == "keras")
            if now >= self.steady.due:
                self.steady.mark(now, self.estimate(), steps)

    def _open_span(self, now: float, event: Span[Any]) -> None:
        """Starts a span that is part of a step, such as a fetch."""
        if self.loops.active is None:
            self._note_progress_of(event.thread, now)  # no work was due before this
        self.spans.open(event.thread, type(event))

    def _call_started(self, now: float, event: _events.CallSpan) -> None:
        self._track_caller(event)
        self._open_span(now, event)
        self.calls.call_started(now, event)
        if event.site:
            self._note_site(event.site)
            self.is_called_by_server |= is_in_server(event.site.stack)
        if self.is_async and event.thread == self.tracked.thread:
            self.overlap.call_started(now)

    def _input_started(self, now: float, event: _events.InputSpan) -> None:
        self._open_span(now, event)
        self.calls.input_started(event)

    def _graph_run(self, now: float, event: _events.GraphRun) -> None:
        if event.subject.fetches:
            self.counters.expect_hidden_fetch()
        self.calls.graph_run(event)

    def _call_ended(self, now: float, event: _events.CallSpan, seconds: float) -> None:
        call = self.calls.call_ended(now, event, seconds)
        self.last_call = now
        self.counters.add_call_time(seconds)
        if self.loops.started is None and call and call.stats:  # noqa: SIM102 - two ideas
            if call.stats.ended >= _RECURRING_CALLS:
                self.loops.note_work_started(now)
        if event.error or call is None:
            self._has_call_failed = True
            return
        is_tracked = event.thread == self.tracked.thread
        if is_tracked or self.bucket == "compute gap":
            self._note_progress(now)
        if is_tracked and event.batch_size and self.bucket == "compute":
            self.batch_size.call_ended(event.batch_size, call.graph)
        if call.graph:
            self._inferred.graph_ran(call.graph, now, call.start, event.thread, call.site)

    def _fetch_ended(self, now: float, event: _events.FetchSpan, seconds: float) -> None:
        self.counters.add_fetch_time(seconds)
        if self.is_async:  # the fetch may have returned before its batch was ready
            self.counters.expect_hidden_fetch()
        if self.bucket in _WAITING_FOR_INPUT and event.thread == self.tracked.thread:
            self.samples.classifier.note_fetch(has_ended=bool(event.error))
            self.fetch_overhead += seconds if seconds < _FETCH_SECONDS else _FETCH_SECONDS

    def _result_ended(self, now: float, event: _events.ResultSpan, seconds: float) -> None:
        spans = self.spans.of(event.thread)
        if _events.FetchSpan in spans:
            self.counters.add_fetch_time(-seconds)  # that part of the fetch waited for the device
        elif _events.CallSpan not in spans:
            self.keras.add_result_wait(event.thread, seconds)
            self.calls.add_work(event.thread, seconds)
        if event.thread == self.tracked.thread:
            self.overlap.result_read(now, seconds)
            self._note_progress(now)

    def _update_started(self, now: float, event: Span[Any]) -> None:
        self._start_sites[event.thread] = event.site
        self._note_site(event.site)
        self._open_span(now, event)

    def _gradient_ended(self, now: float, event: _events.GradientSpan, seconds: float) -> None:
        site = self._start_sites.pop(event.thread, None)
        if not event.error:
            self._inferred.gradient_computed(now - seconds, site)

    def _update_ended(self, now: float, event: _events.UpdateSpan, seconds: float) -> None:
        site = self._start_sites.pop(event.thread, None)
        if not event.error:
            self._inferred.optimizer_ran(now, now - seconds, event.thread, site)

    def _fit_started(self, now: float, event: _events.FitSpan) -> None:
        self.batch_size.fit_started()
        if self.calls.is_new(event.subject):
            self.loops.note_new_model()
        self._keras_started(now, event)

    def _keras_started(self, now: float, event: _events.KerasSpan) -> None:
        self._track_caller(event)
        self._open_task(now, event)
        self.keras.call_started(event.phase, event.thread)
        self.calls.keras_started(now, event)
        self.has_changed_phase = True

    def _keras_ended(self, now: float, event: _events.KerasSpan, seconds: float) -> None:
        self._note_progress_of(event.thread, now)
        self.keras.call_ended(event.phase, event.thread, now)
        self.calls.keras_ended(now, event, seconds)
        self.has_changed_phase = True

    def _predict_ended(self, now: float, event: _events.PredictSpan, seconds: float) -> None:
        self._keras_ended(now, event, seconds)
        self.loops.note_work_started(now - seconds)

    def _keras_loop_started(self, now: float, event: Event[_events.KerasPass]) -> None:
        self._note_site(event.subject.site)
        is_in_span = self.spans.is_in_keras(event.thread, event.subject.phase)
        self.keras.loop_started(now, event, is_in_span)
        self.batch_size.loop_started(event.subject)

    def _open_task(self, now: float, event: Span[Any]) -> None:
        """Starts a span that runs between steps, such as a save. Its start counts as progress."""
        self._note_progress_of(event.thread, now)
        self.spans.open(event.thread, type(event))

    def _trace_ended(self, now: float, event: _events.TraceSpan, seconds: float) -> None:
        self._note_progress_of(event.thread, now)

    def _task_ended(self, now: float, event: Span[Any], seconds: float) -> None:
        self._note_progress_of(event.thread, now)
        if not event.error:
            self.calls.add_work(event.thread, seconds)

    def _save_ended(self, now: float, event: _events.SaveSpan, seconds: float) -> None:
        self._task_ended(now, event, seconds)
        if event.error:
            return
        train = self.loops.phases.get("train")
        self.last_save = now, train.steps if train else 0
        if event.subject == "keras":
            self.keras_saves.add(seconds)

    def _load_started(self, now: float, event: _events.LoadSpan) -> None:
        self._start_sites[event.thread] = event.site
        self._open_task(now, event)

    def _load_ended(self, now: float, event: _events.LoadSpan, seconds: float) -> None:
        self._task_ended(now, event, seconds)
        site = self._start_sites.pop(event.thread, None)
        if not event.error:
            self.calls.stats.add_load(event.subject, seconds)
            self.calls.loads.model_loaded(event.thread, event.subject, seconds, site)

    def _request_started(self, now: float, event: _requests.RequestStarted) -> None:
        self.routes.started(now, event)
        self.tracked.set_serving(True)

    def _request_ended(self, now: float, event: _requests.RequestEnded) -> None:
        self.routes.finished(now, event)
        self.tracked.set_serving(self.routes.in_progress > 0)
        if event.subject.handling and self.loops.active is None:
            self.routes.move_python_time(event.subject)
            if self.loops.started is None and self.routes.ended >= _RECURRING_CALLS:
                self.loops.note_work_started(now)

    def _requests_sampled(self, now: float, event: _requests.RequestsSampled) -> None:
        self.routes.sampled(now, event, is_main_work=self.loops.active is None)

    def _registry_read(self, now: float, event: _events.RegistryRead) -> None:
        reading, previous = event.subject, self._last_reading
        call_start, has_call_failed = self._tracked_call_start(), self._has_call_failed
        self._last_reading = reading
        self._has_call_failed = self.has_changed_phase = False
        self.counters.read(reading, now, call_start, self.calls.is_any_fetching())

        # No probe sees eager ops or a compilation, but both show that the job is not stalled.
        runs = reading.counters.get(_paths.RUNS)
        has_run_ops = previous is not None and runs != previous.counters.get(_paths.RUNS)
        is_waiting = self.bucket in _WAITING_FOR_INPUT
        is_eager = not is_waiting and call_start is None and not has_call_failed
        is_compiling = self.counters.is_compiling(call_start)
        is_excused = is_compiling and now - (call_start or now) < LONGEST_COMPILATION_SECONDS
        if (has_run_ops and is_eager) or is_excused:
            self.stalls.note_activity(now)

    def _gpus_read(self, now: float, event: _events.GpusRead) -> None:
        steps = sum(phase.steps for phase in self.loops.phases.values())
        self._gpu_bound.read(event.subject, self._estimate_without_gpu(), steps)
