"""Whether one of two runs had less of its machine, and how much slower that alone makes it."""

from dataclasses import dataclass
from typing import Any

from tfmetrics._cli._change import amount
from tfmetrics._model._wording import cores

_NOTABLE_SHARE = 0.02  # of the time; a quiet machine's own housekeeping takes less
_MOST_STARVED = 0.99


@dataclass(frozen=True)
class Machine:
    cores: float
    used: float
    starved: float | None


def machine_of(report: dict[str, Any]) -> Machine | None:
    if not (told := report.get("machine")):  # an earlier release wrote none
        return None
    starved = told["starved_share"]
    return Machine(
        amount(told["cores"]),
        amount(told["cores_used"] or 0),
        None if starved is None else min(amount(starved), _MOST_STARVED),
    )


@dataclass(frozen=True)
class Handicap:
    run: str  # "old" or "new"
    factor: float  # by which it can have been slower for that
    reason: str

    def as_json(self) -> dict[str, Any]:
        return {"run": self.run, "percent": (self.factor - 1) * 100, "reason": self.reason}

    def __str__(self) -> str:
        effect = "--fail-over allows for that" if self.run == "new" else "it may hide a regression"
        return (
            f"The {self.run} run had less of the machine: {self.reason}. That alone can make it "
            f"take {self.factor - 1:.0%} more time, and {effect}."
        )


def handicap(old: Machine | None, new: Machine | None) -> Handicap | None:
    """The largest one. A quota is both a limit and a wait, so they are not multiplied."""
    if not old or not new:
        return None
    found = [*_handicaps("new", new, old), *_handicaps("old", old, new)]
    return max(found, key=lambda each: each.factor, default=None)


def _handicaps(name: str, run: Machine, other: Machine) -> list[Handicap]:
    found = []
    if 0 < run.cores < min(other.cores, other.used):
        reason = f"it may use {cores(run.cores)}, and the other used {cores(other.used)}"
        found.append(Handicap(name, other.used / run.cores, reason))
    if run.starved and other.starved is not None and run.starved > other.starved + _NOTABLE_SHARE:
        reason = (
            f"it waited for a core for {run.starved:.0%} of its time, and the other for "
            f"{other.starved:.0%}"
        )
        found.append(Handicap(name, (1 - other.starved) / (1 - run.starved), reason))
    return found
