"""One figure of two runs, and its row in the tables of `compare`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tfmetrics._model._wording import duration

WIDTH = 16  # of the first column


class Change(NamedTuple):
    name: str
    old: float
    new: float

    @property
    def percent(self) -> float | None:
        """None where something has come from nothing."""
        if self.old:
            return (self.new / self.old - 1) * 100
        return None if self.new else 0.0

    def in_percent(self) -> str:
        return "from none" if self.percent is None else f"{self.percent:+.0f}%"

    def in_time(self) -> str:
        return ("+" if self.new >= self.old else "-") + duration(abs(self.new - self.old))

    def as_json(self) -> dict[str, Any]:
        return {**self._asdict(), "percent": self.percent}


def heading(title: str, width: int = WIDTH) -> str:
    return f"{title:{width + 2}}{'old':>12}{'new':>12}{'change':>12}"


def row(
    title: str, each: Change, shown: Callable[[float], str], change: str, width: int = WIDTH
) -> str:
    return f"  {title:{width}}{shown(each.old):>12}{shown(each.new):>12}{change:>12}"


def amount(value: float) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(f"{value} is no amount")
    return value
