"""Cells as two runs of bytes, so that a large metric needs no Python object for each cell.

A key is its label values in UTF-8, with separator(0), separator(1), ... between them and END after
them. A value is an int64 or a double; that of a histogram is five doubles, and one for each bucket.

One call of C code holds the GIL to its end, so all that grows with the cells is done by blocks.
"""

from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from itertools import islice
from struct import iter_unpack
from typing import Any, NamedTuple, Protocol, TypeAlias

from tfmetrics._types._mappings import FrozenDict
from tfmetrics._types._snapshot import Histogram, Labels, Value, ValueType

# UTF-8 uses none of these bytes. reader/_packed.h has them too.
_POSITION, _NEXT_LABEL, END = b"\xfd", b"\xfe", b"\xff"

_BLOCK_BYTES = 16 * 1024  # of keys, so a block has at most this many numbers
_BLOCK_CELLS = 128
_HISTOGRAM_FIELDS = 5

Block: TypeAlias = tuple[bytes, Sequence[Value]]  # some cells' keys, and their values
_Raw: TypeAlias = tuple[bytes, bytes, bool, int]


class Core(Protocol):
    """The native core, which reader/_core.pyi describes."""

    def summed(self, cells: _Raw, is_kept: bytes, /) -> tuple[bytes, bytes]: ...

    def capped(
        self, cells: _Raw, admitted: bytes, room: int, rest_key: bytes, /
    ) -> tuple[bytes, bytes, bytes, int]: ...


class Shape(NamedTuple):
    value_type: ValueType  # neither strings nor percentiles
    label_count: int
    bucket_limit: tuple[float, ...]
    longest_label: int  # no label has more bytes

    @property
    def numbers_per_cell(self) -> int:
        return _HISTOGRAM_FIELDS + len(self.bucket_limit) if self.value_type == "histogram" else 1


class PackedCells(Mapping[Labels, Value]):
    def __init__(self, keys: bytes, values: bytes, count: int, shape: Shape, core: Core) -> None:
        self.shape = shape
        self._keys = keys
        self._values = values
        self._count = count
        self._core = core
        # Not functools.cached_property, whose lock a forked child could inherit taken.
        self._unpacked: dict[Labels, Value] = {}

    def as_integers(self) -> "PackedCells":
        """Bools as 0 and 1."""
        return self._with(self._keys, self._values, self.shape._replace(value_type="int"))

    def summed(self, kept: Sequence[int]) -> "PackedCells":
        """With only the labels at these positions. Raises OverflowError for a sum past int64."""
        is_kept = bytes(position in kept for position in range(self.shape.label_count))
        keys, values = self._core.summed(self._raw, is_kept)
        return self._with(keys, values, self.shape._replace(label_count=len(kept)))

    def capped(self, admitted: set[bytes], most: int, rest_key: bytes) -> tuple["PackedCells", int]:
        """The cells whose keys are in `admitted`, which grows up to `most`; and how many are not.
        Their sum goes under `rest_key`, unless that is empty. Raises OverflowError past int64."""
        room = min(self._count, most - len(admitted))
        keys, values, new, left_out = self._core.capped(
            self._raw, b"".join(admitted), room, rest_key
        )
        cells = self._with(keys, values, self.shape)
        for block in _key_blocks(new, _BLOCK_BYTES):
            admitted.update([key + END for key in block.split(END)[:-1]])
        if left_out and rest_key in admitted:  # a cell has that very key
            cells = cells.summed(range(self.shape.label_count))
        return cells, left_out

    def blocks(self) -> Iterator[Block]:
        width, start = self.shape.numbers_per_cell, 0
        for keys in _key_blocks(self._keys, _BLOCK_BYTES // width):
            end = start + keys.count(END) * width * 8
            yield keys, self._unpacked_values(memoryview(self._values)[start:end])
            start = end

    def _unpacked_values(self, raw: memoryview) -> Sequence[Value]:
        value_type, _, limits, _ = self.shape
        if value_type == "histogram":
            return [
                Histogram(*cell[:_HISTOGRAM_FIELDS], limits, cell[_HISTOGRAM_FIELDS:])  # type: ignore[call-arg]  # five fields
                for cell in iter_unpack(f"{self.shape.numbers_per_cell}d", raw)
            ]
        if value_type == "double":
            return raw.cast("d").tolist()
        integers = raw.cast("q").tolist()
        return list(map(bool, integers)) if value_type == "bool" else integers

    def _with(self, keys: bytes, values: bytes, shape: Shape) -> "PackedCells":
        count = len(values) // (8 * shape.numbers_per_cell)
        return PackedCells(keys, values, count, shape, self._core)

    @property
    def _raw(self) -> _Raw:
        return self._keys, self._values, self.shape.value_type in ("int", "bool"), self._count

    def _each(self) -> Iterator[tuple[Labels, Value]]:
        for keys, values in self.blocks():
            yield from zip(unpacked_keys(keys, self.shape.label_count), values, strict=True)

    @property
    def _cells(self) -> dict[Labels, Value]:
        if not self._unpacked:
            self._unpacked = dict(self._each())
        return self._unpacked

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, key: Labels) -> Value:
        return self._cells[key]

    def __iter__(self) -> Iterator[Labels]:
        return unpacked_keys(self._keys, self.shape.label_count)

    def keys(self) -> KeysView[Labels]:
        return self._cells.keys()

    def values(self) -> ValuesView[Value]:
        return _Values(self)

    def items(self) -> ItemsView[Labels, Value]:
        return _Items(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (self._cells,)

    def __repr__(self) -> str:
        return repr(self._cells)


# These two unpack as they go, so a reader that wants a few cells pays for one block.
class _Items(ItemsView[Labels, Value]):
    _mapping: PackedCells

    def __iter__(self) -> Iterator[tuple[Labels, Value]]:
        return self._mapping._each()


class _Values(ValuesView[Value]):
    _mapping: PackedCells

    def __iter__(self) -> Iterator[Value]:
        return (value for _, values in self._mapping.blocks() for value in values)


def separator(position: int) -> bytes:
    """What follows the label at this position. Each ends with the one before it, so replace the
    last first."""
    return _POSITION * position + _NEXT_LABEL


def packed_key(labels: Labels) -> bytes:
    parts = [label.encode(errors="replace") + separator(i) for i, label in enumerate(labels[:-1])]
    return b"".join([*parts, labels[-1].encode(errors="replace"), END]) if labels else END


def unpacked_keys(keys: bytes, label_count: int) -> Iterator[Labels]:
    for block in _key_blocks(keys, _BLOCK_BYTES):
        fields = block.replace(_POSITION, b"").replace(_NEXT_LABEL, END).split(END)[:-1]
        labels = map(bytes.decode, fields)
        yield from zip(*[labels] * label_count, strict=True) if label_count else [()] * len(fields)


def blocks(cells: Mapping[Labels, Value]) -> Iterator[Block]:
    """Any cells, packed or not."""
    if isinstance(cells, PackedCells):
        yield from cells.blocks()
        return
    keys, values = map(packed_key, cells), iter(cells.values())
    while block := list(islice(values, _BLOCK_CELLS)):
        yield b"".join(islice(keys, len(block))), block


def _key_blocks(keys: bytes, size: int) -> Iterator[bytes]:
    start = 0
    while start < len(keys):
        end = keys.find(END, start + size) + 1 or len(keys)
        yield keys[start:end]
        start = end
