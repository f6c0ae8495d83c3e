"""The rules that turn TensorFlow's paths and label names into Prometheus's."""

import re
import zlib
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

from tfmetrics._types._paths import TIME_WORDS, TYPE_WORDS, words_of
from tfmetrics._types._snapshot import Metric
from tfmetrics.exporter.exposition._catalogue import entry_for

# What each type of family adds to its name, in either text format.
SUFFIXES = {
    "counter": ("_total", "_created"),
    "histogram": ("_bucket", "_sum", "_count", "_created"),
    "summary": ("_sum", "_count", "_created"),
    "gaugehistogram": ("_bucket", "_gsum", "_gcount"),
    "info": ("_info",),
}

_RESERVED_LABELS = {"le", "quantile", "job", "instance", "process"}


@dataclass(frozen=True)
class Proposal:
    """The name that the rules give. After a clash, a hash goes between `stem` and `tail`."""

    stem: str
    tail: str
    per_second: int  # 0 unless it is a time


def family_type(metric: Metric) -> str:
    if metric.value_type == "histogram":
        return "histogram"
    if metric.value_type == "percentiles":
        return "summary"
    counts = metric.kind == "cumulative" and metric.value_type in ("int", "double")
    return "counter" if counts else "gauge"


def propose(metric: Metric) -> Proposal:
    entry = entry_for(metric.name)
    is_counter = family_type(metric) == "counter"
    words = [word for word in words_of(entry.name or metric.name) if word not in TYPE_WORDS]
    if is_counter and words[-1:] == ["total"]:
        words.pop()
    per_second = entry.per_second
    if words and words[-1] in TIME_WORDS and metric.value_type not in ("string", "bool"):
        per_second = TIME_WORDS[words.pop()]
    elif is_counter and words[-1:] == ["count"]:
        words.pop()
    if metric.value_type == "string":
        if words[-1:] == ["info"]:
            words.pop()
        return Proposal(_identifier(words, "unnamed"), "_info", 0)
    return Proposal(_identifier(words, "unnamed"), "_seconds" if per_second else "", per_second)


def label_names(names: Iterable[str], taken: Collection[str]) -> tuple[str, ...]:
    """Valid names that differ from each other, from Prometheus's own and from `taken`."""
    chosen: list[str] = []
    for name in names:
        wanted = _identifier(words_of(name), "label")
        while wanted in _RESERVED_LABELS or wanted in taken:
            wanted = f"tf_{wanted}"
        unique, number = wanted, 1
        while unique in chosen or unique in taken:
            number += 1
            unique = f"{wanted}_{number}"
        chosen.append(unique)
    return tuple(chosen)


def is_plain(path: str) -> bool:
    """Whether the path is spelled as TensorFlow spells its own."""
    return re.fullmatch(r"(/[a-z0-9]+(_[a-z0-9]+)*)+", path) is not None


def serving_name(path: str) -> str:
    """The name under which TensorFlow Serving's own endpoint shows a metric."""
    return re.sub(r"^(?=\d)", "_", re.sub(r"[^a-zA-Z0-9_]", ":", path))


class Names:
    """The names in use in one exposition. The first metric to claim a name keeps it."""

    def __init__(self) -> None:
        self._owners: dict[str, Hashable] = {}
        self._given: dict[Hashable, str] = {}

    def claim(self, owner: Hashable, stem: str, tail: str, suffixes: tuple[str, ...]) -> str:
        request = (owner, stem, tail, suffixes)
        if request not in self._given:
            name, checksum = stem + tail, 0
            while any(self._owners.get(name + end, owner) != owner for end in ("", *suffixes)):
                checksum = zlib.crc32(ascii(owner).encode(), checksum)
                name = f"{stem}_{checksum:08x}{tail}"
            self._owners.update({name + end: owner for end in ("", *suffixes)})
            self._given[request] = name
        return self._given[request]


def _identifier(words: list[str], fallback: str) -> str:
    name = "_".join(words) or fallback
    return f"tf_{name}" if name[0].isdigit() else name
