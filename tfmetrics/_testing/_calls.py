"""The calls that a test has made."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tfmetrics._model._paths import CALL_DURATION, CALL_ROWS, CALLS
from tfmetrics._model._snapshot import Labels, Snapshot
from tfmetrics._testing import _readings

PATHS = {CALLS, CALL_ROWS, CALL_DURATION}


@dataclass(frozen=True)
class Calls:
    """`rows` and `seconds` are for all of them together."""

    count: int
    errors: int
    rows: int
    seconds: float


def since(baseline: Snapshot, now: Snapshot, model: str | None, function: str | None) -> Calls:
    def is_meant(its_model: str, its_function: str) -> bool:
        return model in (None, its_model) and function in (None, its_function)

    known = {(labels[0], labels[2]) for labels in now[CALLS].cells}
    if (model, function) != (None, None) and not any(is_meant(*each) for each in known):
        names = ", ".join(f"model={a!r} function={b!r}" for a, b in sorted(known)) or "none"
        message = f"no call has had model={model!r} function={function!r}. There were: {names}"
        warnings.warn(message, stacklevel=3)  # a misspelt name would pass as no calls

    def changes(path: str) -> Iterator[tuple[Labels, Any]]:
        for labels, change in _readings.moved(baseline, now[path]).items():
            if is_meant(labels[0], labels[2]):
                yield labels, change

    return Calls(
        sum(count for _, count in changes(CALLS)),
        sum(count for labels, count in changes(CALLS) if labels[3] != "ok"),
        round(sum(rows.sum for _, rows in changes(CALL_ROWS))),
        sum(seconds.sum for _, seconds in changes(CALL_DURATION)),
    )
