"""How a run has ended."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from tfmetrics._report._wording import ENDINGS
from tfmetrics._types._findings import Location

How: TypeAlias = Literal["exit", "exception", "interrupt", "signal"]
Outcome: TypeAlias = Literal["success", "failure", "unknown"]
MemoryKind: TypeAlias = Literal["host", "device", "unknown"]

METRIC_HELP = "1 once the run has ended, with how it did and whether it succeeded."


@dataclass(frozen=True)
class Ending:
    """Whatever is not known is None. docs/reports.md describes the fields."""

    how: How
    outcome: Outcome
    status: int | None = None
    signal: str | None = None
    exception: str | None = None
    message: str | None = None
    location: Location | None = None
    code: str = ""  # the text of the line at `location`
    out_of_memory: MemoryKind | None = None
    # The rest comes from what the Monitor has seen.
    step: int | None = None
    total_steps: int | None = None
    unsaved_steps: int | None = None
    unsaved_seconds: float | None = None
    explanation: tuple[str, ...] = ()  # all of the above in sentences, the cause first

    @property
    def is_cut_short(self) -> bool:
        return self.how != "exit" or self.outcome == "failure"

    @property
    def title(self) -> str:
        return ENDINGS.get(self.how) or ENDINGS[self.outcome]


@dataclass(frozen=True)
class LastSeen:
    """How far a run has come. For a job that is killed, nothing more will ever be known."""

    step: int | None = None
    total_steps: int | None = None
    location: Location | None = None
    code: str = ""  # the text of the line at `location`
    unsaved_steps: int | None = None
    unsaved_seconds: float | None = None
    explanation: tuple[str, ...] = ()  # all of the above in sentences
