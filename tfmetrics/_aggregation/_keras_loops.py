"""Counts and times the steps of Keras's fit, evaluate and predict."""

import collections

from tfmetrics._aggregation._loops import Loop, LoopTracker
from tfmetrics._aggregation._stack_analysis import LoopExtent, analyze
from tfmetrics._types import _events
from tfmetrics._types._events import CallSite, Event, KerasPass, PhaseName, ReportedValues
from tfmetrics._types._observations import ShortEpoch

_REMEMBERED_EPOCHS = 10


class _Executions:
    """Turns the executions of one pass over a dataset into steps.

    Keras calls its hooks once for each execution of `steps_per_execution` steps. It does not say
    how many steps the last execution really ran, so those stay unconfirmed until the pass ends.
    """

    def __init__(
        self,
        loops: LoopTracker,
        loop: Loop,
        steps_per_execution: int,
        length: int | None,
        optimizer_steps_before: int | None = None,
    ) -> None:
        self._loops, self.loop = loops, loop
        self.steps_per_execution, self._length = steps_per_execution, length
        self._optimizer_steps_before = optimizer_steps_before
        # The loops around a call of evaluate or predict that no MetricsCallback has asked to count.
        self.called_from: tuple[LoopExtent, ...] | None = None
        self.counted = 0
        self.unconfirmed = 0  # steps of the latest execution that may not have run
        self._untimed = 0  # its steps that have been counted, but not timed
        self._seconds = 0.0  # its duration, to which a wait for its results may still be added
        self._recorded_loops = loops.phases[loop.phase].recorded_loops

    def set_called_from(self, loops: tuple[LoopExtent, ...] | None) -> None:
        self.called_from = loops

    def is_recorded_by_program(self) -> bool:
        """Whether a loop over `steps()` has started meanwhile, as in a generator of its data."""
        recorded_loops = self._loops.phases[self.loop.phase].recorded_loops
        return self.called_from is not None and recorded_loops > self._recorded_loops

    def execution_started(self, now: float) -> None:
        if self._untimed and not self.unconfirmed:  # the new one may find that the data has ended
            self.flush(0, now)
        self.loop.start_timer(now)

    def execution_ended(self, now: float) -> None:
        size = self.steps_per_execution
        if self._untimed:
            self.flush(self.unconfirmed, now)  # the previous one was not the last
        is_whole = size == 1 or (self._length or 0) >= self.counted + size
        self._untimed = size if is_whole else 1
        self.unconfirmed = size - self._untimed
        self._seconds = self.loop.stop_timer(now) or 0.0
        self._count(self._untimed, now)

    def add_result_wait(self, seconds: float) -> None:
        self._seconds += seconds

    def finish(self, optimizer_steps: int | None, now: float) -> None:
        """Counts the unconfirmed steps that the optimizer or the length confirms."""
        before = self._optimizer_steps_before
        updates = None if before is None or optimizer_steps is None else optimizer_steps - before
        missing = [total - self.counted for total in (updates, self._length) if total]
        self.flush(next((each for each in missing if 0 <= each <= self.unconfirmed), 0), now)

    def flush(self, confirmed: int, now: float) -> None:
        """Records the duration of the latest execution, of which `confirmed` more steps ran."""
        if confirmed:
            self._count(confirmed, now)
        if self._untimed:
            self._loops.time_steps(self.loop, self._untimed + confirmed, self._seconds)
        self._untimed = self.unconfirmed = 0

    def _count(self, steps: int, now: float) -> None:
        self.counted += steps
        self._loops.count_steps(self.loop, steps, now)


class KerasLoops:
    """Handles the events from Keras's callback hooks."""

    def __init__(self, loops: LoopTracker) -> None:
        self._loops = loops
        self.is_loss_unread = False  # in the latest fit
        self._counts_all = False
        self._passes: dict[tuple[PhaseName, int], _Executions] = {}  # by phase and thread
        # For each call of fit, evaluate or predict in progress, the pass that it has interrupted.
        self._interrupted: dict[tuple[PhaseName, int], list[_Executions | None]] = {}
        self._epochs = collections.deque[ShortEpoch | None](maxlen=_REMEMBERED_EPOCHS)

    def set_counts_all(self, counts_all: bool) -> None:
        """With the option `keras`, evaluate and predict count too, and the loss is read."""
        self._counts_all = counts_all

    def short_epochs(self) -> tuple[ShortEpoch, ...]:
        return tuple(filter(None, self._epochs))

    def call_started(self, phase: PhaseName, thread: int) -> None:
        """A callback may call fit during a fit. The outer pass is set aside until that returns."""
        key = phase, thread
        self._interrupted.setdefault(key, []).append(self._passes.pop(key, None))

    def call_ended(self, phase: PhaseName, thread: int, now: float) -> None:
        key = phase, thread
        interrupted = self._interrupted.pop(key, [None])
        if interrupted[:-1]:
            self._interrupted[key] = interrupted[:-1]
        self.end(phase, thread, now)  # Keras does not report the end if it raises
        if outer := interrupted[-1]:
            self._passes[key] = outer
            if outer.loop.reports_end and phase not in self._loops.running:
                self._loops.start(outer.loop, now)

    def loop_started(self, now: float, event: Event[KerasPass], is_in_span: bool) -> None:
        """Without the callback, a pass counts only if the program does not record its phase."""
        keras_pass, phase, thread = event.subject, event.subject.phase, event.thread
        has_callback = isinstance(event, _events.CallbackLoopStarted)
        current = self._passes.get((phase, thread))
        is_duplicate = keras_pass.is_also_probed and current and not current.loop.done
        if not is_duplicate:
            self.end(phase, thread, now)
            if phase == "evaluate":
                self._loops.note_work_started(now)
            # A custom training loop may call only some hooks, so its updates are counted instead.
            is_wanted = is_in_span if phase == "train" else self._counts_all
            if not has_callback and (not is_wanted or self._is_recorded(keras_pass, thread)):
                return
            self._start(keras_pass, thread, is_in_span, now)
        if phase == "train":
            self.is_loss_unread = not (has_callback or self._counts_all)
        else:
            around = analyze(keras_pass.site.stack).loops
            around = around[:-1] if is_in_span else around  # the last is Keras's own
            self._passes[phase, thread].set_called_from(None if has_callback else around)

    def epoch_started(self, now: float, event: _events.EpochStarted) -> None:
        if (previous := self._passes.get(("train", event.thread))) is None:
            return
        epoch, loop = event.subject, previous.loop
        previous.flush(0, now)
        self._passes["train", event.thread] = _Executions(
            self._loops, loop, previous.steps_per_execution, epoch.length, epoch.optimizer_steps
        )
        if epoch.length and epoch.epochs:
            loop.set_total(loop.done + epoch.length * (epoch.epochs - epoch.number))
        loop.enter("in Python")
        if not self._is_nested("train", event.thread):
            self._loops.set_values("train", ReportedValues("train", {"epoch": epoch.number + 1.0}))

    def epoch_ended(self, now: float, event: _events.EpochEnded) -> None:
        if (current := self._passes.get(("train", event.thread))) is None:
            return
        epoch, loop = event.subject, current.loop
        most_steps, expected = current.counted + current.unconfirmed, epoch.length or 0
        current.finish(epoch.optimizer_steps, now)
        loop.enter("between epochs")
        is_short = most_steps < expected / 2 and not epoch.is_stopped and _is_keras_own(loop)
        short = ShortEpoch(epoch.number + 1, current.counted, expected, loop.location)
        self._epochs.append(short if is_short else None)

    def batch_started(self, now: float, event: _events.BatchStarted) -> None:
        if current := self._counting(event.subject, event.thread):
            loop = current.loop
            if event.site:
                self._locate(loop, event.site)
            if self._loops.running.get(loop.phase) is not loop:
                self._loops.start(loop, now)  # a custom loop that calls the hooks is entered again
            current.execution_started(now)
            loop.enter("executing")

    def batch_ended(self, now: float, event: _events.BatchEnded) -> None:
        if current := self._counting(event.subject, event.thread):
            if event.site:
                self._locate(current.loop, event.site)
            current.loop.enter("in Python")
        elif loop := self._loops.running.get(event.subject):
            # Keras may call a callback later, from another thread.
            current = self._passes.get((loop.phase, loop.thread))
        if current:
            current.execution_ended(now)

    def add_result_wait(self, thread: int, seconds: float) -> None:
        """A wait for the device after an execution has returned is part of that execution."""
        loop = self._loops.active
        is_between_steps = loop is not None and loop.step_started_at is None
        if loop and is_between_steps and (current := self._passes.get((loop.phase, thread))):
            current.add_result_wait(seconds)

    def loop_ended(self, now: float, event: _events.KerasLoopEnded) -> None:
        self.end(event.subject, event.thread, now)

    def end(self, phase: PhaseName, thread: int, now: float) -> None:
        if current := self._passes.pop((phase, thread), None):
            current.finish(None, now)
            self._loops.end(current.loop, now)
            if current.called_from is not None:
                self._loops.phases[phase].note_keras_pass(current.called_from, current.counted)

    def abandon(self, phase: PhaseName, thread: int, now: float) -> None:
        """Ends the loop without counting its last step, after `end` has failed."""
        self._passes.pop((phase, thread), None)
        loop = self._loops.running.get(phase)
        if loop and loop.source == "keras" and loop.thread == thread:
            self._loops.end(loop, now)

    def _start(self, keras_pass: KerasPass, thread: int, is_in_span: bool, now: float) -> None:
        phase, length = keras_pass.phase, keras_pass.length
        loop = Loop(phase, "keras", thread, reports_end=is_in_span)
        loop.locate(keras_pass.site)
        if phase == "train":
            if not self._is_nested(phase, thread):
                self._epochs.clear()
        else:
            training = self._loops.running.get("train")
            if phase == "evaluate" and training and training.source == "keras":
                length = keras_pass.validation_length
            loop.set_evaluation(True)
            loop.set_total(length)
        self._loops.start(loop, now)
        size = keras_pass.steps_per_execution
        self._passes[phase, thread] = _Executions(self._loops, loop, size, length)

    def _is_recorded(self, keras_pass: KerasPass, thread: int) -> bool:
        """Whether the program is recording the steps of this phase itself."""
        running = self._loops.running.get(keras_pass.phase)
        if running is None or running.source not in ("steps", "record_step"):
            return False
        # The sampler may not have seen yet that the program has left that loop.
        position = running.position(analyze(keras_pass.site.stack))
        return running.thread != thread or position != "outside"

    def _is_nested(self, phase: PhaseName, thread: int) -> bool:
        outer = self._interrupted.get((phase, thread), ())
        return any(each and each.loop.reports_end for each in outer)

    def _counting(self, phase: PhaseName, thread: int) -> _Executions | None:
        """The thread's pass, unless its data has turned out to be wrapped in `steps()`."""
        current = self._passes.get((phase, thread))
        if current and current.is_recorded_by_program():
            del self._passes[phase, thread]
            return None
        return current

    def _locate(self, loop: Loop, site: CallSite) -> None:
        if not _is_keras_own(loop):
            loop.locate(site)
            self._loops.note_location(loop)


def _is_keras_own(loop: Loop) -> bool:
    """False for a custom loop that calls the hooks of Keras's callbacks."""
    return bool(loop.extents) and loop.extents[-1].is_keras
