from collections.abc import Container
from typing import TypeAlias

# The definition, the number of cells, their keys, their values, the buckets' limits, and the size
# of the longest label. reader/_packed.py describes keys and values, except for these:
# - The definition is a byte for the kind, one for the value type, and then the name, the
#   description and the label names with an end mark between them.
# - Each string is followed by an end mark.
# - Percentiles are doubles: the fields of Percentiles, with the number of points before them.
_Row: TypeAlias = tuple[bytes, int, bytes, bytes, bytes, int]
# The keys, the values, whether those are integers, and the number of cells.
_Cells: TypeAlias = tuple[bytes, bytes, bool, int]

def attach() -> int:
    """Find the loaded TensorFlow's symbols, or raise OSError. Returns HistogramProto's vtable."""

def collect() -> int:
    """Have TensorFlow copy its registry, without the GIL. Returns the copy's address."""

def read(collection: int, only: Container[str] | None) -> list[_Row]:
    """Pack the metrics named in `only`, or all, and free the collection. Safe only once the
    canary has passed."""

def free(collection: int) -> None:
    """Safe only once the canary has passed."""

def summed(cells: _Cells, is_kept: bytes, /) -> tuple[bytes, bytes]:
    """The keys and values without the labels whose flag is 0. Raises OverflowError past int64."""

def capped(
    cells: _Cells, admitted: bytes, room: int, rest_key: bytes, /
) -> tuple[bytes, bytes, bytes, int]:
    """The keys and values that stay, the keys newly admitted, and the number of cells left out.
    Raises OverflowError past int64."""
