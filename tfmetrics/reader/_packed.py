"""Stores cells as two byte strings, so a large metric needs no Python object per cell.

A key is its label values in UTF-8, with separator(0), separator(1), ... between them and END after
them. A value is an int64 or a double. A histogram's value is five doubles, followed by one for each
bucket.

A call into C holds the GIL until it returns, so all work that grows with the number of cells is
done in blocks.
"""

from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from itertools import islice
from struct import iter_unpack
from typing import Any, NamedTuple, Protocol, TypeAlias

from tfmetrics._types._mappings import FrozenDict
from tfmetrics._types._snapshot import Histogram, Labels, Value, ValueType

# These bytes never occur in UTF-8. reader/_packed.h defines them too.
_POSITION, _NEXT_LABEL, END = b"\xfd", b"\xfe", b"\xff"

_BLOCK_BYTES = 16 * 1024  # bytes of keys, which also bounds the numbers in a block
_BLOCK_CELLS = 128
_HISTOGRAM_FIELDS = 5

Block: TypeAlias = tuple[bytes, Sequence[Value]]  # the keys and values of some cells
_Raw: TypeAlias = tuple[bytes, bytes, bool, int]


class Core(Protocol):
    """The native core, which reader/_core.pyi describes."""

    def summed(self, cells: _Raw, is_kept: bytes, /) -> tuple[bytes, bytes]: ...

    def capped(
        self, cells: _Raw, admitted: bytes, room: int, rest_key: bytes, /
    ) -> tuple[bytes, bytes, bytes, int]: ...


class Shape(NamedTuple):
    """The layout that all cells of a packed metric share."""

    value_type: ValueType  # never "string" or "percentiles"
    label_count: int
    bucket_limit: tuple[float, ...]
    longest_label: int  # an upper bound, in bytes

    @property
    def numbers_per_cell(self) -> int:
        return _HISTOGRAM_FIELDS + len(self.bucket_limit) if self.value_type == "histogram" else 1


class PackedCells(Mapping[Labels, Value]):
    """A read-only mapping over packed cells. It unpacks them only when they are read."""

    def __init__(self, keys: bytes, values: bytes, count: int, shape: Shape, core: Core) -> None:
        self.shape = shape
        self._keys = keys
        self._values = values
        self._count = count
        self._core = core
        self._unpacked: dict[Labels, Value] = {}

    def as_integers(self) -> "PackedCells":
        """The same cells, with bools as 0 and 1."""
        return self._with(self._keys, self._values, self.shape._replace(value_type="int"))

    def summed(self, kept: Sequence[int]) -> "PackedCells":
        """Sums over all labels except those at `kept`. Raises OverflowError beyond int64."""
        is_kept = bytes(position in kept for position in range(self.shape.label_count))
        keys, values = self._core.summed(self._raw, is_kept)
        return self._with(keys, values, self.shape._replace(label_count=len(kept)))

    def capped(self, admitted: set[bytes], most: int, rest_key: bytes) -> tuple["PackedCells", int]:
        """Returns the cells whose keys are in `admitted`, and the number of cells dropped.

        New keys are added to `admitted` until it has `most`. The dropped cells are summed under
        `rest_key`, unless that is empty. Raises OverflowError if the sum exceeds int64.
        """
        room = min(self._count, most - len(admitted))
        keys, values, new, left_out = self._core.capped(
            self._raw, b"".join(admitted), room, rest_key
        )
        cells = self._with(keys, values, self.shape)
        for block in _key_blocks(new, _BLOCK_BYTES):
            admitted.update([key + END for key in block.split(END)[:-1]])
        if left_out and rest_key in admitted:  # a real cell has the same key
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


class _Items(ItemsView[Labels, Value]):
    """An items view that unpacks lazily, so reading a few cells costs only one block."""

    _mapping: PackedCells

    def __iter__(self) -> Iterator[tuple[Labels, Value]]:
        return self._mapping._each()


class _Values(ValuesView[Value]):
    """A values view that unpacks lazily."""

    _mapping: PackedCells

    def __iter__(self) -> Iterator[Value]:
        return (value for _, values in self._mapping.blocks() for value in values)


def separator(position: int) -> bytes:
    """The bytes that follow the label at this position.

    Each separator ends with the previous one, so replace them starting from the last.
    """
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
    """Splits any mapping of cells, packed or not, into blocks."""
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
