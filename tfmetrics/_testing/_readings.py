"""Compares metrics that were read at two moments, by the rules of TensorFlow's C++ CellReader."""

import enum
import functools
import operator
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from tfmetrics._types import _validation
from tfmetrics._types._errors import WrongTypeError
from tfmetrics._types._paths import CALL_DURATION, CALL_ROWS, CALLS
from tfmetrics._types._snapshot import (
    UNTOUCHED,
    Histogram,
    Labels,
    Metric,
    Percentiles,
    Snapshot,
    Value,
)

PATHS = {CALLS, CALL_ROWS, CALL_DURATION}


class Wildcard(enum.Enum):
    """As a label's value in the test reader, ANY sums over that label."""

    ANY = enum.auto()

    def __repr__(self) -> str:
        return "ANY"


ANY = Wildcard.ANY


CellKey: TypeAlias = tuple[str | Wildcard, ...]


class Readings:
    """Reads cells against a baseline. A metric or a cell that the baseline lacks starts at zero."""

    def __init__(self, baseline: Snapshot) -> None:
        self.baseline = baseline
        self._at_last_delta: dict[tuple[str, CellKey], Value] = {}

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
        return now - before


def matching(metric: Metric, key: CellKey) -> list[Value]:
    """The values of the cells that the key names."""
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
    return at(metric, key) - earlier(baseline, metric, key)


def moved(baseline: Snapshot, metric: Metric) -> dict[Labels, Value]:
    """The change of each cell that has moved; for a string or a bool, the new value."""
    cells = {}
    for key, now in metric.cells.items():
        before = earlier(baseline, metric, key)
        is_nan = now != now and before != before
        if amount(now) != amount(before) and not is_nan:
            cells[key] = now if isinstance(now, str | bool) else now - before
    return cells


def amount(value: Value) -> Value:
    """What a value is compared by: for a distribution, its number of samples."""
    return int(value.num) if isinstance(value, Histogram | Percentiles) else value


def require_subtractable(metric: Metric) -> None:
    __tracebackhide__ = True
    if metric.value_type in ("string", "bool"):
        raise WrongTypeError(
            f"{metric.name} is a {metric.value_type} gauge, which has no change; use read()"
        )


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


@dataclass(frozen=True)
class CallsMade:
    """`rows` and `seconds` are for all of them together."""

    count: int
    errors: int
    rows: int
    seconds: float


def since(baseline: Snapshot, now: Snapshot, model: str | None, function: str | None) -> CallsMade:
    def is_meant(its_model: str, its_function: str) -> bool:
        return model in (None, its_model) and function in (None, its_function)

    known = {(labels[0], labels[2]) for labels in now[CALLS].cells}
    if (model, function) != (None, None) and not any(is_meant(*each) for each in known):
        names = ", ".join(f"model={a!r} function={b!r}" for a, b in sorted(known)) or "none"
        message = f"no call has had model={model!r} function={function!r}. There were: {names}"
        warnings.warn(message, stacklevel=3)  # a misspelt name would pass as no calls

    def changes(path: str) -> Iterator[tuple[Labels, Any]]:
        for labels, change in moved(baseline, now[path]).items():
            if is_meant(labels[0], labels[2]):
                yield labels, change

    return CallsMade(
        sum(count for _, count in changes(CALLS)),
        sum(count for labels, count in changes(CALLS) if labels[3] != "ok"),
        round(sum(rows.sum for _, rows in changes(CALL_ROWS))),
        sum(seconds.sum for _, seconds in changes(CALL_DURATION)),
    )
