"""All that is known of a run. Its JSON is a stored format: add keys, and never change one."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from tfmetrics._report import _notebook, _summary, _wording
from tfmetrics._report._summary import Line
from tfmetrics._types import _formatting
from tfmetrics._types._ending import Ending, LastSeen
from tfmetrics._types._findings import SEVERITIES, Finding
from tfmetrics._types._gpus import GpuTotal
from tfmetrics._types._mappings import Frozen
from tfmetrics._types._observations import Workload
from tfmetrics._types._profile import Profile

FORMAT = 1

Json: TypeAlias = dict[str, Any]
State: TypeAlias = Literal["starting", "too_early", "healthy", "problem", "idle", "finished"]


class Point(NamedTuple):
    """A run's totals at one moment, so that any points can be left out and the rest stay true."""

    time: float  # since the start of the process
    breakdown: Mapping[str, float]
    steps: int  # of training
    last_step: float
    loss: float | None
    traces: int
    compilations: int
    memory: int
    device_memory: int | None
    stage: int
    epoch: int
    saves: int
    input_overhead: float
    neighbour_seconds: float
    spare_seconds: float
    cpu_seconds: float
    lost_to_quota: float  # seconds of the wall clock, like the next
    lost_to_neighbours: float
    gpu_seconds: float  # this and the next: as in Gpus
    gpu_busy_seconds: float

    @property
    def starved(self) -> float:
        return self.lost_to_quota + self.lost_to_neighbours


@dataclass(frozen=True)
class Run(Frozen):
    command: str
    pid: int
    host: str
    started_at: float  # seconds since the epoch
    labels: Mapping[str, str]
    versions: Mapping[str, str]
    rank: str | None = None


@dataclass(frozen=True)
class Machine:
    """What the run may use. The rest is of the time in which it made steps or calls."""

    cores: float
    memory_bytes: int
    cores_used: float | None
    starved_share: float | None  # lost to a quota or to other processes


@dataclass(frozen=True)
class Steady(Frozen):
    """The run after its first training step, without the time that it was idle."""

    steps: int
    time: Mapping[str, float]
    startup_seconds: float  # until that step had ended
    rows: float | None = None  # of those steps, where the batch size is known


@dataclass(frozen=True)
class Progress:
    """Of the running loop."""

    done: int
    total: int
    seconds_left: float | None


@dataclass(frozen=True)
class CallTotal:
    """All the calls of one function of one model."""

    model: str
    version: str
    function: str
    count: int
    errors: int
    seconds: float
    per_second: float | None = None  # from the first call to the latest
    median_seconds: float | None = None  # this and the next are right within a factor of 2
    p99_seconds: float | None = None
    first_call_seconds: float | None = None  # the age of the process when the first began

    def __str__(self) -> str:
        name = _formatting.callee(self.model, self.version, self.function)
        percentiles = [self.median_seconds], [self.p99_seconds]
        return _summary.call_line(name, self.count, self.errors, self.per_second, *percentiles)


@dataclass(frozen=True, repr=False)
class Status(Frozen):
    """What `tfmetrics.status()` returns. docs/reports.md describes the fields."""

    state: State
    ended: Literal["exit", "exception"] | None  # `ending` says more
    findings: tuple[Finding, ...]
    past_findings: tuple[Finding, ...]
    wall_seconds: float
    time: Mapping[str, float]
    steps: Mapping[str, int]
    steady: Steady | None
    progress: Progress | None
    traces: int
    compilations: int
    peak_memory_bytes: int
    latest: Mapping[str, float | None]
    timeline: Mapping[str, tuple[float | None, ...]]  # columns of equal length
    run: Run
    workload: Workload | None = None  # None until it is known
    blind_spots: tuple[str, ...] = ()  # sentences: what is not measured, and what would measure it
    calls: tuple[CallTotal, ...] = ()
    ending: Ending | None = None
    memory_warning: str | None = None  # a sentence, while memory is near its limit
    machine: Machine | None = None
    gpus: tuple[GpuTotal, ...] = ()
    lines: tuple[Line, ...] = ()  # the longest first
    profile: Profile | None = None  # the latest
    last_seen: LastSeen | None = None

    def as_json(self) -> Json:
        """The keys of /api/status and of a report."""
        return {"format": FORMAT, **_plain(self)}

    def all_findings(self) -> list[Finding]:
        """Of the whole run, each at its worst, the gravest first."""
        every = sorted(
            self.findings + self.past_findings, key=lambda e: SEVERITIES.index(e.severity)
        )
        worst: dict[tuple[str, str], Finding] = {}
        for each in every:
            worst.setdefault((each.kind, each.subject), each)
        return list(worst.values())

    def headline(self) -> str:
        """For a run that was cut short, the cause; for any other, its steps or calls."""
        age = _formatting.duration(self.wall_seconds)
        began = f"{self.ending.title} after {age}" if self.ending else f"Running for {age}"
        if self.ending and self.ending.is_cut_short:
            return f"{began}. {self.ending.explanation[0]}"
        separator = ":" if self._counts() else "."
        return f"{began}{separator} {self._work_done()}"

    def __str__(self) -> str:
        shares = (f"{name} {share:.0%}" for name, share in _wording.shares(self.time).items())
        lines = [
            self.headline(),
            *(f"  {each}" for each in self._rest_of_ending()),
            *self._call_lines(),
            f"Time: {', '.join(shares)}.",
            *_summary.sentences(self.lines, self.time),
            *(self.profile.sentences() if self.profile else ()),
            *map(str, self.gpus),
            *self._finding_lines(),
            *_summary.blind_spot_lines(self.blind_spots),
        ]
        return "\n".join(lines)

    def _counts(self) -> list[str]:
        counts = [_formatting.counted(n, f"{phase} step") for phase, n in self.steps.items() if n]
        if self.workload == "inference":
            counts.insert(0, _formatting.counted(sum(each.count for each in self.calls), "call"))
        return counts

    def _work_done(self) -> str:
        if not (counts := self._counts()):
            return _wording.NO_STEPS
        seconds = sum(self.steady.time.values()) if self.steady else 0
        if not self.steady or not seconds:
            return f"{', '.join(counts)}."
        rate = _formatting.rate(self.steady.steps / seconds)
        made = f"{', '.join(counts)}. Training made {rate} steps a second."
        if rows := self.steady.rows:
            return f"{made} That is {_formatting.rate(rows / seconds)} rows a second."
        return made

    def _call_lines(self) -> Iterator[str]:
        return _summary.busiest(self.calls if self.workload == "inference" else ())

    def _rest_of_ending(self) -> tuple[str, ...]:
        if self.ending is None:
            return ()
        if self.ending.is_cut_short:
            return (*self.ending.explanation[1:], self._work_done())
        return self.ending.explanation

    def _finding_lines(self) -> Iterator[str]:
        findings = self.all_findings()
        is_cut_short = self.ending and self.ending.is_cut_short
        if is_cut_short and findings:
            yield f"{_wording.NOT_THE_CAUSE}:"
        if not is_cut_short and not findings:
            yield _summary.without_findings(self.blind_spots)
        cleared = [] if self.ending else [each for each in findings if each not in self.findings]
        yield from _summary.finding_lines(findings, cleared)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return _notebook.of_status(self, [*self._call_lines(), *map(str, self.gpus)])


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if dataclasses.is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    return value
