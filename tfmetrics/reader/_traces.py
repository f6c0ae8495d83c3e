"""Counts the traces of each tf.function and records their causes. TensorFlow does neither."""

import collections
from typing import Any

from tfmetrics._introspection import _stacks
from tfmetrics._runtime import _fork
from tfmetrics._types._findings import Location
from tfmetrics._types._observations import Function
from tfmetrics._types._paths import TF_DATA_FUNCTIONS, TRACES
from tfmetrics._types._snapshot import Labels, Metric
from tfmetrics.reader import _trace_causes
from tfmetrics.reader.profiler import _origins

_MAX_FUNCTIONS = 2000
# Keras wraps one function several times per model, and traces each again for a short last batch.
_MAX_TRACES_PER_MODEL = 8

_lock = _fork.Lock()
_counts: collections.Counter[Labels] = collections.Counter()
_functions: dict[tuple[str, Location | None], Function] = {}
# For each function: the newest variable it has used, and its trace count when it first did.
_models: dict[tuple[str, Location | None], tuple[int, int]] = {}


def functions() -> tuple[Function, ...]:
    """Each traced function with the cause of its last trace. tf.data's functions are excluded."""
    with _lock:
        return tuple(_functions.values())


def definition() -> Metric:
    with _lock:
        cells = dict(_counts)
    description = "Number of times that each tf.function was traced."
    return Metric(TRACES, description, "cumulative", "int", ("function",), cells)


def note(_: object, arguments: tuple[Any, ...], traced: Any) -> None:
    """Records a trace. A probe calls it after TensorFlow's _create_concrete_function."""
    name, options = str(traced.graph.name), arguments[-1]
    with _lock:
        _counts[(name,)] += 1
    if not name.startswith(TF_DATA_FUNCTIONS) and not _trace_causes.belongs_to_iterator(options):
        _explain(name, traced, options)
        _origins.note_graph(traced)


def _explain(name: str, traced: Any, options: Any) -> None:
    key = name, _trace_causes.definition(options)
    call, newest = _stacks.own_location(_stacks.here()), _trace_causes.newest_variable(traced)
    change = _trace_causes.changed_argument(options, traced)
    with _lock:
        if (earlier := _functions.get(key)) is None and len(_functions) >= _MAX_FUNCTIONS:
            return
        count = earlier.traces + 1 if earlier else 1
        if newest > _models.get(key, (0, 0))[0]:
            _models[key] = newest, count
        model_at = _models[key][1] if key in _models else 1
        if model_at > 1 and count - model_at < _MAX_TRACES_PER_MODEL:
            change = "new model", "", ""
        elif change is None:  # no argument has changed
            if earlier is None:
                change = "first", "", ""
            elif _trace_causes.has_traces(options):
                change = earlier.cause, "", ""
            else:  # a new tf.function object wraps the same Python function
                change = "anew", "", ""
        _functions[key] = Function(
            *key, count, call, *change, _trace_causes.uses_xla(options), options.reduce_retracing
        )
