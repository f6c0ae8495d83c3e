"""Reads the few metrics in TensorFlow's registry that the monitor needs."""

import dataclasses
import functools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tfmetrics._types._observations import DeviceType, Node, RegistryReading
from tfmetrics._types._paths import BATCH_TIMEOUT, MAX_BATCH_SIZE, PIPELINE_MODEL
from tfmetrics._types._snapshot import Histogram
from tfmetrics.reader import _pipelines, _registry

_MAX_PROFILES = 8
_ENOUGH_ELEMENTS = 3  # the first of a pass may be slower than the rest
_MAX_CHARACTERS = 200_000  # of one pipeline's timings


def read(paths: Collection[str]) -> RegistryReading | None:
    """Reads these paths and the pipeline timings. None until the program imports TensorFlow."""
    if (metrics := _registry.metrics({*paths, PIPELINE_MODEL})) is None:
        return None
    cells = {metric.name: metric.cells.values() for metric in metrics}
    # The cell of an iterator that has been freed is empty.
    texts = next((each.cells for each in metrics if each.name == PIPELINE_MODEL), {})
    live = [key for key, text in texts.items() if 0 < len(text) < _MAX_CHARACTERS][-_MAX_PROFILES:]
    cells.pop(PIPELINE_MODEL, None)
    counters = {path: sum(map(_amount, values)) for path, values in cells.items()}
    for path in (metric.name for metric in metrics if metric.value_type == "histogram"):
        counters[f"{path}:sum"] = sum(each.sum for each in cells[path])
    for path in cells.keys() & {BATCH_TIMEOUT, MAX_BATCH_SIZE}:  # settings, one for each op
        counters[path] = max(cells[path], default=0)
    profiles = tuple(_profile(texts[key]) for key in live)
    return RegistryReading(counters, profiles, _copied_to(), tuple(key[0] for key in live))


def _copied_to() -> tuple[DeviceType, ...]:
    """The devices that the most recently opened training pipeline copies its batches to."""
    training = [each for each in _pipelines.pipelines() if each.api in ("", "fit")]
    return training[-1].copied_to if training else ()


def _amount(value: float | Histogram) -> float:
    return value.num if isinstance(value, Histogram) else value


class _Timing(NamedTuple):
    """One node of tf.data's performance model of a pipeline."""

    name: str
    seconds: float
    elements: int
    bytes: int
    threads: int
    inputs: list[int]


@functools.lru_cache(maxsize=2 * _MAX_PROFILES)
def _profile(text: str) -> tuple[Node, ...]:
    """Parses a ModelProto in text format. protobuf's own parser would take ten times as long."""
    timings = {}
    for block in text.split("nodes {")[1:]:
        fields = dict(re.findall(r'(?m)^    (\w+): "?([^"\n]*)', block))
        threads = re.search(r'"parallelism"\s+value: (\d+)', block)
        timings[int(fields.get("id", 0))] = _Timing(
            fields.get("name", ""),
            int(fields.get("processing_time", 0)) / 1e9,
            int(fields.get("num_elements", 0)),
            int(fields.get("bytes_produced", 0)),
            int(threads[1]) if threads else 1,
            [int(each) for each in re.findall(r"(?m)^    inputs: (\d+)", block)],
        )
    return tuple(_nodes(timings, min(timings))) if timings else ()


def _nodes(timings: dict[int, _Timing], number: int) -> Iterator[Node]:
    if (timing := timings.get(number)) is None:
        return
    kind, inputs, seconds = _pipelines.kind_of(timing.name), timing.inputs, timing.seconds
    if kind == "interleave":
        # The other inputs are the datasets that it has open. Finished ones are no longer listed.
        inputs, opened = inputs[:1], [each for each in inputs[1:] if each in timings]
        inner = sum(node.seconds for each in opened for node in _nodes(timings, each))
        elements = sum(timings[each].elements for each in opened)
        seconds += inner * max(1.0, timing.elements / max(1, elements))
    for each in inputs:
        nodes = list(_nodes(timings, each))
        yield from _of_all_passes(nodes, timing.elements) if "Repeat" in timing.name else nodes
    if not timing.name.endswith("Impl"):  # a cache has two nodes
        yield Node(kind, seconds, timing.elements, timing.bytes, timing.threads)


def _of_all_passes(nodes: list[Node], elements: int) -> Iterator[Node]:
    """A repeat starts its input anew for each pass, so those timings cover only the latest.

    They are scaled up to the repeat's `elements`. A stage that has read ahead is scaled less.
    """
    for position, node in enumerate(nodes):
        handled = max(each.elements for each in nodes[max(0, position - 1) :])
        passes = max(1.0, elements / handled) if node.elements >= _ENOUGH_ELEMENTS else 1.0
        yield dataclasses.replace(node, seconds=node.seconds * passes)
