"""Reads the batch size from the data that Keras is given, for steps that fetch in their graph."""

import math
from typing import Any

from tfmetrics._host._event_queue import mark
from tfmetrics._host._objects import fields, is_a
from tfmetrics._probes._keras import count
from tfmetrics._probes._row import Arguments

_BATCHING = ("_BatchDataset", "_ParallelBatchDataset", "_PaddedBatchDataset")
# A map could change the number of rows, but hardly any does.
_KEEPING_ROWS = ("UnaryUnchangedStructureDataset", "_MapDataset", "_ParallelMapDataset")


def note(_: object, arguments: Arguments, result: object) -> None:
    """After Keras has wrapped the data in an EpochIterator."""
    adapter = fields(fields(arguments[0]).get("data_adapter"))
    size, samples = count(adapter.get("_batch_size")), count(adapter.get("_num_samples"))
    if size and samples:
        mark("batch size", samples / math.ceil(samples / size))  # the last batch may be short
    else:
        mark("batch size", size or _of_dataset(adapter.get("_dataset")) or 0)


def _of_dataset(dataset: Any) -> int | None:
    while is_a(dataset, *_KEEPING_ROWS):
        dataset = fields(dataset).get("_input_dataset")
    return count(fields(dataset).get("_batch_size")) if is_a(dataset, *_BATCHING) else None
