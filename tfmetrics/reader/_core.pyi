from collections.abc import Container
from typing import TypeAlias

# A row is a metric's definition, its number of cells, their keys, their values, the bucket limits,
# and the size of the longest label. reader/_packed.py describes keys and values. In addition:
# - The definition is one byte for the kind and one for the value type, followed by the name, the
#   description and the label names, separated by end marks.
# - Each string value is followed by an end mark.
# - A percentiles value is the fields of Percentiles as doubles, with a count before the points.
_Row: TypeAlias = tuple[bytes, int, bytes, bytes, bytes, int]
# The keys, the values, whether the values are integers, and the number of cells.
_Cells: TypeAlias = tuple[bytes, bytes, bool, int]

def attach() -> int:
    """Find the loaded TensorFlow's symbols, or raise OSError. Returns HistogramProto's vtable."""

def use_layout(has_double: bool, /) -> None:
    """Choose the layout of a point. Only the canary's result is safe to pass."""

def collect() -> int:
    """Have TensorFlow copy its registry, without the GIL. Returns the copy's address."""

def read(collection: int, only: Container[str] | None) -> list[_Row]:
    """Pack the metrics named in `only`, or all, and free the collection.

    This and `free` raise OSError until a layout has been chosen.
    """

def free(collection: int) -> None:
    """Free a collection."""

def summed(cells: _Cells, is_kept: bytes, /) -> tuple[bytes, bytes]:
    """Sum over the labels whose flag is 0. Raises OverflowError if a sum exceeds int64."""

def capped(
    cells: _Cells, admitted: bytes, room: int, rest_key: bytes, /
) -> tuple[bytes, bytes, bytes, int]:
    """Limit the number of cells. Raises OverflowError if a sum exceeds int64.

    Returns the kept keys and values, the newly admitted keys, and the number of dropped cells.
    """
