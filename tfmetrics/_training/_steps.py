"""The loops that are running, and the steps and values of each phase."""

import collections
from collections.abc import Callable

from tfmetrics._model._events import PhaseName, Report
from tfmetrics._model._findings import Location
from tfmetrics._training._loop import Loop
from tfmetrics._training._phase import FirstLoss, Phase
from tfmetrics._training._reading import Extent, Reading

# A loop that no stack shows has ended after this long without a step, and thrice its longest pause.
_UNSEEN_SECONDS, _PATIENCE = 5, 3


class Steps:
    def __init__(
        self, on_step: Callable[[float, Loop], None], on_stage: Callable[[], None]
    ) -> None:
        self._on_step, self._on_stage = on_step, on_stage
        self.phases: dict[PhaseName, Phase] = collections.defaultdict(Phase)
        self.running: dict[PhaseName, Loop] = {}
        self.leading: Loop | None = None  # the one whose thread's time is divided
        self.trained: Loop | None = None  # the latest training loop, also once it has ended
        self.outermost: Extent | None = None  # around that one
        self.location: Location | None = None  # of that one
        self.started: float | None = None
        self.stage = 0
        self.heard = 0.0  # when a loop last reported
        self.updates = 0  # of variables, whether or not they count as steps
        self.first_loss = FirstLoss()
        self.inferred = 0  # steps of the running loop that the program may yet record itself
        self._longest_pause = 0.0
        self._stage_extents: tuple[Extent, ...] | None = None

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

    def report(self, phase: PhaseName, report: Report, is_in_step: bool = False) -> None:
        loop, state = self.running.get(phase), self.phases[phase]
        where = report.location or (loop.location if loop else None)
        state.set_values(report.values, state.steps + is_in_step, where)
        if phase == "train" and not self.first_loss.has_moved and "loss" in report.values:
            self.first_loss.report(report.values["loss"], self.updates, not report.location, where)

    def follow(self, thread: int, reading: Reading | None, now: float, is_working: bool) -> None:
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
