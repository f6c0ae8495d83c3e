"""The loops that are running, and the steps and values that they report."""

import collections
from collections.abc import Callable
from typing import Literal, TypeAlias

from tfmetrics._aggregation._phase import FirstLoss, Phase
from tfmetrics._aggregation._stack_analysis import LoopExtent, StackInfo, analyze
from tfmetrics._types._events import CallSite, PhaseName, ReportedValues
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import Activity

# How a loop's steps are known: from updates of variables, Keras, `steps()` or `record_step`.
StepSource: TypeAlias = Literal["updates", "keras", "steps", "record_step"]

# A loop over steps():  fetching <-> in Python
# Keras's fit:          in Python <-> executing, and in Python <-> between epochs
# Any other loop:       in Python <-> between epochs
LoopState: TypeAlias = Literal["in Python", "fetching", "executing", "between epochs"]
# In the other states, spans and stack samples decide the activity.
_ACTIVITIES: dict[LoopState, Activity] = {"fetching": "input", "executing": "compute"}

# Where a stack is, relative to a loop. "around" is in an enclosing loop, as between epochs.
Position: TypeAlias = Literal["inside", "around", "outside", "unknown"]

# A loop that no stack shows has ended after 5 s without a step, and 3 times its longest pause.
_UNSEEN_SECONDS, _UNSEEN_PAUSES = 5, 3


class Loop:
    """One training, evaluation or prediction loop."""

    def __init__(
        self, phase: PhaseName, source: StepSource, thread: int, *, reports_end: bool = False
    ) -> None:
        """With `reports_end`, an event will say when it ends. Otherwise only stacks show that."""
        self.phase, self.source, self.thread = phase, source, thread
        self.reports_end = reports_end
        self.state: LoopState = "in Python"
        self.activity: Activity | None = None  # that its state implies
        self.hides_steps = False  # each of its steps is a graph that makes many updates
        self.done = 0
        self.total: int | None = None
        self.step_started_at: float | None = None  # None while no step is being timed
        self.first_step_seconds: float | None = None  # may include a compilation
        self.last_step_seconds = 0.0
        self.extents: tuple[LoopExtent, ...] = ()  # the loops that enclose it, and then itself
        self.outermost: LoopExtent | None = None
        self.location: Location | None = None
        self.is_evaluation = False
        self._root: tuple[str, str] | None = None  # the outermost frame, if it is a greenlet's

    def enter(self, state: LoopState) -> None:
        self.state = state
        self.activity = _ACTIVITIES.get(state)
        if state == "between epochs":
            self.step_started_at = None

    def set_evaluation(self, is_evaluation: bool) -> None:
        self.is_evaluation = is_evaluation

    def set_total(self, total: int | None) -> None:
        self.total = total

    def note_hidden_steps(self) -> None:
        self.hides_steps = self.source == "updates"

    def start_timer(self, now: float) -> None:
        self.step_started_at = now

    def stop_timer(self, now: float) -> float | None:
        """Returns the step's seconds, or None if its start was not seen."""
        start, self.step_started_at = self.step_started_at, None
        return None if start is None else now - start

    def add_steps(self, steps: int) -> None:
        self.done += steps

    def note_step_time(self, seconds: float) -> None:
        self.last_step_seconds = seconds
        if self.first_step_seconds is None:
            self.first_step_seconds = seconds

    def move_to(self, thread: int) -> None:
        self.thread = thread

    def resume_in(self, thread: int) -> None:
        """The program has left the loop, and now continues with its iterator elsewhere."""
        self.thread, self.extents, self.step_started_at = thread, (), None

    def locate(self, site: CallSite) -> None:
        """Takes its place in the code from the stack of one of its events."""
        stack = analyze(site.stack)
        self.extents, self.outermost = stack.loops, next(iter(stack.loops), None)
        keras_calls = [extent for extent in stack.loops if extent.is_keras]
        if self.source == "keras" and keras_calls:
            # The loops around Keras's method go on after it has raised, so they prove nothing.
            self.extents = (keras_calls[-1],)
        self.location = stack.location
        self._root = stack.root if site.has_greenlets else None

    def locate_like(self, other: "Loop") -> None:
        self.extents, self.outermost, self.location = other.extents, other.outermost, other.location

    def absorb(self, site: CallSite) -> bool:
        """Whether a step from this site belongs to the loop. If so, the loop widens to hold it."""
        loops = analyze(site.stack).loops
        shared = min(len(loops), len(self.extents))
        if (not shared and loops != self.extents) or loops[:shared] != self.extents[:shared]:
            return False
        self.extents = self.extents[:shared]
        return True

    def position(self, stack: StackInfo) -> Position:
        if not self.extents or self._root not in (None, stack.root):
            return "unknown"
        if self.extents[-1] in stack.loops:
            return "inside"
        return "around" if self.extents[0] in stack.loops else "outside"


class LoopTracker:
    """Knows which loops are running, at most one for each phase, and counts their steps."""

    def __init__(
        self, on_step: Callable[[float, Loop], None], on_stage: Callable[[], None]
    ) -> None:
        """A new stage starts when training continues in a different loop of the code."""
        self._on_step, self._on_stage = on_step, on_stage
        self.phases: dict[PhaseName, Phase] = collections.defaultdict(Phase)
        self.running: dict[PhaseName, Loop] = {}
        self.active: Loop | None = None  # the one whose thread is tracked
        self.last_training: Loop | None = None  # stays after that loop has ended
        self.outermost: LoopExtent | None = None  # the loop that encloses `last_training`
        self.location: Location | None = None  # of `last_training`
        self.started: float | None = None  # when the first loop started, or calls began to recur
        self.stage = 0
        self.last_report_at = 0.0
        self.first_loss = FirstLoss()
        self.inferred_steps = 0  # of the running loop; the program may still record them itself
        self._updates = 0  # of variables, whether or not they count as steps
        self._longest_pause = 0.0
        self._stage_extents: tuple[LoopExtent, ...] | None = None

    def start(self, loop: Loop, now: float) -> None:
        self.phases.setdefault(loop.phase, Phase())
        self.running[loop.phase] = loop
        self.note_work_started(now)
        self.note_report(loop, now)
        if loop.phase == "train":
            self.last_training = loop
        self.note_location(loop)

    def end(self, loop: Loop, now: float) -> None:
        if self.running.get(loop.phase) is loop:
            del self.running[loop.phase]
            self.last_report_at = now
            if loop.phase == "train":
                self.inferred_steps = 0
            # An evaluation may have run inside a training loop, which now continues.
            self.active = self.running.get("train") or next(iter(self.running.values()), None)

    def note_work_started(self, now: float) -> None:
        if self.started is None:
            self.started = now

    def note_location(self, loop: Loop) -> None:
        if loop.phase == "train" or self.last_training is None:
            self.outermost = loop.outermost
        if loop.phase != "train":
            return
        if loop.extents != self._stage_extents:
            self.stage += 1
            self._on_stage()
        if loop.location != self.location:
            self.phases["train"].forget_losses()
        self._stage_extents, self.location = loop.extents, loop.location

    def note_report(self, loop: Loop, now: float) -> None:
        """The loop becomes the active one, unless another thread is training."""
        self.last_report_at = now
        if loop is not self.active:
            training = self.running.get("train", loop)
            self.active = loop if loop.thread == training.thread else training

    def note_update(self) -> None:
        self._updates += 1

    def note_new_model(self) -> None:
        self.first_loss = FirstLoss()

    def set_inferred_steps(self, steps: int) -> None:
        self.inferred_steps = steps

    def count_steps(self, loop: Loop, steps: int, now: float) -> None:
        if now - self.last_report_at > self._longest_pause:
            self._longest_pause = now - self.last_report_at
        self.note_report(loop, now)
        self.phases[loop.phase].add_steps(steps, now)
        loop.add_steps(steps)
        self._on_step(now, loop)

    def time_steps(self, loop: Loop, steps: int, total_seconds: float) -> None:
        self.phases[loop.phase].durations.add(total_seconds, steps)
        loop.note_step_time(total_seconds)

    def set_values(self, name: PhaseName, report: ReportedValues, is_in_step: bool = False) -> None:
        """With `is_in_step`, they belong to a step that has not been counted yet."""
        loop, phase = self.running.get(name), self.phases[name]
        location = report.location or (loop.location if loop else None)
        phase.set_values(report.values, phase.steps + is_in_step, location)
        if name == "train" and not self.first_loss.has_changed and "loss" in report.values:
            is_mean = report.location is None  # Keras logs the running mean
            self.first_loss.add(report.values["loss"], self._updates, is_mean, location)

    def check_stack(self, thread: int, stack: StackInfo | None, now: float, is_busy: bool) -> None:
        """Ends the loops that this thread has left. `stack` is None if the thread has ended.

        Most loops report their steps, but not their end.
        """
        for loop in [each for each in self.running.values() if each.thread == thread]:
            position = loop.position(stack) if stack else "outside"
            if position == "unknown" and not loop.reports_end and not is_busy:
                timeout = max(_UNSEEN_SECONDS, _UNSEEN_PAUSES * self._longest_pause)
                if now - self.last_report_at > timeout:
                    position = "outside"
            if position == "outside" or (position == "around" and loop.source == "steps"):
                self.end(loop, now)
            elif position == "around" and loop.source != "keras":
                loop.enter("between epochs")
                self.active = self.running.get("train", loop)
