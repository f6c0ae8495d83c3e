"""The steps, step times and values of one phase, and the metrics that show them."""

import bisect
import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from tfmetrics._types import _paths
from tfmetrics._types._events import PhaseName
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import BadLoss, ConstantLoss
from tfmetrics._types._snapshot import Cells, Histogram, Metric, MetricKind, ValueType

PHASES: tuple[PhaseName, ...] = get_args(PhaseName)

_FLOAT32_ROUNDING = 2**-24

_LARGEST = sys.float_info.max


class Phase:
    def __init__(self) -> None:
        self.steps = 0
        self.last_step = 0.0
        self.durations = of_step_times()
        self.values: dict[str, float] = {}
        self.bad_loss: BadLoss | None = None
        self.bad_values = 0  # these two stay when the loss recovers
        self.latest_bad_loss: BadLoss | None = None
        self._good: dict[str, tuple[int, float]] = {}  # the latest finite value of each loss

    def set_values(self, values: Mapping[str, float], step: int, where: Location | None) -> None:
        self.values.update(values)
        for name, value in values.items():
            if name.endswith("loss") and not name.startswith("val_"):
                if math.isfinite(value):
                    self._good[name] = step, value
                    if self.bad_loss and self.bad_loss.name == name:
                        self.bad_loss = None
                    continue
                self.bad_values += 1
                if self.bad_loss is None:
                    good = self._good.get(name, (0, 0.0))
                    self.bad_loss = BadLoss(name, str(value), step, *good, where)
                    self.latest_bad_loss = self.bad_loss

    def forget_losses(self) -> None:
        """They were another model's."""
        self.bad_loss = None
        self._good.clear()


class FirstLoss:
    """Follows a model's loss until it first moves. What stays the same later is a plateau."""

    def __init__(self) -> None:
        self.constant: ConstantLoss | None = None
        self.has_moved = False
        self._updates_before = 0

    def report(self, loss: float, updates: int, is_mean: bool, where: Location | None) -> None:
        if self.constant is None:
            self.constant, self._updates_before = ConstantLoss(loss, 0, 0, where), updates
        first, since = self.constant.value, updates - self._updates_before
        # A running mean of equal numbers is off by the rounding of each addition.
        if abs(loss - first) <= (abs(first) * since * _FLOAT32_ROUNDING if is_mean else 0):
            self.constant = ConstantLoss(first, self.constant.reports + 1, since, where)
        else:
            self.constant, self.has_moved = None, True


def metrics(
    phases: Mapping[PhaseName, Phase], overdue: Mapping[PhaseName, float], process_start: float
) -> list[Metric]:
    """`overdue` has the phases whose loop is running."""

    def metric(
        path: str, description: str, kind: MetricKind, value_type: ValueType, cell: Any
    ) -> Metric:
        cells = {(name,): cell(name, phase) for name, phase in phases.items()}
        known: Cells = {key: value for key, value in cells.items() if value is not None}
        return Metric(path, description, kind, value_type, ("phase",), known)

    values: Cells = {
        (name, key): n for name, phase in phases.items() for key, n in phase.values.items()
    }
    return [
        metric(_paths.STEPS, "Steps done.", "cumulative", "int", lambda _, phase: phase.steps),
        metric(
            _paths.STEP_DURATION,
            "The time of a step, its wait for input included.",
            "cumulative",
            "histogram",
            lambda _, phase: phase.durations.histogram(),
        ),
        Metric(
            _paths.VALUE,
            "The latest loss, epoch, learning rate and other values that the loop reported.",
            "gauge",
            "double",
            ("phase", "name"),
            values,
        ),
        metric(
            _paths.LAST_STEP,
            "When the latest step ended.",
            "gauge",
            "double",
            lambda _, phase: process_start + phase.last_step if phase.steps else None,
        ),
        metric(
            _paths.ACTIVE,
            "1 while the phase's loop is running.",
            "gauge",
            "bool",
            lambda name, _: name in overdue,
        ),
        metric(
            _paths.OVERDUE,
            "How long the loop has been in a step that should have ended. 0 in a warm-up, "
            "a checkpoint, another phase, and between epochs.",
            "gauge",
            "double",
            lambda name, _: overdue.get(name, 0.0),
        ),
    ]


class Distribution:
    def __init__(self, limits: Iterable[float]) -> None:
        """A value that equals a limit goes below it, as Prometheus's `le` says."""
        self._limits = (*limits, _LARGEST)
        self._buckets = [0.0] * len(self._limits)
        self.sum = self._squares = 0.0
        self._least, self._most = _LARGEST, -_LARGEST

    def add(self, total: float, count: int = 1) -> None:
        """`total` is for all of them together."""
        each = total / count
        self._buckets[bisect.bisect_left(self._limits, each)] += count
        self.sum += total
        self._squares += each * total
        if each < self._least:
            self._least = each
        if each > self._most:
            self._most = each

    @property
    def most(self) -> float | None:
        return self._most if self._most >= self._least else None

    def histogram(self) -> Histogram:
        counts, extremes = tuple(self._buckets), (self._least, self._most)
        return Histogram(sum(counts), self.sum, *extremes, self._squares, self._limits, counts)


def of_step_times() -> Distribution:
    """From 1 ms to 500 s."""
    return Distribution(
        float(f"{digits}e{power}") for power in range(-3, 3) for digits in (1, 2.5, 5)
    )
