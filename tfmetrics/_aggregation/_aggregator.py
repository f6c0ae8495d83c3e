"""Turns events into figures. It has no thread, lock or clock, so a recording can be replayed."""

from collections.abc import Callable, Mapping

from tfmetrics._aggregation._breakdown import GAPS, Bucket, SteadyState, TimeBreakdown
from tfmetrics._aggregation._counters import CounterCorrections
from tfmetrics._aggregation._custom_loops import InferredLoops, RecordedLoops
from tfmetrics._aggregation._keras_loops import KerasLoops
from tfmetrics._aggregation._loops import Loop, LoopTracker, Rows
from tfmetrics._aggregation._overlap import Overlap
from tfmetrics._aggregation._phase import FirstLoss, of_step_times
from tfmetrics._aggregation._spans import PHASE_OF, Doors, Lead
from tfmetrics._aggregation._stack_samples import StackSamples
from tfmetrics._aggregation._stalls import QUIET_SECONDS, StallTracker, place_of
from tfmetrics._types import _paths
from tfmetrics._types._events import CallSite, Door, Event, Graph, Kind
from tfmetrics._types._observations import ACTIVITIES, RegistryReading, never_falling

_RECURRING_CALLS = 3  # fewer may be a model's trial before its training
_FETCH_SECONDS = 0.0004  # what it costs to take even a batch that is ready

_Handler = Callable[[float, Event], None]


class Aggregator:
    """Every time in here is the age of the process, which began at `birth` by the events' clock."""

    def __init__(self, birth: float, main_thread: int) -> None:
        self.birth = birth
        self.now = 0.0
        self.breakdown, self.doors, self.progress = TimeBreakdown(), Doors(), StallTracker()
        self.counters, self.overlap = CounterCorrections(self.breakdown), Overlap(self.breakdown)
        self.steps = steps = LoopTracker(self._stepped, self._stage_begins)
        self.keras, self.rows, self.steady = KerasLoops(steps), Rows(), SteadyState()
        self.lead = Lead(steps, self.doors, main_thread)
        samples = StackSamples(self.lead, steps, self.doors, self.breakdown, self.overlap)
        self.classified_samples, self.gil_waits = samples.classified_samples, samples.gil_waits
        self.saves = of_step_times()  # Keras's
        self.last_save: tuple[float, int] | None = None
        self.last_call = 0.0
        self.fetch_overhead = 0.0
        self.is_async = False
        self.has_crossed_phases = False  # since the counters were read
        self.bucket: Bucket = "startup"
        self.is_stopped = False
        self._inferred = InferredLoops(steps)
        self._recorded = recorded = RecordedLoops(steps)
        self._sites: dict[int, CallSite | None] = {}  # of each thread's gradient, update or load
        self._published: Mapping[str, float] = dict.fromkeys(ACTIVITIES, 0.0)
        self._counted: RegistryReading | None = None
        self._has_failed = False  # a call, since the counters were read
        self._on_mark: dict[Kind, _Handler] = {
            "call": self._call_begins,
            "graph": self._graph_runs,
            "first call": lambda _, event: self.doors.loads.first_call_begins(
                event.thread, event.value
            ),
            "gradient": self._update_begins,
            "update": self._update_begins,
            "assign": lambda now, event: self._inferred.variable_changed(now, event.thread),
            **dict.fromkeys(("fit", "evaluate", "predict"), self._model_call_begins),
            **dict.fromkeys(("fetch", "result"), self._enter),
            **dict.fromkeys(("trace", "save", "restore", "load"), self._work_begins),
            "loop begins": self._as_progress(recorded.loop_begins),
            "item arrives": recorded.item_arrives,
            "item done": recorded.item_done,
            "loop ends": self._as_progress(recorded.loop_ends),
            "record_step": self._as_progress(recorded.record_step),
            "values": recorded.values,
            **dict.fromkeys(
                ("keras begins", "keras reports"), self._as_progress(self._keras_begins)
            ),
            "epoch begins": self._as_progress(self.keras.epoch_begins),
            "epoch ends": self._as_progress(self.keras.epoch_ends),
            "batch size": lambda _, event: self.rows.declare(event.subject),
            "batch begins": self.keras.batch_begins,
            "batch ends": self.keras.batch_ends,
            "keras ends": self._as_progress(self.keras.ends),
            "sample": samples.sample,
            "gil sample": samples.gil_sample,
            "other threads": samples.other_threads,
            "counters": self._read_counters,
            "last look": samples.last_look,
        }
        self._on_leaving: dict[Kind, Callable[[float, Event, float], None]] = {
            "call": self._call_ends,
            "fetch": self._fetch_ends,
            "result": self._result_read,
            "gradient": self._update_ends,
            "update": self._update_ends,
            **dict.fromkeys(("fit", "evaluate", "predict"), self._model_call_ends),
            **dict.fromkeys(("trace", "save", "restore", "load"), self._work_ends),
        }

    @property
    def call_began(self) -> float | None:
        call = self.doors.open_calls.get(self.lead.thread)
        return call.began if call else None

    def feed(self, event: Event) -> None:
        kind, _, thread, start, end, _, _ = event
        now = (start if end is None else end) - self.birth
        if now > self.now:
            self.breakdown.timed[self.bucket] += now - self.now
            self.now = now
            if self.bucket in GAPS:
                self.lead.gap = self.bucket, now
        if end is None:
            self._on_mark[kind](self.now, event)
        elif kind in self.doors.open.get(thread, ()):  # or else it was entered before a fork
            self._on_leaving[kind](self.now, event, end - start)
            self.doors.leave(thread, kind)
        self.bucket = self.lead.bucket()

    def recover(self, event: Event) -> None:
        """After an exception at any point of `feed`: ends what this event should have ended."""
        if event.end is not None:
            self.doors.abandon(event.thread, event.kind)
            if event.kind in PHASE_OF:
                self.keras.abandon(PHASE_OF[event.kind], event.thread, self.now)
        elif event.kind == "keras ends":
            self.keras.abandon(event.subject, event.thread, self.now)
        elif event.kind == "loop ends":
            self._recorded.loop_ends(self.now, event)
        self.bucket = self.lead.bucket()

    def set_stopped(self, is_stopped: bool) -> None:
        """While the probes are away, a job without events has not stalled."""
        if self.is_stopped and not is_stopped:
            self.progress.latest = self.now
        self.is_stopped = is_stopped

    def advance(self, moment: float) -> None:
        """To a moment by the events' clock."""
        if (now := moment - self.birth) > self.now:
            self.breakdown.timed[self.bucket] += now - self.now
            self.now = now

    def estimate(self) -> dict[str, float]:
        return self.breakdown.estimate(
            self.counters.expected(self.now, self.bucket, self.call_began)
        )

    def publish(self) -> Mapping[str, float]:
        """The totals for /metrics, where a counter must never fall."""
        self._published = never_falling(self._published, self.estimate())
        return self._published

    def _made_progress(self, now: float) -> None:
        if now - self.progress.latest > QUIET_SECONDS:
            doors = self.doors.open.get(self.lead.thread, ())
            place = place_of(self.steps.leading, doors, self.classified_samples.is_between_epochs)
            self.progress.resume(now, place)
        self.progress.latest = now

    def _as_progress(self, handler: _Handler) -> _Handler:
        def handle(now: float, event: Event) -> None:
            self._made_progress(now)
            before = self.steps.leading
            self._note_site(event.value if type(event.value) is CallSite else None)
            handler(now, event)
            self.has_crossed_phases |= self.steps.leading is not before

        return handle

    def _note_site(self, site: CallSite | None) -> None:
        self.is_async |= bool(site and site.is_async)

    def _stage_begins(self) -> None:
        self.counters.loop_changes()
        self.progress.forget_steps()

    def _stepped(self, now: float, loop: Loop) -> None:
        self._made_progress(now)
        if loop.phase == "train":
            steps = self.steps.phases["train"].steps
            self.rows.stepped(steps, is_keras=loop.source == "keras")
            if now >= self.steady.due:
                self.steady.mark(now, self.estimate(), steps)

    def _enter(self, now: float, event: Event) -> None:
        if self.steps.leading is None and event.thread == self.lead.caller:
            self._made_progress(now)  # nothing was due before
        self.doors.enter(event.thread, event.kind)  # type: ignore[arg-type]  # called for doors

    def _call_begins(self, now: float, event: Event) -> None:
        if self.steps.leading is None:
            self._lead_by_calls(event)
        self._enter(now, event)
        self.doors.call_begins(now, event)
        if event.value:
            self._note_site(event.value)
        if self.is_async and event.thread == self.lead.thread:
            self.overlap.call_begins(now)

    def _lead_by_calls(self, event: Event) -> None:
        self.lead.thread_calls(event.thread)
        if event.value:
            self.classified_samples.called_from(event.value)

    def _graph_runs(self, now: float, event: Event) -> None:
        graph: Graph = event.subject
        if graph.fetches:
            self.counters.awaits_arrival = True
        if graph.ops_added:
            self.doors.graph_runs(graph)
        if call := self.doors.open_calls.get(event.thread):
            call.graph = graph

    def _call_ends(self, now: float, event: Event, seconds: float) -> None:
        call, self.last_call = self.doors.call_ends(now, event, seconds), now
        self.counters.call_seconds += seconds
        if self.steps.started is None and call and call.tally:
            self.steps.started = now if call.tally.ended >= _RECURRING_CALLS else None
        if event.error or call is None:
            self._has_failed = True
            return
        is_leading = event.thread == self.lead.thread
        if is_leading or self.bucket == "compute gap":
            self._made_progress(now)
        if is_leading and event.value and self.bucket == "compute":
            self.rows.call_ends(event.value, call.graph)
        if call.graph:
            self._inferred.graph_ran(call.graph, now, call.began, event.thread, call.site)

    def _fetch_ends(self, now: float, event: Event, seconds: float) -> None:
        self.counters.fetch_seconds += seconds
        if self.is_async:  # it may have returned before its batch was there
            self.counters.awaits_arrival = True
        if self.bucket == "input" and event.thread == self.lead.thread:
            self.fetch_overhead += seconds if seconds < _FETCH_SECONDS else _FETCH_SECONDS

    def _result_read(self, now: float, event: Event, seconds: float) -> None:
        doors = self.doors.open[event.thread]
        if "fetch" in doors:
            self.counters.fetch_seconds -= seconds
        elif "call" not in doors:
            self.keras.result_waited(event.thread, seconds)
            self.doors.worked(event.thread, seconds)
        if event.thread == self.lead.thread:
            self.overlap.result_read(now, seconds)
            self._made_progress(now)

    def _update_begins(self, now: float, event: Event) -> None:
        self._sites[event.thread] = event.value
        self._note_site(event.value)
        self._enter(now, event)

    def _update_ends(self, now: float, event: Event, seconds: float) -> None:
        site = self._sites.pop(event.thread, None)
        if event.error:
            return
        if event.kind == "gradient":
            self._inferred.gradient(now - seconds, site)
        else:
            self._inferred.optimizer_ran(now, now - seconds, event.thread, site)

    def _model_call_begins(self, now: float, event: Event) -> None:
        if self.steps.leading is None:
            self._lead_by_calls(event)
        if event.kind == "fit":
            self.rows.fit_begins()
        if event.kind == "fit" and self.doors.is_new(event.subject):
            self.steps.first_loss = FirstLoss()
        self._work_begins(now, event)
        self.doors.model_call_begins(now, event)
        self.has_crossed_phases = True

    def _model_call_ends(self, now: float, event: Event, seconds: float) -> None:
        if event.thread == self.lead.thread:
            self._made_progress(now)
        self.keras.end(PHASE_OF[event.kind], event.thread, now)  # one that raised has not said so
        self.doors.model_call_ends(now, event, seconds)
        self.has_crossed_phases = True
        if event.kind == "predict" and self.steps.started is None:
            self.steps.started = now - seconds

    def _keras_begins(self, now: float, event: Event) -> None:
        doors: tuple[Door, ...] = self.doors.open.get(event.thread, ())
        self._note_site(event.subject.site)
        self.keras.begins(now, event, event.subject.phase in map(PHASE_OF.get, doors))

    def _work_begins(self, now: float, event: Event) -> None:
        if event.kind == "load":
            self._sites[event.thread] = event.value
        if event.thread == self.lead.thread:
            self._made_progress(now)
        self.doors.enter(event.thread, event.kind)  # type: ignore[arg-type]  # called for doors

    def _work_ends(self, now: float, event: Event, seconds: float) -> None:
        if event.thread == self.lead.thread:
            self._made_progress(now)
        if event.kind == "trace" or event.error:
            return
        self.doors.worked(event.thread, seconds)
        if event.kind == "load":
            self.doors.calls.add_load(event.subject, seconds)
            site = self._sites.pop(event.thread, None)
            self.doors.loads.loaded(event.thread, event.subject, seconds, site)
        elif event.kind == "save":
            train = self.steps.phases.get("train")
            self.last_save = now, train.steps if train else 0
            if event.subject == "keras":
                self.saves.add(seconds)

    def _read_counters(self, now: float, event: Event) -> None:
        runtime: RegistryReading = event.subject
        before, self._counted = self._counted, runtime
        has_failed, self._has_failed, self.has_crossed_phases = self._has_failed, False, False
        fetches = any(each.graph and each.graph.fetches for each in self.doors.open_calls.values())
        self.counters.read(runtime, now, self.call_began, fetches)
        runs_ops = before and runtime.counters.get(_paths.RUNS) != before.counters.get(_paths.RUNS)
        is_eager = self.bucket != "input" and self.call_began is None
        if (runs_ops and is_eager and not has_failed) or self.counters.is_compiling(
            self.call_began
        ):
            self.progress.latest = now
