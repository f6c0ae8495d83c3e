"""Reads TensorFlow's monitoring registry through the native core."""

import functools
import sys
from collections.abc import Container, Iterator, Mapping
from itertools import islice
from typing import Any

from tfmetrics._runtime import _fork
from tfmetrics._runtime._faults import describe, raise_if_from_signal_handler, warn_once
from tfmetrics._runtime._imports import imported, load_module
from tfmetrics._types._errors import UnsupportedError
from tfmetrics._types._snapshot import (
    Histogram,
    Labels,
    Metric,
    MetricKind,
    Percentiles,
    Value,
    ValueType,
)
from tfmetrics.reader import _canary
from tfmetrics.reader._packed import END, PackedCells, Shape, unpacked_keys

SUPPORTED = "TensorFlow 2.14 to 2.22 on Linux"

# The keys are TensorFlow's enum values.
_KINDS: dict[int, MetricKind] = {0: "gauge", 1: "cumulative"}
_VALUE_TYPES: dict[int, ValueType] = {
    0: "int",
    1: "histogram",
    2: "string",
    3: "bool",
    4: "percentiles",
    5: "double",
}

# Why attaching failed: None before the attempt, and "" after a successful one. A failed attempt
# leaks memory, so it is never repeated.
_refusal: str | None = None


def tensorflow_version() -> str | None:
    """The version of the program's TensorFlow, or None until it is imported. Imports nothing."""
    namespace = imported("tensorflow")
    # __all__ is the last thing that TensorFlow's __init__ defines.
    return namespace.get("__version__") if "__all__" in namespace else None


def load() -> Any:
    """Import TensorFlow and attach to it. Returns its bindings of the C API."""
    try:
        load_module("tensorflow")  # waits, if another thread is importing it
        api = load_module("tensorflow.python.pywrap_tfe")
    except Exception as error:  # a broken installation can raise anything
        raise_if_from_signal_handler(error)
        raise UnsupportedError(
            f"TensorFlow cannot be imported ({describe(error)}). "
            "Install it, for example with: pip install 'tensorflow-cpu>=2.14'"
        ) from error
    _attach()
    return api


def metrics(only: Container[str] | None = None) -> list[Metric] | None:
    """The metrics named in `only`, or all of them. None until the program imports TensorFlow.

    TensorFlow copies every cell in either case, but without holding the GIL.
    """
    if _refusal is None and tensorflow_version() is None:
        return None
    _attach()
    core = _core()
    rows = core.read(core.collect(), only)
    return [metric for row in rows if (metric := _reused_or_new(row))]


def histogram(serialized: bytes) -> Histogram:
    proto = sys.modules["tensorflow.core.framework.summary_pb2"].HistogramProto.FromString(
        serialized
    )
    limits, counts = tuple(proto.bucket_limit), tuple(proto.bucket)
    return Histogram(proto.num, proto.sum, proto.min, proto.max, proto.sum_squares, limits, counts)


@functools.cache
def _core() -> Any:
    # Load this after TensorFlow, so that TensorFlow determines which libstdc++ the process uses.
    return load_module("tfmetrics.reader._core")


def _attach() -> None:
    global _refusal
    if _refusal is None:
        with _fork.fork_lock:  # this also excludes other threads
            if _refusal is None:
                _refusal = _try_to_attach()
    if _refusal:
        version = tensorflow_version() or "of this process"
        raise UnsupportedError(
            f"cannot read TensorFlow {version}: {_refusal}. Install {SUPPORTED}."
        )


def _try_to_attach() -> str:
    try:
        core = _core()
        histogram_vtable = core.attach()
    except (ImportError, OSError) as error:
        return str(error)
    with _canary.registered(sys.modules["tensorflow.python.pywrap_tfe"]):
        collection = core.collect()
    try:
        layout = _canary.find_layout(collection, histogram_vtable)
    except _canary.LayoutMismatch as part:
        # Leak the collection, because freeing it would corrupt the heap.
        return f"its registry has another memory layout (could not find {part})"
    core.use_layout(layout.has_double)
    core.free(collection)
    return ""


_MAX_CACHED_BYTES = 8192  # of packed cells
_latest: dict[bytes, tuple[object, Metric | None]] = {}


def _reused_or_new(row: Any) -> Metric | None:
    """Returns the previous Metric object if nothing changed, so the exporter can reuse its
    output."""
    earlier_row, metric = _latest.get(row[0], (None, None))
    if row != earlier_row:
        metric = _metric(*row)
        definition, _, keys, values, *_ = row
        if len(keys) + len(values) <= _MAX_CACHED_BYTES:
            _latest[definition] = row, metric
    return metric


def _metric(
    definition: bytes, count: int, keys: bytes, values: bytes, limits: bytes, longest_label: int
) -> Metric | None:
    kind, value_type = _KINDS.get(definition[0]), _VALUE_TYPES.get(definition[1])
    name, description, *label_names = map(bytes.decode, definition[2:].split(END))
    if kind is None or value_type is None:
        warn_once(f"type of {name}", f"skipping {name}: tfmetrics cannot read its metric type")
        return None
    cells: Mapping[Labels, Value]
    if value_type in ("string", "percentiles"):
        each_value = _strings(values) if value_type == "string" else _percentiles(values)
        each_key = unpacked_keys(keys, len(label_names))
        cells = {key: value for key, value in zip(each_key, each_value, strict=True)}  # noqa: C416 - dict() would hold the GIL throughout
    else:
        bounds = tuple(memoryview(limits).cast("d"))
        shape = Shape(value_type, len(label_names), bounds, longest_label)
        cells = PackedCells(keys, values, count, shape, _core())
        if not label_names or not count:
            cells = dict(cells.items())
    return Metric(name, description, kind, value_type, tuple(label_names), cells)


def _strings(values: bytes) -> Iterator[str]:
    return (text for (text,) in unpacked_keys(values, 1))


def _percentiles(values: bytes) -> Iterator[Percentiles]:
    numbers = iter(memoryview(values).cast("d"))
    for total in numbers:
        summed, least, most, mean, stddev, in_window, ranks = islice(numbers, 7)
        points = tuple((next(numbers), next(numbers)) for _ in range(int(ranks)))
        yield Percentiles(int(total), summed, least, most, mean, stddev, int(in_window), points)
