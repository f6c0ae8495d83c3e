"""Finds a metric by the name that Prometheus knows, with that name's labels and unit."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tfmetrics._types._errors import UnknownMetricError
from tfmetrics._types._snapshot import Histogram, Metric, Percentiles, Snapshot, Value
from tfmetrics.exporter.exposition import _naming
from tfmetrics.exporter.exposition._families import Family
from tfmetrics.exporter.exposition._translation import Translator
from tfmetrics.exporter.options._options import Options


@dataclass(frozen=True, slots=True)
class ExportedMetric(Metric):
    """A metric under its exported name. It has all its cells, whatever an exporter leaves out."""

    path: str


def path_of_metric(metric: Metric) -> str:
    return metric.path if isinstance(metric, ExportedMetric) else metric.name


def including(snapshot: Snapshot, name: str) -> Snapshot:
    """The snapshot, with one more metric if `name` is the exported name of one of its metrics."""
    if name in snapshot or name.startswith("/"):
        return snapshot
    for exported, metric, family in _exported_names(snapshot):
        if exported == name:
            return Snapshot([*snapshot.values(), _converted(metric, family, name)])
    return snapshot


def unknown(snapshot: Snapshot, name: str) -> UnknownMetricError:
    names = [exported for exported, _, _ in _exported_names(snapshot)]
    close = difflib.get_close_matches(name, [*names, *snapshot], cutoff=0.4)
    nearest = f"; the nearest are {', '.join(close)}" if close else ""
    return UnknownMetricError(f"no metric is named {name!r}{nearest}")


def _exported_names(snapshot: Snapshot) -> Iterator[tuple[str, Metric, Family]]:
    originals = Snapshot(each for each in snapshot.values() if not isinstance(each, ExportedMetric))
    for metric, plan in Translator(Options(), _naming.Names()).plans(originals):
        family = plan.template
        for suffix in ("", "_count", "_sum") if family.spread_label else ("",):
            yield family.exported_name + suffix, metric, family


def _converted(metric: Metric, family: Family, name: str) -> ExportedMetric:
    cells, kind, value_type = metric.cells, metric.kind, metric.value_type
    if family.per_second > 1:
        cells = {key: _in_seconds(value, family) for key, value in cells.items()}
        value_type = "double" if value_type == "int" else value_type
    if name == f"{family.name}_count":
        cells, kind, value_type = {key: int(cells[key].num) for key in cells}, "cumulative", "int"
    elif name == f"{family.name}_sum":
        cells, kind, value_type = {key: cells[key].sum for key in cells}, "cumulative", "double"
    labels = _naming.label_names(metric.label_names, family.constant_labels)
    return ExportedMetric(name, metric.description, kind, value_type, labels, cells, metric.name)


def _in_seconds(value: Value, family: Family) -> Value:
    scaled = family.scaled
    if not isinstance(value, Histogram | Percentiles):
        return scaled(value)
    value = replace(value, sum=scaled(value.sum), min=scaled(value.min), max=scaled(value.max))
    if isinstance(value, Percentiles):
        points = tuple((percentile, scaled(each)) for percentile, each in value.points)
        return replace(value, mean=scaled(value.mean), stddev=scaled(value.stddev), points=points)
    limits = (*map(scaled, value.bucket_limit[:-1]), *value.bucket_limit[-1:])
    return replace(value, sum_squares=scaled(scaled(value.sum_squares)), bucket_limit=limits)
