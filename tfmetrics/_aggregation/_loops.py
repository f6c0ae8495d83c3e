"""The loops that are running, and the steps and values of each phase."""

import collections
from collections.abc import Callable
from typing import Literal, TypeAlias

from tfmetrics._aggregation._phase import FirstLoss, Phase
from tfmetrics._aggregation._stack_analysis import LoopExtent, StackInfo, analyze
from tfmetrics._types._events import CallSite, Graph, PhaseName, ReportedValues
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import Activity

# What tells of its steps: changes of variables, Keras, `steps()` or `record_step`.
StepSource: TypeAlias = Literal["updates", "keras", "steps", "record_step"]
Position: TypeAlias = Literal["inside", "around", "outside", "unknown"]

# A loop that no stack shows has ended after this long without a step, and thrice its longest pause.
_UNSEEN_SECONDS, _PATIENCE = 5, 3

_MOST_UNKNOWN = 0.1  # of the steps; the first may have trial calls beside its own
_MOST_CALLS = 8  # that are remembered of one step


class Loop:
    """One running loop."""

    def __init__(self, phase: PhaseName, source: StepSource, thread: int) -> None:
        self.phase, self.source, self.thread = phase, source, thread
        self.end_is_seen = source == "steps"  # an event tells it, whatever the stacks show
        self.activity: Activity | None = None  # now, as far as the loop itself tells
        self.is_between_epochs = False
        self.hides_steps = False  # each of its steps is a graph that makes many
        self.step_began: float | None = None
        self.first_seconds: float | None = None  # of its first step, which may have compiled
        self.latest_seconds = 0.0
        self.done = 0
        self.total: int | None = None
        self.extents: tuple[LoopExtent, ...] = ()  # the loops that it is in, and last itself
        self.outermost: LoopExtent | None = None
        self.location: Location | None = None
        self._root: tuple[str, str] | None = None  # of its greenlet's stacks

    def locate(self, site: CallSite) -> None:
        reading = analyze(site.stack)
        self.extents, self.outermost = reading.loops, next(iter(reading.loops), None)
        keras_calls = [extent for extent in reading.loops if not extent.first]
        if self.source == "keras" and keras_calls:
            # Loops around a call of Keras's go on after it has raised, so they say nothing.
            self.extents = (keras_calls[-1],)
        self.location = reading.location
        self._root = reading.root if site.has_greenlets else None

    def takes_in(self, site: CallSite) -> bool:
        """Whether a step from there is one of this loop's. An inner loop may make some."""
        loops = analyze(site.stack).loops
        shared = min(len(loops), len(self.extents))
        if (not shared and loops != self.extents) or loops[:shared] != self.extents[:shared]:
            return False
        self.extents = self.extents[:shared]
        return True

    def position(self, reading: StackInfo) -> Position:
        """A thread is around the loop while it is in one that holds it, as between epochs."""
        if not self.extents or self._root not in (None, reading.root):
            return "unknown"
        if self.extents[-1] in reading.loops:
            return "inside"
        return "around" if self.extents[0] in reading.loops else "outside"


class LoopTracker:
    def __init__(
        self, on_step: Callable[[float, Loop], None], on_stage: Callable[[], None]
    ) -> None:
        self._on_step, self._on_stage = on_step, on_stage
        self.phases: dict[PhaseName, Phase] = collections.defaultdict(Phase)
        self.running: dict[PhaseName, Loop] = {}
        self.leading: Loop | None = None  # the one whose thread's time is divided
        self.trained: Loop | None = None  # the latest training loop, also once it has ended
        self.outermost: LoopExtent | None = None  # around that one
        self.location: Location | None = None  # of that one
        self.started: float | None = None
        self.stage = 0
        self.heard = 0.0  # when a loop last reported
        self.updates = 0  # of variables, whether or not they count as steps
        self.first_loss = FirstLoss()
        self.inferred = 0  # steps of the running loop that the program may yet record itself
        self._longest_pause = 0.0
        self._stage_extents: tuple[LoopExtent, ...] | None = None

    def begin(self, loop: Loop, now: float) -> None:
        self.phases[loop.phase]
        self.running[loop.phase] = loop
        self.started = now if self.started is None else self.started
        self.hear(loop, now)
        if loop.phase == "train":
            self.trained = loop
        self.place(loop)

    def place(self, loop: Loop) -> None:
        """When a loop has begun, or has been located."""
        if loop.phase == "train" or self.trained is None:
            self.outermost = loop.outermost
        if loop.phase != "train":
            return
        if loop.extents != self._stage_extents:
            self.stage += 1
            self._on_stage()
        if loop.location != self.location:
            self.phases["train"].forget_losses()
        self._stage_extents, self.location = loop.extents, loop.location

    def end(self, loop: Loop, now: float) -> None:
        if self.running.get(loop.phase) is loop:
            del self.running[loop.phase]
            self.heard = now
            if loop.phase == "train":
                self.inferred = 0
            # An evaluation may have run inside a training loop, which now goes on.
            self.leading = self.running.get("train") or next(iter(self.running.values()), None)

    def hear(self, loop: Loop, now: float) -> None:
        self.heard = now
        if loop is not self.leading:
            train = self.running.get("train", loop)
            self.leading = loop if loop.thread == train.thread else train

    def count(self, loop: Loop, steps: int, now: float) -> None:
        phase = self.phases[loop.phase]
        if now - self.heard > self._longest_pause:
            self._longest_pause = now - self.heard
        self.hear(loop, now)
        phase.steps += steps
        phase.last_step = now
        loop.done += steps
        self._on_step(now, loop)

    def time(self, loop: Loop, steps: int, seconds: float) -> None:
        """`seconds` is for all the steps together."""
        self.phases[loop.phase].durations.add(seconds, steps)
        loop.latest_seconds = seconds
        if loop.first_seconds is None:
            loop.first_seconds = seconds

    def report(self, phase: PhaseName, report: ReportedValues, is_in_step: bool = False) -> None:
        loop, state = self.running.get(phase), self.phases[phase]
        where = report.location or (loop.location if loop else None)
        state.set_values(report.values, state.steps + is_in_step, where)
        if phase == "train" and not self.first_loss.has_moved and "loss" in report.values:
            self.first_loss.report(report.values["loss"], self.updates, not report.location, where)

    def follow(self, thread: int, reading: StackInfo | None, now: float, is_working: bool) -> None:
        """Most loops report their steps, but not that they have been left. None is the reading
        of a thread that has ended."""
        for loop in [each for each in self.running.values() if each.thread == thread]:
            position = loop.position(reading) if reading else "outside"
            if position == "unknown" and not loop.end_is_seen and not is_working:
                patience = max(_UNSEEN_SECONDS, _PATIENCE * self._longest_pause)
                position = "outside" if now - self.heard > patience else position
            if position == "outside" or (position == "around" and loop.source == "steps"):
                self.end(loop, now)
            elif position == "around" and loop.source != "keras":
                loop.is_between_epochs, loop.step_began = True, None
                self.leading = self.running.get("train", loop)


class Rows:
    def __init__(self) -> None:
        self._declared: float | None = None  # by the data that the latest fit was given
        self._awaits_declaration = False
        self._of_calls: list[tuple[int, bool]] = []  # in this step, each with whether it trains
        self._rows = 0.0
        self._known = self._counted = 0  # steps

    @property
    def per_step(self) -> float | None:
        is_known = self._known > (1 - _MOST_UNKNOWN) * self._counted
        return self._rows / self._known if is_known else None

    def fit_begins(self) -> None:
        self._declared, self._awaits_declaration = None, True

    def declare(self, rows: float) -> None:
        """0 if it is unknown. A fit's first data are for training, and any others to validate."""
        if self._awaits_declaration:
            self._declared, self._awaits_declaration = rows or None, False

    def call_ends(self, rows: int, graph: Graph | None) -> None:
        if len(self._of_calls) < _MOST_CALLS:
            self._of_calls.append((rows, bool(graph and graph.has_gradients)))

    def stepped(self, total: int, is_keras: bool) -> None:
        """Several calls in one step may have had the same batch, or one each."""
        steps, self._counted = total - self._counted, total
        calls, self._of_calls = self._of_calls, []
        sizes = [rows for rows, trains in calls if trains] or [rows for rows, _ in calls]
        seen = sizes[0] if steps == len(sizes) == 1 else None
        if rows := seen or (self._declared if is_keras else None):
            self._rows += rows * steps
            self._known += steps
