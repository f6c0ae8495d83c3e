"""What the exporter is handed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tfmetrics._host._sources import Source
from tfmetrics._host._threads import Threads
from tfmetrics._model._ending import METRIC_HELP, Ending
from tfmetrics._model._periods import Periods
from tfmetrics._model._snapshot import Cells, Metric
from tfmetrics._model._status import Status


class Failures:
    """A source that counts the failed deliveries of one server."""

    def __init__(self) -> None:
        self.counts: dict[tuple[str, ...], int] = {}

    def __call__(self) -> list[Metric]:
        description = "Attempts to push, send or write to this output that failed."
        path, cells = "/tfmetrics/delivery_failures", dict(self.counts)
        return [Metric(path, description, "cumulative", "int", ("output",), cells)]


@dataclass
class End:
    """What the outputs of one server share about the end of the run."""

    ending: Ending | None = None  # set before they are stopped
    report: str | None = None  # the file that keeps the run

    def metric(self) -> Metric:
        cells: Cells = {(self.ending.how, self.ending.outcome): 1} if self.ending else {}
        labels = ("how", "outcome")
        return Metric("/tfmetrics/run_ended", METRIC_HELP, "gauge", "int", labels, cells)


@dataclass(frozen=True)
class Process:
    """The process that is reported on."""

    sources: Mapping[str, Source]
    versions: Callable[[], tuple[str, str, str]]  # tfmetrics, TensorFlow, Python
    status: Callable[[Ending | None], Status] | None = None
    failures: Failures = field(default_factory=Failures)
    end: End = field(default_factory=End)
    threads: Threads = field(default_factory=Threads)
    periods: Periods = field(default_factory=Periods)
