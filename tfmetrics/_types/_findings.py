"""Findings: the problems that tfmetrics reports about a job."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from tfmetrics._types._mappings import Frozen
from tfmetrics._types._notebook_cells import shown_file, shown_place

Severity: TypeAlias = Literal["critical", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # most severe first

LARGE_LOSS = 0.2  # an avoidable activity that takes this share of the time always gets a finding
# The work that a run must have done, apart from start-up and idle time, to be judged at its end.
MIN_JUDGED_SECONDS = 3
EVIDENCE_SECONDS = 20  # of steps or calls, before a running job is called healthy


@dataclass(frozen=True, slots=True)
class Location:
    """A line of the user's code."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return shown_place(shown_file(self.file), self.line)


@dataclass(frozen=True, slots=True)
class Finding(Frozen):
    """A problem with a job, with advice on how to fix it."""

    kind: str
    severity: Severity
    subject: str
    summary: str
    advice: str
    location: Location | None = None
    evidence: Mapping[str, float] = field(default_factory=dict)
    first_seen: float = 0.0  # seconds since the epoch
    last_seen: float = 0.0
    code: str = ""  # the text of the line at `location`
    title: str = ""  # the headline of its kind, such as "Waiting for input"

    def __str__(self) -> str:
        place = f" at {self.location}" if self.location else ""
        headline = f"{self.title} ({self.kind})" if self.title else self.kind
        return f"{headline}, {self.severity}{place}: {self.summary} {self.advice}"
