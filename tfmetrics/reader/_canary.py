"""Finds which of the layouts in _layout.h the running TensorFlow has, if any.

Reading or freeing a different layout corrupts the heap, often without a crash. So neither a version
number nor a successful read proves that the layout matches. This module registers cells with known
values and looks for them in a raw collection, in a way that cannot crash on a bad pointer.
"""

import contextlib
import ctypes
import math
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

_PREFIX = "/tfmetrics/canary/"
_DESCRIPTION, _LABEL_NAME, _LABEL = "Checks the layout of the registry.", "bird", "canary"
_COUNT, _TEXT = 0x1122334455667788, "long enough to be stored outside the string"

# C API type: (kind, value type), as TensorFlow numbers them.
_METRICS = {"Counter": (1, 0), "StringGauge": (0, 2), "BoolGauge": (0, 3), "Sampler": (1, 1)}


class PointLayout(NamedTuple):
    """The offsets of a point's fields that differ between versions of TensorFlow."""

    has_double: bool
    histogram: int
    percentiles: int
    times: int


# The newer one is tried first: its unset double, where the older has its histogram, holds anything.
_LAYOUTS = (PointLayout(True, 88, 192, 320), PointLayout(False, 80, 176, 304))


class LayoutMismatch(Exception):
    """The memory layout is not a known one. The message names the part that differs."""


@contextlib.contextmanager
def registered(api: Any) -> Iterator[None]:
    """Registers the canary's metrics through the C API for the duration of the block."""
    with contextlib.ExitStack() as stack:

        def cell(type_name: str, *buckets: object) -> object:
            create = getattr(api, f"TFE_MonitoringNew{type_name}1")
            metric = create(_PREFIX + type_name, *buckets, _DESCRIPTION, _LABEL_NAME)
            stack.callback(getattr(api, f"TFE_MonitoringDelete{type_name}1"), metric)
            return getattr(api, f"TFE_MonitoringGetCell{type_name}1")(metric, _LABEL)

        buckets = api.TFE_MonitoringNewExponentialBuckets(1.0, 2.0, 2)
        stack.callback(api.TFE_MonitoringDeleteBuckets, buckets)
        api.TFE_MonitoringCounterCellIncrementBy(cell("Counter"), _COUNT)
        api.TFE_MonitoringStringGaugeCellSet(cell("StringGauge"), _TEXT)
        api.TFE_MonitoringBoolGaugeCellSet(cell("BoolGauge"), True)
        api.TFE_MonitoringSamplerCellAdd(cell("Sampler", buckets), 1.5)
        yield


def find_layout(collection: int, histogram_vtable: int) -> PointLayout:
    """The layout in which the collection has all of the canary's values, or LayoutMismatch."""
    found = set()
    with contextlib.closing(_PipeReader()) as memory:
        for type_name, types in _METRICS.items():
            name = (_PREFIX + type_name).encode()
            _verify_descriptor(memory, memory.look_up(collection, name), name, types)
            point_set = memory.look_up(collection + 48, name)
            _expect("a metric's name", memory.string(point_set) == name)
            (point,) = memory.unpack("Q", memory.only_item(point_set + 32, 8))
            found.add(_layout_of_point(memory, point, types[1], histogram_vtable))
            if type_name == "Counter":
                _expect("an integer", memory.unpack("q", point + 32) == (_COUNT,))
            elif type_name == "StringGauge":
                _expect("a string", memory.string(point + 40) == _TEXT.encode())
            elif type_name == "BoolGauge":
                _expect("a bool", memory.unpack("B", point + 72) == (1,))
    _expect("one layout in all cells", len(found) == 1)
    return found.pop()


def _verify_descriptor(memory: "_PipeReader", at: int, name: bytes, types: tuple[int, int]) -> None:
    _expect("a metric's name", memory.string(at) == name)
    _expect("a description", memory.string(at + 32) == _DESCRIPTION.encode())
    _expect("a label's name", memory.string(memory.only_item(at + 64, 32)) == _LABEL_NAME.encode())
    _expect("a metric's type", memory.unpack("ii", at + 88) == types)


def _layout_of_point(
    memory: "_PipeReader", at: int, value_type: int, histogram_vtable: int
) -> PointLayout:
    _expect("a cell's label", memory.string(memory.only_item(at, 64) + 32) == _LABEL.encode())
    _expect("a cell's type", memory.unpack("i", at + 24) == (value_type,))
    for layout in _LAYOUTS:
        if memory.unpack("Q", at + layout.histogram) == (histogram_vtable,):
            break
    else:
        raise LayoutMismatch("a cell's histogram")
    percentiles = at + layout.percentiles
    _expect("a cell's percentiles", all(map(math.isnan, memory.unpack("4d", percentiles + 24))))
    _expect("a cell's percentiles", memory.unpack("3Q", percentiles + 96) == (0, 0, 0))
    # Compare the times only with each other, because a test may have frozen the wall clock.
    start_ms, end_ms = memory.unpack("QQ", at + layout.times)
    _expect("a cell's times", 0 < start_ms <= end_ms < start_ms + 86_400_000)
    return layout


def _expect(part: str, found: bool) -> None:
    if not found:
        raise LayoutMismatch(part)


class _PipeReader:
    """Reads libstdc++ containers through a pipe, so a bad address gives EFAULT, not a crash."""

    _MAX_BYTES = 4096  # any pipe accepts this much in one write
    _MAX_TREE_DEPTH = 64

    def __init__(self) -> None:
        self._output, self._input = os.pipe()

    def close(self) -> None:
        os.close(self._output)
        os.close(self._input)

    def read(self, address: int, size: int) -> bytes:
        if size == 0:
            return b""
        _expect("a pointer", 0 < address < 2**63)
        try:
            written = os.write(self._input, (ctypes.c_char * size).from_address(address))
        except OSError:
            written = 0
        _expect("a pointer", written == size)
        return os.read(self._output, size)

    def unpack(self, layout: str, address: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def string(self, address: int) -> bytes:
        data, size = self.unpack("QQ", address)
        return self.read(data, min(size, self._MAX_BYTES))

    def only_item(self, vector: int, item_size: int) -> int:
        begin, end = self.unpack("QQ", vector)
        _expect("a list's size", end - begin == item_size)
        return int(begin)

    def look_up(self, tree: int, key: bytes) -> int:
        """The pointer that a std::map<std::string, std::unique_ptr<T>> holds for `key`."""
        (node,) = self.unpack("Q", tree + 16)
        for _ in range(self._MAX_TREE_DEPTH):
            found = self.string(node + 32)
            if found == key:
                return int(self.unpack("Q", node + 64)[0])
            (node,) = self.unpack("Q", node + (16 if key < found else 24))
        raise LayoutMismatch("the table of metrics")
