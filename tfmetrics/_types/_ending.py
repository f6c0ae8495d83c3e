"""How a run ended, and how far it got."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from tfmetrics._types._findings import Location

How: TypeAlias = Literal["exit", "exception", "interrupt", "signal"]
Outcome: TypeAlias = Literal["success", "failure", "unknown"]
MemoryKind: TypeAlias = Literal["host", "device", "unknown"]
# How an exception relates to the one before it in a chain. docs/reports.md describes the values.
Link: TypeAlias = Literal["cause", "wrapped", "context", "member"]

METRIC_HELP = "1 once the run has ended. The labels say how it ended and whether it succeeded."


@dataclass(frozen=True)
class Cause:
    """One exception in the chain that ended a run."""

    exception: str
    message: str
    location: Location | None
    code: str = ""  # the text of the line at `location`
    link: Link | None = None  # None for the first, which is the one that ended the program


@dataclass(frozen=True)
class Ending:
    """How a run ended. Unknown values are None. docs/reports.md describes the fields."""

    how: How
    outcome: Outcome
    status: int | None = None
    signal: str | None = None
    exception: str | None = None
    message: str | None = None
    location: Location | None = None
    code: str = ""  # the text of the line at `location`
    out_of_memory: MemoryKind | None = None
    # The monitor fills in the remaining fields.
    step: int | None = None
    total_steps: int | None = None
    unsaved_steps: int | None = None
    unsaved_seconds: float | None = None
    explanation: tuple[str, ...] = ()  # all of the above in sentences, the cause first
    causes: tuple[Cause, ...] = ()  # `exception` first, and the root cause last

    @property
    def is_cut_short(self) -> bool:
        return self.how != "exit" or self.outcome == "failure"


@dataclass(frozen=True)
class LastSeen:
    """A run's latest known position. It is all that the report of a killed job can show."""

    step: int | None = None
    total_steps: int | None = None
    location: Location | None = None
    code: str = ""  # the text of the line at `location`
    unsaved_steps: int | None = None
    unsaved_seconds: float | None = None
    explanation: tuple[str, ...] = ()  # all of the above in sentences
