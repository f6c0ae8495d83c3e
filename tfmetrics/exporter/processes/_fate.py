"""What `serve` knows of one worker, living or gone."""

import dataclasses
from typing import Literal, TypeAlias

from tfmetrics._model._findings import Finding
from tfmetrics._model._status import Json

Fate: TypeAlias = Literal["up", "no_answer", "finished", "failed", "killed"]

# Other findings cost time. This one spoils the result, even of a worker that exits with 0.
_RUINOUS = "loss_not_finite"


def ending_of(last_word: Json) -> tuple[str, str]:
    """How a worker has ended, and the outcome."""
    return last_word["ending"]["how"], last_word["ending"]["outcome"]


@dataclasses.dataclass(eq=False)
class Worker:
    """Its times are seconds since the epoch, since they may be kept for a later `serve`."""

    number: int
    met: float
    status: Json = dataclasses.field(default_factory=dict)
    fate: Fate = "no_answer"
    has_promised: bool = False  # to tell of its end, so that silence means that it was killed
    has_told_end: bool = False
    heard: float | None = None
    metrics_asked: float = 0
    replaced: float | None = None
    is_of_earlier_run: bool = False
    compared: Finding | None = None  # the latest finding about it among the others

    @property
    def pid(self) -> int | None:
        return self.status["run"]["pid"] if "run" in self.status else None

    @property
    def name(self) -> str:
        if self.replaced is None:
            return str(self.number)
        return f"{self.number} (pid {self.pid or 'unknown'})"

    @property
    def title(self) -> str | None:
        """Such as "worker 1" or "chief 0". Its number is only the order in which it came."""
        if not (rank := self.status.get("run", {}).get("rank")):
            return None
        role, _, index = str(rank).rpartition("-")
        return f"{role or 'worker'} {index}"

    @property
    def is_gone(self) -> bool:
        return self.fate not in ("up", "no_answer")

    @property
    def has_ended_badly(self) -> bool:
        return self.fate in ("failed", "killed") or (
            self.is_gone and any(map(is_ruinous, self.status.get("findings", [])))
        )

    @property
    def last_known_alive(self) -> float:
        return self.heard or self.met

    def take(self, status: Json) -> None:
        """What an answer leaves out stays: most have no metrics, and say nothing of the sources."""
        sources = status.get("sources") or self.status.get("sources", {})
        self.status = self.status | status | {"sources": sources}
        if "metrics" in status:
            self.status["metrics_seconds"] = status.get("wall_seconds")


def is_ruinous(finding: Json) -> bool:
    return bool(finding["kind"] == _RUINOUS and finding["severity"] != "info")
