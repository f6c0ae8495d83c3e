"""Counts the steps of loops that are not Keras's, whether or not the program records them."""

from tfmetrics._aggregation._loops import Loop, LoopTracker, StepSource
from tfmetrics._aggregation._stack_analysis import analyze
from tfmetrics._types import _events
from tfmetrics._types._events import CallSite, Event, Graph, Iteration, PhaseName, ReportedValues

_MOST_UPDATES = 10  # that one recorded step is assumed to make; a GAN's makes several


class RecordedLoops:
    """Handles `steps()`, `record_step` and `record_values`."""

    def __init__(self, loops: LoopTracker) -> None:
        self._loops = loops
        self._iterations: dict[Iteration, Loop] = {}  # the innermost comes last
        # By phase: a loop, and the names of the values that the program has recorded during it.
        self._own_values: dict[PhaseName, tuple[Loop, set[str]]] = {}

    def loop_started(self, now: float, event: _events.LoopStarted) -> None:
        loop = Loop(event.subject.phase, "steps", event.thread, reports_end=True)
        self._iterations[event.subject] = loop
        loop.set_total(event.subject.total)
        loop.set_evaluation(loop.phase != "train")
        loop.enter("fetching")
        loop.start_timer(now)
        if event.site:
            loop.locate(event.site)
        self._loops.start(loop, now)
        self._loops.phases[loop.phase].note_recorded_loop()

    def item_arrived(self, now: float, event: _events.ItemArrived) -> None:
        if loop := self._iterations.get(event.subject):
            loop.enter("in Python")

    def item_done(self, now: float, event: _events.ItemDone) -> None:
        if (loop := self._iterations.get(event.subject)) is None:
            return  # it started before a fork
        if self._loops.running.get(loop.phase) is not loop:
            loop.resume_in(event.thread)
            self._loops.start(loop, now)
        if (seconds := loop.stop_timer(now)) is not None:
            self._loops.time_steps(loop, 1, seconds)
        loop.start_timer(now)
        loop.enter("fetching")
        self._loops.count_steps(loop, 1, now)

    def loop_ended(self, now: float, event: _events.LoopEnded) -> None:
        if loop := self._iterations.get(event.subject):
            self._loops.end(loop, now)
            del self._iterations[event.subject]

    def values_recorded(self, now: float, event: Event[ReportedValues]) -> None:
        report = event.subject
        phases = self._phases_iterated_by(event.thread) if report.location else []
        phase = report.phase or (phases[-1] if phases else "train")
        self._set_values(phase, report, is_in_step=phase in phases)

    def step_recorded(self, now: float, event: _events.StepRecorded) -> None:
        loops, report = self._loops, event.subject
        phase = report.phase or "train"
        running = loops.running.get(phase)
        is_in_keras = running is not None and running.source == "keras"
        if is_in_keras or phase in self._phases_iterated_by(event.thread):
            self.values_recorded(now, event)  # that loop counts the step
            return
        # Until the program's first `record_step`, its steps were inferred from its updates.
        counted = loops.inferred_steps if phase == "train" else 0
        if event.site:
            counted += loops.phases[phase].claim_keras_steps(analyze(event.site.stack).loops)
        # Since the last report of any phase, so that an evaluation is not part of a training step.
        seconds = now - loops.last_report_at
        loop = _loop_of_step(loops, phase, "record_step", event.thread, event.site, now)
        loops.note_report(loop, now)
        if new_steps := max(0, report.steps - counted):
            if loop.step_started_at is not None:
                loops.time_steps(loop, new_steps, seconds)
            loops.count_steps(loop, new_steps, now)
        if phase == "train":
            has_surplus = report.steps < counted <= _MOST_UPDATES
            loops.set_inferred_steps(counted - report.steps if has_surplus else 0)
        loop.enter("in Python")
        loop.start_timer(now)
        loop.set_evaluation(self._is_evaluation(loop))
        self._set_values(phase, report)

    def _set_values(
        self, phase: PhaseName, report: ReportedValues, is_in_step: bool = False
    ) -> None:
        """Until a loop ends, Keras's logs do not overwrite a value that the program records."""
        loop, own = self._loops.running.get(phase), self._own_values.get(phase)
        names = own[1] if own and own[0] is loop else set()
        if report.location and loop:
            names.update(report.values)
            self._own_values[phase] = loop, names
        elif names:
            others = {name: value for name, value in report.values.items() if name not in names}
            report = report._replace(values=others)
        self._loops.set_values(phase, report, is_in_step)

    def _is_evaluation(self, loop: Loop) -> bool:
        """A single report after each evaluation comes from the loop over epochs, which is not."""
        if loop.phase == "train" or not loop.extents:
            return False
        training = self._loops.running.get("train")
        return not (training and loop.extents[-1] in training.extents)

    def _phases_iterated_by(self, thread: int) -> list[PhaseName]:
        return [
            loop.phase
            for loop in self._iterations.values()
            if loop.thread == thread and self._loops.running.get(loop.phase) is loop
        ]


class InferredLoops:
    """If nothing records steps, counts each change of variables after a gradient as one."""

    def __init__(self, loops: LoopTracker) -> None:
        self._loops = loops
        self._gradient_start: float | None = None  # of a gradient that has not been applied yet
        self._site: CallSite | None = None
        self._is_counted = False  # by an assignment, which may come before the optimizer's update

    def gradient_computed(self, start: float, site: CallSite | None) -> None:
        self._gradient_start, self._is_counted = start, False
        self._site = site or self._site

    def graph_ran(
        self, graph: Graph, now: float, start: float, thread: int, site: CallSite | None
    ) -> None:
        if graph.has_gradients:
            self.gradient_computed(start, site)
        if graph.changes_variables:
            self._variables_changed(now, thread)
        if graph.trains_in_loop and self._loops.last_training:
            self._loops.last_training.note_hidden_steps()

    def variable_assigned(self, now: float, event: _events.VariableAssigned) -> None:
        self._variables_changed(now, event.thread)

    def optimizer_ran(self, now: float, start: float, thread: int, site: CallSite | None) -> None:
        self._site = site or self._site
        if not self._is_counted:
            self._count_step(now, self._gradient_start or start, thread)
        self._is_counted = False

    def _variables_changed(self, now: float, thread: int) -> None:
        if self._gradient_start is not None:
            self._count_step(now, self._gradient_start, thread)
            self._is_counted = True

    def _count_step(self, now: float, start: float, thread: int) -> None:
        loops, site = self._loops, self._site
        self._gradient_start = self._site = None
        loops.note_update()
        running = loops.running.get("train")
        if running and running.source != "updates":
            is_elsewhere = running.source == "record_step" and site and not running.absorb(site)
            if not is_elsewhere or not running.extents:
                return  # that loop counts its own steps
        loop = _loop_of_step(loops, "train", "updates", thread, site, now)
        seconds = loop.stop_timer(now)
        loops.time_steps(loop, 1, now - start if seconds is None else seconds)
        loop.enter("in Python")
        loop.start_timer(now)
        loops.set_inferred_steps(loops.inferred_steps + 1)
        loops.count_steps(loop, 1, now)


def _loop_of_step(
    loops: LoopTracker,
    phase: PhaseName,
    source: StepSource,
    thread: int,
    site: CallSite | None,
    now: float,
) -> Loop:
    """The running loop that a step belongs to, or else a new one. Only some steps have a site."""
    running = loops.running.get(phase)
    if running and running.source == source and (site is None or running.absorb(site)):
        running.move_to(thread)
        return running
    previous, loop = running or loops.last_training, Loop(phase, source, thread)
    if site:
        loop.locate(site)
    elif previous and previous.phase == phase:
        loop.locate_like(previous)
    if previous and previous.source == "updates" and source == "record_step":
        loop.add_steps(loops.inferred_steps)
    elif phase == "train":
        loops.set_inferred_steps(0)
    loops.start(loop, now)
    return loop
