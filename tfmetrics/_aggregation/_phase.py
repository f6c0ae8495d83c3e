"""The steps, step times and values of one phase: train, evaluate or predict."""

import math
from collections.abc import Mapping

from tfmetrics._aggregation._distribution import of_step_times
from tfmetrics._aggregation._stack_analysis import LoopExtent
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import BadLoss, ConstantLoss

_FLOAT32_ROUNDING = 2**-24


class Phase:
    """The totals of all the loops of one phase."""

    def __init__(self) -> None:
        self.steps = 0
        self.last_step_at = 0.0
        self.durations = of_step_times()
        self.values: dict[str, float] = {}
        self.bad_loss: BadLoss | None = None  # while a loss is not finite
        self.last_bad_loss: BadLoss | None = None  # stays when the loss recovers, like the next
        self.bad_values = 0
        self._last_finite: dict[str, tuple[int, float]] = {}  # the step and value of each loss
        self.recorded_loops = 0  # over `steps()`, that have started
        self._keras_pass: tuple[tuple[LoopExtent, ...], int] | None = None

    def note_recorded_loop(self) -> None:
        self.recorded_loops += 1

    def note_keras_pass(self, called_from: tuple[LoopExtent, ...], steps: int) -> None:
        """Keras's steps have been counted, and the program may be about to record them too."""
        self._keras_pass = called_from, steps

    def claim_keras_steps(self, recorded_from: tuple[LoopExtent, ...]) -> int:
        """The steps of the latest pass, if it ran in the same loops as the program's record."""
        latest, self._keras_pass = self._keras_pass, None
        return latest[1] if latest and latest[0] == recorded_from else 0

    def add_steps(self, steps: int, now: float) -> None:
        self.steps += steps
        self.last_step_at = now

    def set_values(self, values: Mapping[str, float], step: int, where: Location | None) -> None:
        self.values.update(values)
        for name, value in values.items():
            if not name.endswith("loss") or name.startswith("val_"):
                continue
            if math.isfinite(value):
                self._last_finite[name] = step, value
                if self.bad_loss and self.bad_loss.name == name:
                    self.bad_loss = None
                continue
            self.bad_values += 1
            if self.bad_loss is None:
                finite = self._last_finite.get(name, (0, 0.0))
                self.bad_loss = self.last_bad_loss = BadLoss(name, str(value), step, *finite, where)

    def forget_losses(self) -> None:
        """Call it when another model starts to train."""
        self.bad_loss = None
        self._last_finite.clear()


class FirstLoss:
    """Follows a model's loss until it first changes. A constant loss after that is a plateau."""

    def __init__(self) -> None:
        self.constant: ConstantLoss | None = None
        self.has_changed = False
        self._updates_before = 0

    def add(self, loss: float, updates: int, is_mean: bool, where: Location | None) -> None:
        if self.constant is None:
            self.constant, self._updates_before = ConstantLoss(loss, 0, 0, where), updates
        first, new_updates = self.constant.value, updates - self._updates_before
        # A running mean of equal numbers is off by the rounding of each addition.
        tolerance = abs(first) * new_updates * _FLOAT32_ROUNDING if is_mean else 0
        if abs(loss - first) <= tolerance:
            self.constant = ConstantLoss(first, self.constant.reports + 1, new_updates, where)
        else:
            self.constant, self.has_changed = None, True
