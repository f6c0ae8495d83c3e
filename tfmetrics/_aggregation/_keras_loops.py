"""Turns the events of Keras's fit, evaluate and predict into steps and their times."""

import collections

from tfmetrics._aggregation._loops import Loop, LoopTracker
from tfmetrics._types._events import CallSite, Epoch, Event, KerasPass, PhaseName, ReportedValues
from tfmetrics._types._observations import ShortEpoch

_LATEST_EPOCHS = 10


class _Pass:
    """One pass over a dataset. Keras calls its hooks once for each execution of several steps,
    and does not say how many of them the last execution really ran."""

    def __init__(
        self,
        steps: LoopTracker,
        loop: Loop,
        per_execution: int,
        length: int | None,
        optimizer_steps: int | None = None,
    ) -> None:
        self._steps, self.loop = steps, loop
        self._optimizer_steps = optimizer_steps  # before this pass
        self.per_execution, self.length = per_execution, length
        self.counted = 0
        self.in_doubt = 0  # steps of the latest execution that may not have run
        self.seconds = 0.0  # of that execution, to which a wait for its results may yet be added
        self._untimed = 0  # its steps that have been counted

    def execution_begins(self, now: float) -> None:
        if self._untimed and not self.in_doubt:  # this one may yet find that the data has ended
            self.close(0, now)
        self.loop.step_began = now

    def execution_ends(self, now: float) -> None:
        began, size = self.loop.step_began, self.per_execution
        if self._untimed:
            self.close(self.in_doubt, now)  # the one before was not the last
        is_whole = size == 1 or (self.length or 0) >= self.counted + size
        self._untimed = size if is_whole else 1
        self.in_doubt = size - self._untimed
        self.seconds, self.loop.step_began = 0.0 if began is None else now - began, None
        self._count(self._untimed, now)

    def finish(self, optimizer_steps: int | None, now: float) -> None:
        """Steps that neither the optimizer nor the length vouches for are not counted."""
        before = self._optimizer_steps
        updates = None if before is None or optimizer_steps is None else optimizer_steps - before
        rests = [total - self.counted for total in (updates, self.length) if total]
        self.close(next((rest for rest in rests if 0 <= rest <= self.in_doubt), 0), now)

    def close(self, confirmed: int, now: float) -> None:
        if confirmed:
            self._count(confirmed, now)
        if self._untimed:
            self._steps.time(self.loop, self._untimed + confirmed, self.seconds)
        self._untimed = self.in_doubt = 0

    def _count(self, steps: int, now: float) -> None:
        self.counted += steps
        self._steps.count(self.loop, steps, now)


class KerasLoops:
    def __init__(self, steps: LoopTracker) -> None:
        self._steps = steps
        self.reports_all = False  # --keras
        self.is_loss_unread = False  # of the latest fit
        self._passes: dict[tuple[PhaseName, int], _Pass] = {}  # by phase and thread
        self._epochs: collections.deque[ShortEpoch | None] = collections.deque(
            maxlen=_LATEST_EPOCHS
        )

    def short_epochs(self) -> tuple[ShortEpoch, ...]:
        return tuple(filter(None, self._epochs))

    def begins(self, now: float, event: Event, is_in_door: bool) -> None:
        """Without a report, only the steps of fit count, and only where nothing records others."""
        described: KerasPass = event.subject
        phase, is_report = described.phase, event.kind == "keras reports"
        is_reported = is_report or self.reports_all
        current = self._passes.get((phase, event.thread))
        if not (is_report and event.value and current and not current.loop.done):
            self.end(phase, event.thread, now)
            recorded = self._steps.running.get("train")
            is_free = not recorded or recorded.source in ("updates", "keras")
            if not is_reported and not (phase == "train" and is_in_door and is_free):
                return
            self._begin(described, event.thread, is_in_door, now)
        if phase == "train":
            self.is_loss_unread = not is_reported

    def epoch_begins(self, now: float, event: Event) -> None:
        if (current := self._passes.get(("train", event.thread))) is None:
            return
        epoch: Epoch = event.subject
        loop = current.loop
        current.close(0, now)
        current = _Pass(
            self._steps, loop, current.per_execution, epoch.length, epoch.optimizer_steps
        )
        self._passes["train", event.thread] = current
        if epoch.length and epoch.epochs:
            loop.total = loop.done + epoch.length * (epoch.epochs - epoch.number)
        loop.is_between_epochs = False
        self._steps.report("train", ReportedValues("train", {"epoch": float(epoch.number + 1)}))

    def epoch_ends(self, now: float, event: Event) -> None:
        if (current := self._passes.get(("train", event.thread))) is None:
            return
        epoch: Epoch = event.subject
        loop, at_most = current.loop, current.counted + current.in_doubt
        current.finish(epoch.optimizer_steps, now)
        loop.is_between_epochs, loop.activity, loop.step_began = True, None, None
        is_short = at_most < (epoch.length or 0) / 2 and not epoch.is_stopped
        short = ShortEpoch(epoch.number + 1, current.counted, epoch.length or 0, loop.location)
        self._epochs.append(short if is_short and _is_keras_own(loop) else None)

    def batch_begins(self, now: float, event: Event) -> None:
        if current := self._passes.get((event.subject, event.thread)):
            loop = current.loop
            if event.value:
                self._locate(loop, event.value)
            if self._steps.running.get(loop.phase) is not loop:
                self._steps.begin(loop, now)  # a custom loop that calls the hooks is entered again
            current.execution_begins(now)
            if loop.phase == "train":
                loop.activity, loop.is_between_epochs = "compute", False

    def batch_ends(self, now: float, event: Event) -> None:
        if current := self._passes.get((event.subject, event.thread)):
            if event.value:
                self._locate(current.loop, event.value)
            if event.subject == "train":
                current.loop.activity = None
        elif loop := self._steps.running.get(event.subject):
            # Keras may call a callback from another thread, and later.
            current = self._passes.get((loop.phase, loop.thread))
        if current:
            current.execution_ends(now)

    def result_waited(self, thread: int, seconds: float) -> None:
        """An execution has returned, and the device has only now done its work."""
        loop = self._steps.leading
        if loop and loop.step_began is None and (current := self._passes.get((loop.phase, thread))):
            current.seconds += seconds

    def ends(self, now: float, event: Event) -> None:
        self.end(event.subject, event.thread, now)

    def end(self, phase: PhaseName, thread: int, now: float) -> None:
        if current := self._passes.pop((phase, thread), None):
            current.finish(None, now)
            self._steps.end(current.loop, now)

    def abandon(self, phase: PhaseName, thread: int, now: float) -> None:
        """Ends the loop without counting its last step, after `end` has failed."""
        self._passes.pop((phase, thread), None)
        loop = self._steps.running.get(phase)
        if loop and loop.source == "keras" and loop.thread == thread:
            self._steps.end(loop, now)

    def _begin(self, described: KerasPass, thread: int, is_in_door: bool, now: float) -> None:
        phase, length = described.phase, described.length
        loop, train = Loop(phase, "keras", thread), self._steps.running.get("train")
        loop.end_is_seen = is_in_door
        loop.locate(described.site)
        if phase == "train":
            self._epochs.clear()
        else:
            if phase == "evaluate" and train and train.source == "keras":
                length = described.validation_length
            loop.activity, loop.total = "evaluation", length
        self._steps.begin(loop, now)
        self._passes[phase, thread] = _Pass(
            self._steps, loop, described.steps_per_execution, length
        )

    def _locate(self, loop: Loop, site: CallSite) -> None:
        if not _is_keras_own(loop):
            loop.locate(site)
            self._steps.place(loop)


def _is_keras_own(loop: Loop) -> bool:
    """Rather than a custom loop that calls the hooks."""
    return bool(loop.extents) and not loop.extents[-1].first
