"""The steps of loops that are not Keras's: those that the program records, and the others."""

from tfmetrics._aggregation._loops import Loop, LoopTracker, StepSource
from tfmetrics._types._events import CallSite, Event, Graph, Iteration, PhaseName, ReportedValues

_MOST_UPDATES = 10  # that one recorded step is taken to make, as a GAN's does


class RecordedLoops:
    """`steps()`, `record_step` and `record_values`."""

    def __init__(self, steps: LoopTracker) -> None:
        self._steps = steps
        self._iterations: dict[Iteration, Loop] = {}  # the innermost comes last

    def loop_begins(self, now: float, event: Event) -> None:
        loop = self._iterations[event.subject] = Loop(event.subject.phase, "steps", event.thread)
        loop.total, loop.step_began = event.subject.total, now
        loop.activity = "input" if loop.phase == "train" else "evaluation"
        loop.locate(event.value)
        self._steps.begin(loop, now)

    def item_arrives(self, now: float, event: Event) -> None:
        if (loop := self._iterations.get(event.subject)) and loop.phase == "train":
            loop.activity = None

    def item_done(self, now: float, event: Event) -> None:
        if (loop := self._iterations.get(event.subject)) is None:
            return  # it began before a fork
        if self._steps.running.get(loop.phase) is not loop:  # it was left, and is taken up again
            loop.thread, loop.extents, loop.step_began = event.thread, (), None
            self._steps.begin(loop, now)
        if loop.step_began is not None:
            self._steps.time(loop, 1, now - loop.step_began)
        loop.step_began = now
        if loop.phase == "train":
            loop.activity = "input"
        self._steps.count(loop, 1, now)

    def loop_ends(self, now: float, event: Event) -> None:
        if loop := self._iterations.get(event.subject):
            self._steps.end(loop, now)
            del self._iterations[event.subject]

    def values(self, now: float, event: Event) -> None:
        report: ReportedValues = event.subject
        phases = self._phases_iterated_by(event.thread) if report.location else []
        phase = report.phase or (phases[-1] if phases else "train")
        self._steps.report(phase, report, is_in_step=phase in phases)

    def record_step(self, now: float, event: Event) -> None:
        report: ReportedValues = event.subject
        steps, phase = self._steps, report.phase or "train"
        running = steps.running.get(phase)
        if phase in self._phases_iterated_by(event.thread) or (
            running and running.source == "keras"
        ):
            self.values(now, event)  # that loop counts the step
            return
        # They were counted before it was known that the program would.
        counted = steps.inferred if phase == "train" else 0
        # Since the last report of any phase, so that an evaluation is not part of a training step.
        seconds = now - steps.heard
        loop = _loop_for(steps, phase, "record_step", event.thread, event.value, now)
        steps.hear(loop, now)
        if fresh := max(0, report.steps - counted):
            if loop.step_began is not None:
                steps.time(loop, fresh, seconds)
            steps.count(loop, fresh, now)
        if phase == "train":
            steps.inferred = (
                counted - report.steps if report.steps < counted <= _MOST_UPDATES else 0
            )
        loop.is_between_epochs, loop.step_began = False, now
        loop.activity = "evaluation" if self._is_an_evaluation(loop) else None
        steps.report(phase, report)

    def _is_an_evaluation(self, loop: Loop) -> bool:
        """One report after a whole evaluation stands in the loop over the epochs, and is none."""
        if loop.phase == "train" or not loop.extents:
            return False
        train = self._steps.running.get("train")
        return not (train and loop.extents[-1] in train.extents)

    def _phases_iterated_by(self, thread: int) -> list[PhaseName]:
        return [
            loop.phase
            for loop in self._iterations.values()
            if loop.thread == thread and self._steps.running.get(loop.phase) is loop
        ]


class InferredLoops:
    """Where nothing records steps, each change of variables that follows a gradient is one."""

    def __init__(self, steps: LoopTracker) -> None:
        self._steps = steps
        self._gradient_began: float | None = None  # of one that no variable has got yet
        self._site: CallSite | None = None
        self._is_counted = False  # by a change that may have come before the optimizer's

    def gradient(self, began: float, site: CallSite | None) -> None:
        self._gradient_began, self._is_counted = began, False
        self._site = site or self._site

    def graph_ran(
        self, graph: Graph, now: float, began: float, thread: int, site: CallSite | None
    ) -> None:
        if graph.has_gradients:
            self.gradient(began, site)
        if graph.changes_variables:
            self.variable_changed(now, thread)
        if graph.trains_in_loop and self._steps.trained:
            self._steps.trained.hides_steps = self._steps.trained.source == "updates"

    def variable_changed(self, now: float, thread: int) -> None:
        if self._gradient_began is not None:
            self._step(now, self._gradient_began, thread)
            self._is_counted = True

    def optimizer_ran(self, now: float, began: float, thread: int, site: CallSite | None) -> None:
        self._site = site or self._site
        if not self._is_counted:
            self._step(now, self._gradient_began or began, thread)
        self._is_counted = False

    def _step(self, now: float, began: float, thread: int) -> None:
        steps, site = self._steps, self._site
        self._gradient_began = self._site = None
        steps.updates += 1
        running = steps.running.get("train")
        if running and running.source != "updates":
            is_elsewhere = running.source == "record_step" and site and not running.takes_in(site)
            if not is_elsewhere or not running.extents:
                return
        loop = _loop_for(steps, "train", "updates", thread, site, now)
        steps.time(loop, 1, now - (began if loop.step_began is None else loop.step_began))
        loop.is_between_epochs, loop.step_began = False, now
        steps.inferred += 1
        steps.count(loop, 1, now)


def _loop_for(
    steps: LoopTracker,
    phase: PhaseName,
    source: StepSource,
    thread: int,
    site: CallSite | None,
    now: float,
) -> Loop:
    """The running loop that a step belongs to, or else a new one. Only some steps have a site."""
    loop = steps.running.get(phase)
    if loop and loop.source == source and (site is None or loop.takes_in(site)):
        loop.thread = thread
        return loop
    earlier, loop = loop or steps.trained, Loop(phase, source, thread)
    if site:
        loop.locate(site)
    elif earlier and earlier.phase == phase:
        loop.extents, loop.outermost = earlier.extents, earlier.outermost
        loop.location = earlier.location
    if earlier and earlier.source == "updates" and source == "record_step":
        loop.done = steps.inferred
    elif phase == "train":
        steps.inferred = 0
    steps.begin(loop, now)
    return loop
