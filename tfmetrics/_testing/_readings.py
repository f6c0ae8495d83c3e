"""Compares two readings of a metric, following the rules of TensorFlow's C++ CellReader."""

import enum
import functools
import operator
from collections.abc import Mapping
from typing import TypeAlias

from tfmetrics._testing import _exported
from tfmetrics._types import _validation
from tfmetrics._types._errors import WrongTypeError
from tfmetrics._types._snapshot import (
    UNTOUCHED,
    Histogram,
    Labels,
    Metric,
    Percentiles,
    Snapshot,
    Value,
)


class Wildcard(enum.Enum):
    """The type of ANY. Passing ANY as a label value makes the test reader sum over that label."""

    ANY = enum.auto()

    def __repr__(self) -> str:
        return "ANY"


ANY = Wildcard.ANY


CellKey: TypeAlias = tuple[str | Wildcard, ...]


class Readings:
    """Reads cells relative to a baseline. A metric or cell missing from it starts at zero."""

    def __init__(self, baseline: Snapshot) -> None:
        self.baseline = baseline
        self._at_last_delta: dict[tuple[str, CellKey], Value] = {}

    def include(self, name: str) -> None:
        """Adds an exported name to the baseline."""
        self.baseline = _exported.including(self.baseline, name)

    def read(self, metric: Metric, key: CellKey) -> Value:
        return (
            change(self.baseline, metric, key) if metric.kind == "cumulative" else at(metric, key)
        )

    def delta(self, metric: Metric, key: CellKey) -> Value:
        __tracebackhide__ = True
        require_subtractable(metric)
        cell, now = (metric.name, key), at(metric, key)
        before = self._at_last_delta.get(cell, earlier(self.baseline, metric, key))
        self._at_last_delta[cell] = now
        return _difference(metric, now, before)


def matching(metric: Metric, key: CellKey) -> list[Value]:
    """The values of the cells that match the key."""
    if ANY not in key:
        labels = tuple(map(str, key))
        return [metric.cells[labels]] if labels in metric.cells else []
    return [
        value
        for labels, value in metric.cells.items()
        if all(wanted in (ANY, label) for wanted, label in zip(key, labels, strict=True))
    ]


def at(metric: Metric, key: CellKey) -> Value:
    return functools.reduce(operator.add, matching(metric, key) or [UNTOUCHED[metric.value_type]])


def earlier(baseline: Snapshot, metric: Metric, key: CellKey) -> Value:
    then = baseline.get(metric.name)
    if then is None or then.value_type != metric.value_type:
        return UNTOUCHED[metric.value_type]
    return at(then, key)


def change(baseline: Snapshot, metric: Metric, key: CellKey) -> Value:
    return _difference(metric, at(metric, key), earlier(baseline, metric, key))


def _difference(metric: Metric, now: Value, before: Value) -> Value:
    """A conversion to seconds must not make an exact change inexact."""
    is_converted = isinstance(metric, _exported.ExportedMetric) and metric.value_type == "double"
    return round(now - before, 9) if is_converted else now - before


def moved(baseline: Snapshot, metric: Metric) -> dict[Labels, Value]:
    """The change in each cell that has changed. For a string or a bool, it is the new value."""
    cells = {}
    for key, now in metric.cells.items():
        before = earlier(baseline, metric, key)
        is_nan = now != now and before != before
        if amount(now) != amount(before) and not is_nan:
            cells[key] = now if isinstance(now, str | bool) else now - before
    return cells


def amount(value: Value) -> Value:
    """The number that assertions compare. For a distribution, it is the sample count."""
    return int(value.num) if isinstance(value, Histogram | Percentiles) else value


def require_subtractable(metric: Metric) -> None:
    __tracebackhide__ = True
    if metric.value_type in ("string", "bool"):
        raise WrongTypeError(
            f"{metric.name} is a {metric.value_type} gauge, so it has no delta; use read()"
        )


def with_any(
    metric: Metric, by_position: tuple[object, ...], by_name: Mapping[str, object]
) -> Mapping[str, object]:
    """The named label values, with ANY for each label that has been left out."""
    rest = dict.fromkeys(metric.label_names[len(by_position) :], ANY)
    if by_name.keys() - rest.keys() or metric.value_type in ("string", "bool"):
        return by_name  # so that the error shows the labels as they were given
    return {**rest, **by_name}


def key_of(
    metric: Metric, by_position: tuple[object, ...], by_name: Mapping[str, object]
) -> CellKey:
    __tracebackhide__ = True
    names = metric.label_names
    values = _validation.in_order(metric.name, names, by_position, by_name)
    key = tuple(
        ANY if value is ANY else _validation.readable(_validation.label(value, name, metric.name))
        for name, value in zip(names, values, strict=True)
    )
    if ANY in key and metric.value_type in ("string", "bool"):
        raise WrongTypeError(f"{metric.name} is a {metric.value_type} gauge, which ANY cannot sum")
    return key
