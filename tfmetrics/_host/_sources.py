"""The failure boundary around everything that yields metrics."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from tfmetrics._host._faults import log_fault, warn_once
from tfmetrics._model._errors import Error
from tfmetrics._model._snapshot import Metric, Snapshot

# Returns None while it has nothing to read from, which is no fault: before TensorFlow's import.
Source: TypeAlias = Callable[[], Iterable[Metric] | None]


def gather(sources: Mapping[str, Source]) -> tuple[Snapshot, dict[str, bool]]:
    """The metrics of all sources, and which of them are up."""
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
    topic, message = f"source {source}", f"the source {source!r} is down"
    if isinstance(error, Error):  # it explains itself
        warn_once(topic, f"{message}: {error}")
    else:
        log_fault(topic, message, error)
