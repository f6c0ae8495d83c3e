"""Limits cardinality: removes labels by summing, caps the number of cells, truncates long values.

The native core does the first two for packed cells. Python does them for the others, and for a
sum that int64 cannot hold.
"""

import contextlib
import functools
import hashlib
import operator
from collections.abc import Sequence

from tfmetrics._types._snapshot import Cells, Labels, Value
from tfmetrics.reader._packed import PackedCells, packed_key

OVERFLOW = "__overflow__"
LONGEST_TEXT = 1024  # characters of a label, or of a string gauge's value


def as_integers(flags: Cells) -> Cells:
    if isinstance(flags, PackedCells):
        return flags.as_integers()
    return {key: int(flag) for key, flag in flags.items()}


def summed(cells: Cells, kept: Sequence[int]) -> Cells:
    """Sums the cells over all labels except those at the positions in `kept`."""
    if isinstance(cells, PackedCells):
        with contextlib.suppress(OverflowError):
            return cells.summed(kept)
    sums: dict[Labels, Value] = {}
    for labels, value in cells.items():
        key = tuple([labels[position] for position in kept])
        if key not in sums:
            sums[key] = value
        elif not isinstance(value, str):  # strings cannot be summed, so the first is kept
            sums[key] += value
    return sums


class Cap:
    """Limits a metric to the first cells that it has seen. An admitted cell is never dropped."""

    def __init__(self, limit: int, label_count: int, sums_rest: bool) -> None:
        self._limit = limit
        self._rest_key = (OVERFLOW,) * label_count if sums_rest else None
        self._packed_rest_key = b"" if self._rest_key is None else packed_key(self._rest_key)
        self._admitted: set[bytes] = set()

    def apply(self, cells: Cells) -> tuple[Cells, int]:
        """The cells to export, and the number that are past the cap."""
        if isinstance(cells, PackedCells):
            with contextlib.suppress(OverflowError):
                return cells.capped(self._admitted, self._limit, self._packed_rest_key)
        exported, rest = {}, []
        for key, value in cells.items():
            packed = packed_key(key)
            if len(self._admitted) < self._limit:
                self._admitted.add(packed)
            if packed in self._admitted:
                exported[key] = value
            else:
                rest.append(value)
        if rest and self._rest_key is not None:
            key, total = self._rest_key, functools.reduce(operator.add, rest)
            exported[key] = exported[key] + total if key in exported else total
        return exported, len(rest)


def with_short_labels(cells: Cells) -> Cells:
    if isinstance(cells, PackedCells) and cells.shape.longest_label <= LONGEST_TEXT:
        return cells
    return {tuple(map(_cut, key)): value for key, value in cells.items()}


def _cut(label: str) -> str:
    """Truncates a long value. A digest keeps truncated values distinct."""
    if len(label) <= LONGEST_TEXT:
        return label
    digest = hashlib.sha256(label.encode(errors="surrogatepass")).hexdigest()
    return f"{label[:LONGEST_TEXT]}...{digest[:16]}"
