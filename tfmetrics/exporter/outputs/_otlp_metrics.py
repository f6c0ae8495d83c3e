"""Converts families to OpenTelemetry's protobuf messages, with the names of /metrics."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.metrics.v1 import metrics_pb2 as otlp
from prometheus_client.metrics_core import Metric as ClientFamily
from prometheus_client.samples import Sample

_Attributes: TypeAlias = tuple[tuple[str, str], ...]


class Series(NamedTuple):
    """The identity of one OTLP time series."""

    name: str
    kind: str  # the field of an OTLP metric that holds it: gauge, sum or histogram
    labels: _Attributes


class DataPoint(NamedTuple):
    """The current value of a series."""

    help: str
    fields: Mapping[str, Any]  # of its message, apart from its labels and times

    def is_finite(self) -> bool:
        return all(math.isfinite(self.fields.get(name, 0)) for name in ("as_double", "sum"))

    def as_stale(self) -> "DataPoint":
        """A staleness marker. Without one, an ended series stays current for five minutes."""
        fields: dict[str, Any] = {"flags": otlp.DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK}
        if (bounds := self.fields.get("explicit_bounds")) is not None:  # a series for each
            fields |= {"explicit_bounds": bounds, "bucket_counts": [0] * (len(bounds) + 1)}
        return DataPoint(self.help, fields)

    def made_finite(self) -> "DataPoint":
        if self.is_finite():
            return self
        if "sum" in self.fields:  # a histogram's counts are still good
            return DataPoint(self.help, {k: v for k, v in self.fields.items() if k != "sum"})
        return self.as_stale()


DataPoints: TypeAlias = dict[Series, DataPoint]


def points_of(families: Iterable[ClientFamily]) -> DataPoints:
    return {series: point for family in families for series, point in _points(family)}


def messages(points: DataPoints, start: int, end: int) -> list[otlp.Metric]:
    """The OTLP metrics for these points. `start` and `end` are Unix times in nanoseconds."""
    metrics: dict[tuple[str, str], otlp.Metric] = {}
    for (name, kind, labels), point in points.items():
        if (name, kind) not in metrics:
            metrics[name, kind] = _empty_metric(name, kind, point.help)
        getattr(metrics[name, kind], kind).data_points.add(
            attributes=attributes(labels),
            start_time_unix_nano=start,
            time_unix_nano=end,
            **point.fields,
        )
    return list(metrics.values())


def attributes(pairs: Iterable[tuple[str, object]]) -> list[KeyValue]:
    return [KeyValue(key=key, value=AnyValue(string_value=str(value))) for key, value in pairs]


def _empty_metric(name: str, kind: str, help_text: str) -> otlp.Metric:
    metric = otlp.Metric(name=name, description=help_text)
    if kind != "gauge":
        getattr(metric, kind).aggregation_temporality = otlp.AGGREGATION_TEMPORALITY_CUMULATIVE
    if kind == "sum":
        metric.sum.is_monotonic = True
    return metric


def _points(family: ClientFamily) -> Iterator[tuple[Series, DataPoint]]:
    samples = [each for each in family.samples if each.name != f"{family.name}_created"]
    if family.type == "histogram":
        for labels, fields in _histograms(samples).items():
            yield Series(family.name, "histogram", labels), DataPoint(family.documentation, fields)
        return
    # A summary's quantiles, sum and count go as three gauges, which every receiver takes.
    kind = "sum" if family.type == "counter" else "gauge"
    for sample in samples:
        point = DataPoint(family.documentation, {"as_double": sample.value})
        yield Series(sample.name, kind, tuple(sample.labels.items())), point


def _histograms(samples: list[Sample]) -> dict[_Attributes, dict[str, Any]]:
    buckets: dict[_Attributes, dict[float, int]] = defaultdict(dict)
    sums = {}
    for sample in samples:
        cell = tuple(sorted(pair for pair in sample.labels.items() if pair[0] != "le"))
        if "le" in sample.labels:
            buckets[cell][float(sample.labels["le"])] = int(sample.value)
        elif sample.name.endswith("_sum"):
            sums[cell] = {"sum": sample.value}
    return {
        cell: {
            "count": max(up_to.values()),
            "bucket_counts": [high - low for low, high in pairwise([0, *sorted(up_to.values())])],
            "explicit_bounds": sorted(bound for bound in up_to if bound < math.inf),
            **sums.get(cell, {}),
        }
        for cell, up_to in buckets.items()
    }
