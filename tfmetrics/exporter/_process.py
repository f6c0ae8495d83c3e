"""The exporter's view of the monitored process, and the error boundary around its sources."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tfmetrics._runtime._faults import log_fault
from tfmetrics._runtime._threads import Threads
from tfmetrics._types._ending import METRIC_HELP, Ending
from tfmetrics._types._snapshot import Cells, Metric, Snapshot
from tfmetrics._types._status import Status

# A source returns None if it has nothing to read yet, as before TensorFlow is imported.
MetricSource: TypeAlias = Callable[[], Iterable[Metric] | None]


class Periods(NamedTuple):
    """How often a session does its recurring work. Tests make these short."""

    monitor: float = 2.0  # seconds between two runs of the checks
    directory: float = 2.0  # seconds between a worker's checks that its socket still exists


class Failures:
    """A source that counts the failed deliveries of one server."""

    def __init__(self) -> None:
        self.counts: dict[tuple[str, ...], int] = {}

    def __call__(self) -> list[Metric]:
        description = "Failed attempts to push, send or write the metrics to this output."
        path, cells = "/tfmetrics/delivery_failures", dict(self.counts)
        return [Metric(path, description, "cumulative", "int", ("output",), cells)]


@dataclass
class RunEnd:
    """How the run ended, shared by the outputs of one server."""

    ending: Ending | None = None  # set before they are stopped
    report: str | None = None  # the path of the report file

    def metric(self) -> Metric:
        cells: Cells = {(self.ending.how, self.ending.outcome): 1} if self.ending else {}
        labels = ("how", "outcome")
        return Metric("/tfmetrics/run_ended", METRIC_HELP, "gauge", "int", labels, cells)


@dataclass(frozen=True)
class Process:
    """The monitored process: its sources of metrics, its status and its threads."""

    sources: Mapping[str, MetricSource]
    versions: Callable[[], tuple[str, str, str]]  # tfmetrics, TensorFlow, Python
    status: Callable[[Ending | None], Status] | None = None
    failures: Failures = field(default_factory=Failures)
    end: RunEnd = field(default_factory=RunEnd)
    threads: Threads = field(default_factory=Threads)
    periods: Periods = field(default_factory=Periods)


def gather(sources: Mapping[str, MetricSource]) -> tuple[Snapshot, dict[str, bool]]:
    """Reads all sources. Returns their metrics, and whether each source could be read."""
    metrics: list[Metric] = []
    up = dict.fromkeys(sources, False)
    for name, source in sources.items():
        try:
            if (found := source()) is not None:
                metrics.extend(found)
                up[name] = True
        except Exception as error:
            report_down(name, error)
    return Snapshot(metrics), up


def report_down(source: str, error: Exception) -> None:
    log_fault(f"source {source}", f"the source {source!r} is down", error)
