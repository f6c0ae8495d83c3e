"""Defines metrics in TensorFlow's registry, through the TFE_Monitoring C API."""

import itertools
import operator
import sys
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, TypeVar, cast

from tfmetrics._runtime import _fork
from tfmetrics._types import _validation
from tfmetrics._types._errors import ConfigError, WrongTypeError
from tfmetrics._types._snapshot import Defined, Labels, Metric
from tfmetrics.reader import _registry
from tfmetrics.reader.cells import _cells

MAX_BUCKETS = 10_000

# The C API has one function for each type and label count, up to these counts.
_MAX_LABELS = {"Counter": 2, "IntGauge": 2, "BoolGauge": 2, "StringGauge": 4, "Sampler": 2}

# tfmetrics's own paths, and those that TensorFlow registers on first use, which would replace a
# user's metric.
_RESERVED = (
    "/tfmetrics/",
    "/tensorflow/serving/batching/",
    "/tensorflow/core/rendezvous_dead_values_sent",
    "/tensorflow/core/tf_mlir_bridge_graph_analysis_per_op",
    "/tensorflow/core/util/example_proto_fast_parsing/",
)

_Cell = TypeVar("_Cell", bound=_cells.Cell)
_Self = TypeVar("_Self", bound="_DefinedMetric[Any]")

_defining = _fork.Lock()
# Metrics are never deleted, because a cell that outlived its metric would point to freed memory.
_defined: dict[str, "_DefinedMetric[Any]"] = {}
_edited: dict[str, str] = {}  # changed descriptions; TensorFlow keeps only the first one


@dataclass(frozen=True)
class ExponentialBuckets:
    """Histogram buckets with the bounds scale, scale * growth_factor, and so on.

    There are `bucket_count` bounds, and one more bucket for larger samples.
    """

    scale: float
    growth_factor: float
    bucket_count: int

    def __post_init__(self) -> None:
        # TensorFlow would abort the process on any of these errors.
        scale = _validation.real(self.scale, "scale")
        growth = _validation.real(self.growth_factor, "growth_factor")
        count = _validation.integer(self.bucket_count, "bucket_count")
        if not (scale > 0 and growth > 1 and 1 <= count <= MAX_BUCKETS):
            raise ConfigError(
                f"{self}: expected scale > 0, growth_factor > 1 and 1 to {MAX_BUCKETS} buckets"
            )
        bounds = itertools.accumulate([growth] * (count - 1), operator.mul, initial=scale)
        if not all(a < b for a, b in itertools.pairwise([*bounds, sys.float_info.max])):
            raise ConfigError(f"{self}: the bounds overflow, or are too close to tell apart")
        vars(self).update(scale=scale, growth_factor=growth, bucket_count=count)


@dataclass(frozen=True)
class _Definition:
    """The arguments that a metric was defined with."""

    type: str
    description: bytes
    label_names: tuple[bytes, ...]
    buckets: ExponentialBuckets | None


class _DefinedMetric(Defined, Generic[_Cell]):
    """The base class of the metric types. Defining the same path again returns the same object."""

    _TYPE: ClassVar[str]
    _CELL: ClassVar[type[_cells.Cell]]

    _definition: _Definition
    _api: Any
    _handle: object
    _label_names: Labels
    _cell_cache: dict[tuple[object, ...], _Cell]

    def __new__(cls: type[_Self], name: str, description: str, *labels: str) -> _Self:
        return cls._define(name, description, labels, None)

    @classmethod
    def _define(
        cls: type[_Self],
        name: str,
        description: str,
        labels: Labels,
        buckets: ExponentialBuckets | None,
    ) -> _Self:
        raw_name = _validation.text(name, "a metric's name")
        name = _validation.readable(raw_name)
        definition = _Definition(
            cls._TYPE,
            _validation.text(description, f"the description of {name}"),
            tuple(_validation.text(label, f"a label name of {name}") for label in labels),
            buckets,
        )
        _check(name, definition)
        api = _registry.load()
        with _defining:
            if (first := _defined.get(name)) is not None:
                _require_same(name, first._definition, definition)
                if name in _edited or definition.description != first._definition.description:
                    _edited[name] = _validation.readable(definition.description)
                return cast(_Self, first)
            if _registry.metrics(only={name}):
                raise ConfigError(f"{name} is already registered by TensorFlow or other code")
            metric = _defined[name] = object.__new__(cls)
            metric._name, metric._definition, metric._api, metric._cell_cache = (
                name,
                definition,
                api,
                {},
            )
            metric._label_names = tuple(map(_validation.readable, definition.label_names))
            metric._handle = _create(api, raw_name, definition)
            return metric

    @_validation.unconverted
    def get_cell(self, /, *labels: Any, **named: Any) -> _Cell:
        """The cell with these label values, by position or by name. The first call creates it."""
        if named:
            labels = _validation.in_order(self._name, self._label_names, labels, named)
        try:
            return self._cell_cache[labels]
        except KeyError:
            cell = self._cell_cache.get(tuple([str(x) if type(x) is int else x for x in labels]))
        except TypeError:  # a tensor is not hashable
            cell = None
        return cell or self._fetch(labels)

    def _fetch(self, labels: tuple[object, ...]) -> _Cell:
        names = self._label_names
        given = zip(_validation.in_order(self._name, names, labels, {}), names, strict=True)
        values = tuple(_validation.label(label, name, self._name) for label, name in given)
        # Use only strings as keys. The key 1 would also match the invalid labels True and 1.0.
        key = tuple(value.decode(errors="surrogateescape") for value in values)
        if key not in self._cell_cache:
            get = getattr(self._api, f"TFE_MonitoringGetCell{self._TYPE}{len(names)}")
            cell = self._CELL(self._api, get(self._handle, *values), self._name)
            self._cell_cache.setdefault(key, cast(_Cell, cell))
        return self._cell_cache[key]

    def __repr__(self) -> str:
        return f"<{self._TYPE} {self._name}>"


class Counter(_DefinedMetric[_cells.CounterCell]):
    """`Counter(name, description, *label_names)`: an integer that only increases."""

    _TYPE, _CELL = "Counter", _cells.CounterCell


class IntGauge(_DefinedMetric[_cells.IntGaugeCell]):
    """`IntGauge(name, description, *label_names)`: an integer that can go up and down."""

    _TYPE, _CELL = "IntGauge", _cells.IntGaugeCell


class BoolGauge(_DefinedMetric[_cells.BoolGaugeCell]):
    """`BoolGauge(name, description, *label_names)`: a gauge that is true or false."""

    _TYPE, _CELL = "BoolGauge", _cells.BoolGaugeCell


class StringGauge(_DefinedMetric[_cells.StringGaugeCell]):
    """`StringGauge(name, description, *label_names)`: a gauge that holds a string."""

    _TYPE, _CELL = "StringGauge", _cells.StringGaugeCell


class Sampler(_DefinedMetric[_cells.SamplerCell]):
    """`Sampler(name, buckets, description, *label_names)`: a histogram."""

    _TYPE, _CELL = "Sampler", _cells.SamplerCell

    def __new__(
        cls, name: str, buckets: ExponentialBuckets, description: str, *labels: str
    ) -> "Sampler":
        if not isinstance(buckets, ExponentialBuckets):
            raise WrongTypeError(
                f"{name} needs tfmetrics.ExponentialBuckets, not {buckets!r}. TensorFlow's C API "
                f"does not support explicit buckets. {_validation.CLIENT_CAN}"
            )
        return cls._define(name, description, labels, buckets)


def is_defined(path: str) -> bool:
    return path in _defined


def with_latest_descriptions(metrics: list[Metric]) -> list[Metric]:
    if not _edited:
        return metrics
    return [
        replace(each, description=_edited[each.name]) if each.name in _edited else each
        for each in metrics
    ]


def _check(name: str, definition: _Definition) -> None:
    labels, most = definition.label_names, _MAX_LABELS[definition.type]
    if not name:
        raise ConfigError("a metric's name cannot be empty")
    if name.startswith(_RESERVED):
        raise ConfigError(f"{name} is reserved for tfmetrics or TensorFlow; choose another path")
    if len(labels) > most:
        raise ConfigError(
            f"{name} has {len(labels)} labels, but a {definition.type} takes at most {most}. "
            f"This is a limit of TensorFlow's C API. {_validation.CLIENT_CAN}"
        )
    if len(set(labels)) < len(labels):
        raise ConfigError(f"{name} has the same label twice")


def _require_same(name: str, first: _Definition, second: _Definition) -> None:
    for part, value in vars(first).items():
        if part != "description" and value != getattr(second, part):
            shown = list(map(_validation.readable, value)) if part == "label_names" else value
            raise ConfigError(
                f"{name} is already defined with the {part} {shown!r}. TensorFlow cannot change "
                "a definition: use another name, or restart the process."
            )


def _create(api: Any, name: bytes, definition: _Definition) -> object:
    create = getattr(api, f"TFE_MonitoringNew{definition.type}{len(definition.label_names)}")
    if definition.buckets is None:
        return create(name, definition.description, *definition.label_names)
    buckets = api.TFE_MonitoringNewExponentialBuckets(*vars(definition.buckets).values())
    try:
        return create(name, buckets, definition.description, *definition.label_names)
    finally:
        api.TFE_MonitoringDeleteBuckets(buckets)
