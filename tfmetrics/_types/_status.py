"""The status of a run. Its JSON is a stored format: add keys, but never change one."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from tfmetrics._report import _flat_metrics, _notebook, _summary
from tfmetrics._types._durations import DurationCounts
from tfmetrics._types._ending import Ending, LastSeen
from tfmetrics._types._findings import SEVERITIES, Finding, Location
from tfmetrics._types._gpus import GpuTotal
from tfmetrics._types._mappings import Frozen
from tfmetrics._types._memory import MemoryReading, MemoryUse
from tfmetrics._types._notebook_cells import shown_file
from tfmetrics._types._observations import Workload
from tfmetrics._types._profile import Profile
from tfmetrics._types._requests import ServerError

FORMAT = 1

Json: TypeAlias = dict[str, Any]
State: TypeAlias = Literal["starting", "too_early", "healthy", "problem", "idle", "finished"]


class Point(NamedTuple):
    """A run's cumulative totals at one moment. Dropping a point leaves the others correct."""

    time: float  # seconds since the process started
    # The activities, and two parts of input: "input setup" and "evaluation input".
    breakdown: Mapping[str, float]
    steps: int  # training steps only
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
    lost_to_quota: float  # wall-clock seconds
    lost_to_neighbours: float  # wall-clock seconds
    gpu_seconds: float  # see Gpus.seconds
    gpu_busy_seconds: float  # see Gpus.busy_seconds
    all_steps: int  # including those of evaluate and predict
    memory_reading: MemoryReading = MemoryReading()

    @property
    def starved(self) -> float:
        return self.lost_to_quota + self.lost_to_neighbours


@dataclass(frozen=True, slots=True)
class Line:
    """The time that one line of the user's code spent on one activity, over the whole run."""

    location: Location
    code: str
    activity: str
    seconds: float
    callers: tuple[Location, ...] = ()  # the most frequent call path, the direct caller first


@dataclass(frozen=True)
class Run(Frozen):
    """Identifies the process that a status describes."""

    command: str
    pid: int
    host: str
    started_at: float  # seconds since the epoch
    labels: Mapping[str, str]
    versions: Mapping[str, str]
    rank: str | None = None


@dataclass(frozen=True)
class Machine:
    """The job's CPU and memory limits, and its CPU use while it made steps or calls."""

    cores: float
    memory_bytes: int
    cores_used: float | None
    starved_share: float | None  # the share of the time lost to a quota or to other processes


@dataclass(frozen=True)
class Steady(Frozen):
    """The steady state: the run after its first training step, excluding idle time."""

    steps: int
    time: Mapping[str, float]
    startup_seconds: float  # until the first step ended
    rows: float | None = None  # samples in those steps, if the batch size is known


@dataclass(frozen=True)
class Progress:
    """The progress of the running loop, in steps."""

    done: int
    total: int
    seconds_left: float | None


@dataclass(frozen=True)
class CallTotal(Frozen):
    """The calls of one function of one model, over the whole run or the recent window."""

    model: str
    version: str
    function: str
    count: int
    errors: int
    seconds: float
    per_second: float | None = None  # over the window, or from the run's first call to its latest
    median_seconds: float | None = None
    p99_seconds: float | None = None
    first_call_seconds: float | None = None  # the age of the process at the first call
    last_at: float | None = None  # the Unix time of the latest call
    durations: DurationCounts = field(default_factory=dict)
    latest_error: str = ""  # the class of the exception
    location: Location | None = None  # of a recent call


@dataclass(frozen=True)
class RequestTotal(Frozen):
    """The completed requests of one route, over the whole run or the recent window."""

    route: str
    count: int
    errors: int  # the server's own, such as a 500
    seconds: float
    median_seconds: float | None
    p99_seconds: float | None
    time: Mapping[str, float]  # `seconds` by part: model, python and waiting
    per_second: float | None  # over the window, or from the run's first request to its latest
    first_at: float | None  # the Unix time at which the run's first request began
    last_at: float | None  # the Unix time at which the latest one ended
    durations: DurationCounts
    latest_error: ServerError | None = None


@dataclass(frozen=True)
class Recent:
    """The calls and requests that ended in the last `window_seconds`.

    A function or a route without any is listed too, with a count of 0.
    """

    window_seconds: float = 0.0
    calls: tuple[CallTotal, ...] = ()
    requests: tuple[RequestTotal, ...] = ()


@dataclass(frozen=True, repr=False)
class Status(Frozen):
    """What `tfmetrics.status()` returns. docs/reports.md describes the fields."""

    state: State
    ended: Literal["exit", "exception"] | None  # `ending` has the details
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
    blind_spots: tuple[str, ...] = ()  # each says what is not measured, and how to measure it
    calls: tuple[CallTotal, ...] = ()
    ending: Ending | None = None
    memory_warning: str | None = None  # a sentence, while memory is near its limit
    machine: Machine | None = None
    gpus: tuple[GpuTotal, ...] = ()
    lines: tuple[Line, ...] = ()  # the longest first
    profile: Profile | None = None  # the latest
    last_seen: LastSeen | None = None
    scope: Literal["run", "block"] = "run"  # "block" if it covers one `with watch()`
    requests: tuple[RequestTotal, ...] = ()
    requests_in_progress: int = 0
    request_lines: tuple[Line, ...] = ()  # their activity is a part of a request
    recent: Recent = Recent()
    # Columns with the rate, errors and latency of calls and requests over time.
    traffic: Mapping[str, tuple[float | None, ...]] = field(default_factory=dict)
    memory: MemoryUse | None = None  # the latest

    def as_json(self) -> Json:
        """Returns the status with the keys of /api/status and of a report."""
        report = {"format": FORMAT, **_plain(self)}
        return {**report, "remark": _summary.remark(report)}

    def metrics(self) -> dict[str, float]:
        """Returns the time breakdown, the rates and the findings, for an experiment tracker."""
        return _flat_metrics.of_status(self.as_json())

    def all_findings(self) -> list[Finding]:
        """Returns each finding of the run once, at its highest severity, most severe first."""
        every = self.findings + self.past_findings
        most_severe: dict[tuple[str, str], Finding] = {}
        for each in sorted(every, key=lambda each: SEVERITIES.index(each.severity)):
            most_severe.setdefault((each.kind, each.subject), each)
        return list(most_severe.values())

    def headline(self) -> str:
        """Returns the summary's first line: the steps or calls, or why the run was cut short."""
        return _summary.opening(self.as_json())[0]

    def __repr__(self) -> str:
        return _summary.of_report(self.as_json())

    def _repr_html_(self) -> str:
        return _notebook.of_status(self.as_json())


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, Location):
        return {"file": shown_file(value.file), "line": value.line, "function": value.function}
    if dataclasses.is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    return value
