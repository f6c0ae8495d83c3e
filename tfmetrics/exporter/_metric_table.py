"""The status page's table of metrics."""

import datetime
import heapq
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tfmetrics._types._snapshot import Histogram, Labels, Percentiles, Value
from tfmetrics._types._status import Json
from tfmetrics.exporter.exposition._families import Family
from tfmetrics.exporter.exposition._page import Collection

CELLS_IN_A_ROW = 20
CELLS_WHEN_SEARCHED = 100
_MAX_CHARACTERS = 600_000  # of the table's JSON, roughly, so that a report stays small
_UNIT_OF_TIME = re.compile(r",? \(?in (milli|micro|nano)seconds\)?| \((in )?[mun]s(ecs?)?\)")
_UNIT_AS_SUBJECT = re.compile(r"^(Milli|Micro|Nano)seconds")

_TableCell: TypeAlias = tuple[Labels, Labels, Value]  # label names, label values, value

_TIMES = [("days", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6)]
_SIZES = [("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("B", 1)]
_TIMESTAMP_RANGE = (1e9, 1e10)  # in seconds since the epoch, from 2001 on


class _TableRow(NamedTuple):
    """One metric. `size` is its number of cells, and `per_second` its time units per second."""

    path: str
    name: str
    type: str
    help: str
    is_exported: bool
    size: int
    cells: Iterable[_TableCell]
    per_second: int = 0


def table(collection: Collection, search: str = "") -> list[Json]:
    """Returns the rows, or with `search` those that contain any of its words.

    A searched row has the cells that contain the most words. The page picks and ranks the rows.
    """
    max_cells = CELLS_WHEN_SEARCHED if search else CELLS_IN_A_ROW
    words, rows, room = _plain(search).split(), [], _MAX_CHARACTERS
    # Small metrics come first, so that the size limit shortens only the large ones.
    for row in sorted(_rows(collection), key=lambda row: row.size):
        head = _plain(f"{row.path} {row.name} {row.help}")
        matching, count = row.cells, row.size
        if rest := [word for word in words if word not in head]:
            found, matching = _best_cells(row.cells, rest)
            if not found and len(rest) == len(words):
                continue
            count = len(matching) if found else row.size
        if (room := room - _size(row[:4]) - 80) < 0:
            break
        cells = [_shown(cell, row) for cell in heapq.nlargest(max_cells, matching, _magnitude)]
        while _size(cells) > max(2, room // 2):
            del cells[len(cells) // 2 :]
        room -= _size(cells)
        described = {"path": row.path, "name": row.name, "type": row.type, "help": row.help}
        rows.append(
            {**described, "exported": row.is_exported, "cells": cells, "more": count - len(cells)}
        )
    return sorted(rows, key=lambda each: (each["path"], each["name"]))


def _size(part: object) -> int:
    """Returns the length in a report, where each < is escaped as six characters."""
    return len(text := json.dumps(part)) + 5 * text.count("<")


def _rows(collection: Collection) -> Iterator[_TableRow]:
    for family in collection.families + collection.page.about_itself(collection):
        count = len(family.cells) + collection.overflow.get(family.path, 0)
        if family.path in collection.overflow and family.type in ("counter", "histogram"):
            count -= 1  # the cell that sums up the overflow
        yield _TableRow(*_described(family), True, count, _cells(family), family.per_second)
    for family in collection.unselected:
        yield _TableRow(*_described(family), False, 0, ())
    for user_family in collection.appendix.families if collection.appendix else ():
        name = f"{user_family.name}_total" if user_family.type == "counter" else user_family.name
        cells: list[_TableCell] = []
        for each in user_family.samples:
            if not each.name.endswith(("_bucket", "_created")):
                labels = each.labels if each.name == name else {"": each.name, **each.labels}
                cells.append((tuple(labels), tuple(labels.values()), each.value))
        yield _TableRow(
            "", name, user_family.type, user_family.documentation, True, len(cells), cells
        )


def _described(family: Family) -> tuple[str, str, str, str]:
    """Removes the path and the unit from the help text, since the table shows both elsewhere."""
    help_text = family.help.partition(f"[{family.path}")[0].strip()
    if family.per_second:
        help_text = _UNIT_AS_SUBJECT.sub("Time", _UNIT_OF_TIME.sub("", help_text))
    return family.path, family.exported_name, family.type, help_text


def _cells(family: Family) -> Iterator[_TableCell]:
    for key, value in family.cells.items():
        yield family.label_names, key, value


def _best_cells(cells: Iterable[_TableCell], words: Sequence[str]) -> tuple[int, list[_TableCell]]:
    """Returns the most words that any cell contains, and the cells that contain so many."""
    most, best = 0, []
    for cell in cells:
        text = _plain(" ".join(map("=".join, zip(cell[0], cell[1], strict=True))))
        found = sum(word in text for word in words)
        if found > most:
            most, best = found, [cell]
        elif found == most:
            best.append(cell)
    return most, best


def _plain(text: str) -> str:
    """Normalizes text for searching. It must match `plain` in search.js."""
    return text.lower().replace('"', "")


def _magnitude(cell: _TableCell) -> float:
    value = cell[2]
    if isinstance(value, Histogram | Percentiles):
        return value.num
    return math.inf if math.isnan(value) else abs(value)


def _shown(cell: _TableCell, row: _TableRow) -> Json:
    """`value` is the number as in /metrics, and `text` is rounded and has a unit."""
    names, values, value = cell
    labels, scale = dict(zip(names, values, strict=True)), max(1, row.per_second)
    if isinstance(value, Histogram | Percentiles):
        exact, text = f"count {int(value.num)}", f"count {amount(value.num)}"
        if value.num:
            mean = value.sum / value.num / scale
            exact, text = f"{exact}, mean {mean:.4g}", f"{text}, mean {amount(mean, row.name)}"
    else:
        exact = str(value) if isinstance(value, int) and scale == 1 else f"{value / scale:.10g}"
        text = amount(value / scale, labels.get("", row.name))
    return {"labels": labels, "value": exact, "text": text}


def amount(value: float, metric_name: str = "") -> str:
    # The _count of a histogram of durations is not a duration.
    words = [] if metric_name.endswith(("_count", "_gcount")) else metric_name.split("_")
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    if "seconds" in words and _is_timestamp(value, words):
        moment = datetime.datetime.fromtimestamp(value, datetime.timezone.utc)
        return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    if "seconds" in words:
        return _in_unit(value, _TIMES)
    if "bytes" in words:
        return _in_unit(value, _SIZES)
    return f"{round(value):,}" if 10_000 <= abs(value) < 2**64 else f"{value:.6g}"


def _is_timestamp(value: float, words: list[str]) -> bool:
    earliest, latest = _TIMESTAMP_RANGE
    return bool({"timestamp", "time"} & {*words}) and earliest < value < latest


def _in_unit(value: float, units: Sequence[tuple[str, float]]) -> str:
    """Formats the value in the largest unit that does not exceed it."""
    name, size = next((unit for unit in units if abs(value) >= unit[1]), units[-1])
    return f"{value / size:.4g} {name}"
