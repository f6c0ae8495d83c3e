"""Adds up the calls that a test has made, and refuses a name that cannot be known."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tfmetrics._aggregation._call_stats import FunctionTotals, TotalsByName
from tfmetrics._types import _validation
from tfmetrics._types._errors import ConfigError
from tfmetrics._types._events import UNNAMED, Callee

# A Keras model whose load was not seen goes by its own name, which Keras may have made up.
_NO_REAL_NAME = re.compile(rf"{UNNAMED}|(sequential|functional|model)(_\d+)?")
_HOW_TO_NAME = "Call tfmetrics.name_model(model, name, version) before the model's first call."


@dataclass(frozen=True)
class CallsMade:
    """Totals for the completed model calls. `rows` is the number of samples in them."""

    count: int
    errors: int
    rows: int
    seconds: float


def calls_since(before: TotalsByName, now: TotalsByName, **labels: object) -> CallsMade:
    """`labels` are fields of Callee. None matches any value."""
    __tracebackhide__ = True
    wanted = {
        name: _validation.readable(_validation.label(value, name, "a call"))
        for name, value in labels.items()
        if value is not None
    }
    matching = [callee for callee in now if wanted.items() <= callee._asdict().items()]
    called = [callee for callee, totals in now.items() if totals != before.get(callee)]
    check_names(wanted, called, now, depth=2)
    if wanted and not matching:  # a misspelled name would read as zero calls
        known = ", ".join(_shown(each._asdict()) for each in sorted(now)) or "none"
        warnings.warn(f"no call matches {_shown(wanted)}. Known calls: {known}", stacklevel=3)

    def increase(field: str) -> Any:
        earlier = sum(getattr(before.get(each, FunctionTotals()), field) for each in matching)
        return sum(getattr(now[each], field) for each in matching) - earlier

    return CallsMade(*map(increase, ("calls", "errors", "samples", "seconds")))


def check_names(
    wanted: dict[str, str], called: Iterable[Callee], known: Iterable[Callee], depth: int
) -> None:
    """Objects if the wanted model or version may be that of a called model without a name.

    `depth` is the number of tfmetrics frames between this function and the test.
    """
    __tracebackhide__ = True
    wanted = {name: wanted[name] for name in ("model", "version") if wanted.get(name)}

    def matches(callee: Callee) -> bool:
        return wanted.items() <= callee._asdict().items()

    called = list(called)
    unnamed = [each for each in called if _NO_REAL_NAME.fullmatch(each.model) and not each.version]
    if not unnamed or any(map(matches, called)):
        return
    message = (
        f"cannot tell whether {_shown(wanted)} was called. The test has called {min(unnamed)}, "
        f"whose file tfmetrics has not seen, so that model has no name or version. {_HOW_TO_NAME}"
    )
    if not any(map(matches, known)):
        raise ConfigError(message)
    warnings.warn(message, stacklevel=depth + 2)


def _shown(labels: dict[str, str]) -> str:
    return " ".join(f"{name}={value!r}" for name, value in labels.items())
