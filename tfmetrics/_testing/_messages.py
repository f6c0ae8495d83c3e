"""The test reader's failure messages, and its warnings about assertions that cannot fail."""

import warnings
from collections.abc import Iterable, Mapping

from tfmetrics._introspection import _source_code
from tfmetrics._testing import _calls_made, _exported, _readings
from tfmetrics._testing._readings import CellKey
from tfmetrics._types import _paths
from tfmetrics._types._events import Callee
from tfmetrics._types._findings import Finding
from tfmetrics._types._observations import Function
from tfmetrics._types._snapshot import Labels, Metric, Snapshot, Value
from tfmetrics.reader import _label_values
from tfmetrics.reader.cells._definitions import is_defined

_MAX_CELLS_SHOWN = 20
_OF_CALLS = (_paths.CALLS, _paths.CALL_DURATION, _paths.CALL_ROWS)
_NOT_COUNTING_KERAS = ("/tensorflow/core/checkpoint/write/", "/tensorflow/core/saved_model/write/")


def warn_if_blind(
    before: Snapshot, now: Snapshot, metric: Metric, key: CellKey, depth: int
) -> None:
    """Warns if the cell cannot reflect what the test did, so that an assertion always passes.

    `depth` is the number of tfmetrics frames between this function and the test.
    """
    __tracebackhide__ = True
    path = _exported.path_of_metric(metric)
    if path in _OF_CALLS:
        wanted = {n: v for n, v in zip(Callee._fields, key, strict=False) if isinstance(v, str)}
        called = [Callee(*labels[:3]) for labels in _readings.moved(before, metric)]
        known = [Callee(*labels[:3]) for labels in metric.cells]
        _calls_made.check_names(wanted, called, known, depth + 1)
    is_missing = not _readings.matching(metric, key)
    saves = now.get(_paths.SAVE_DURATION) if path.startswith(_NOT_COUNTING_KERAS) else None
    saved = _readings.amount(_readings.change(before, saves, ())) if saves else 0
    moved = _readings.moved(before, metric) if is_missing or saved else {}
    if is_missing and moved:
        message = (
            f"{metric.name}{shown(metric, key)} has never existed, so it reads as zero. Check the "
            f"label values, or sum over a label with tfmetrics.ANY.{_hint(path)}\n"
            + listed(metric, moved)
        )
    elif saved and not moved:
        message = (
            f"Keras saved {_times(saved, 'time')}, which {metric.name} does not count. "
            f"Assert on {_paths.SAVE_DURATION} instead."
        )
    else:
        return
    warnings.warn(message, stacklevel=depth + 2)


def _hint(path: str) -> str:
    if known := _label_values.shown(path):
        return f" TensorFlow is known to use {known}."
    return " If the values are right, call get_cell() first." if is_defined(path) else ""


def shown(metric: Metric, key: CellKey) -> str:
    pairs = [f"{name}={value!r}" for name, value in zip(metric.label_names, key, strict=True)]
    return f"{{{', '.join(pairs)}}}" if pairs else ""


def listed(metric: Metric, moved: Mapping[Labels, Value]) -> str:
    if not moved:
        return "No cell of this metric changed."
    lines = [
        f"  {shown(metric, key) or '(no labels)'}: "
        + (repr(change) if isinstance(change, str | bool) else f"{_readings.amount(change):+}")
        for key, change in sorted(moved.items())[:_MAX_CELLS_SHOWN]
    ]
    if len(moved) > len(lines):
        lines.append(f"  and {len(moved) - len(lines)} more")
    return "\n".join(["Cells of this metric that changed:", *lines])


def traces(counts: Mapping[str, int], traced: Iterable[Function]) -> str:
    lines = ["expected no tracing, but these functions were traced:"]
    for name, count in counts.items():
        lines.append(f"  {name}: {_times(count, 'trace')}")
        for function in (each for each in traced if each.name == name):
            lines.append(f"    It was last traced because {function.explanation}.")
            if place := function.place:
                lines.append(f"    {place}: {_source_code.line(place)}")
            lines.append(f"    {function.advice}")
    return "\n".join(lines)


def findings(found: Iterable[Finding]) -> str:
    lines = ["expected no findings, but got:"]
    for each in found:
        lines.append(f"  {each.title} ({each.kind}), {each.severity}: {each.summary}")
        lines += [f"    {each.location}: {each.code}"] if each.location else []
        lines.append(f"    {each.advice}")
    return "\n".join(lines)


def _times(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
