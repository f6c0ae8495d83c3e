"""What `serve` knows about one worker process."""

import dataclasses
from typing import Literal, TypeAlias

from tfmetrics._types._findings import Finding
from tfmetrics._types._status import Json

WorkerState: TypeAlias = Literal["up", "no_answer", "finished", "failed", "killed"]

# Other findings only cost time. This one invalidates the result, even if the exit status is 0.
_INVALIDATING_KIND = "loss_not_finite"


def ending_of(final_status: Json) -> tuple[str, str]:
    """How a worker has ended, and the outcome."""
    return final_status["ending"]["how"], final_status["ending"]["outcome"]


def state_at_exit(final_status: Json) -> WorkerState:
    return "failed" if final_status["ending"]["outcome"] == "failure" else "finished"


@dataclasses.dataclass(eq=False)
class Worker:
    """One worker process. Times are Unix timestamps, because a later `serve` may load them."""

    number: int
    first_seen_at: float
    status: Json = dataclasses.field(default_factory=dict)
    fate: WorkerState = "no_answer"
    will_report_exit: bool = False  # if so, a broken connection means that it was killed
    has_told_end: bool = False  # whether its final status has arrived
    last_report_at: float | None = None
    metrics_requested_at: float = 0
    replaced_at: float | None = None  # when it lost its number or its job, or a new run began
    is_of_earlier_run: bool = False
    compared: Finding | None = None  # the latest finding from comparing it with its peers
    gone_at: float | None = None  # when its exit was noticed
    replaced_by: int | None = None  # the pid of the worker that was started in its place
    parent_pid: int | None = None
    has_serving_children: bool = False

    @property
    def pid(self) -> int | None:
        return self.status["run"]["pid"] if "run" in self.status else None

    @property
    def name(self) -> str:
        if self.replaced_at is None:
            return str(self.number)
        return f"{self.number} (pid {self.pid or 'unknown'})"

    @property
    def title(self) -> str | None:
        """Its rank, such as "worker 1" or "chief 0". `number` is only its order of arrival."""
        if not (rank := self.status.get("run", {}).get("rank")):
            return None
        role, _, index = str(rank).rpartition("-")
        return f"{role or 'worker'} {index}"

    @property
    def is_gone(self) -> bool:
        return self.fate not in ("up", "no_answer")

    @property
    def has_ended_badly(self) -> bool:
        return self.fate in ("failed", "killed") or (self.is_gone and self.has_invalid_result)

    @property
    def has_invalid_result(self) -> bool:
        return any(map(invalidates_result, self.status.get("findings", [])))

    @property
    def serves(self) -> bool:
        return self.status.get("workload") == "inference"

    @property
    def is_idle_parent(self) -> bool:
        """Whether it only manages workers, as gunicorn's master does. It may have warmed up."""
        if self.status.get("state") == "idle" and not self.status.get("workload"):
            return True
        recent = self.status.get("recent", {})
        counts = [each["count"] for key in ("calls", "requests") for each in recent.get(key, ())]
        return self.has_serving_children and not any([*counts, *self.status["steps"].values()])

    @property
    def last_known_alive(self) -> float:
        return self.last_report_at or self.first_seen_at

    def is_restart_of(self, old: "Worker") -> bool:
        """Whether it came after `old` to do the same job. It may have got another number."""
        if self.pid is None or self.first_seen_at < (old.gone_at or old.last_known_alive):
            return False
        if old.pid is None:  # only its socket was found
            return self.number == old.number
        run, old_run = self.status["run"], old.status["run"]
        if self.number != old.number and run["started_at"] < old.last_known_alive:
            return False
        is_same_run = run["labels"].get("run") == old_run["labels"].get("run")
        is_same_job = self.title == old.title and (
            old.title or run["command"] == old_run["command"]
        )
        return bool(self.pid != old.pid and is_same_run and is_same_job)

    def merge_status(self, status: Json) -> None:
        """Updates the status. Most reports omit the metrics and sources, so the old ones stay."""
        sources = status.get("sources") or self.status.get("sources", {})
        self.status = self.status | status | {"sources": sources}
        if "metrics" in status:
            self.status["metrics_seconds"] = status.get("wall_seconds")


def invalidates_result(finding: Json) -> bool:
    return bool(finding["kind"] == _INVALIDATING_KIND and finding["severity"] != "info")
