"""Writes families in Prometheus's two text formats."""

import enum
import math
from collections.abc import Iterable, Iterator, Sequence

from tfmetrics._runtime._threads import with_breaks
from tfmetrics._types._snapshot import Value
from tfmetrics.exporter.exposition._families import MAX_CACHED_CELLS, Family
from tfmetrics.reader._packed import END, PackedCells, blocks, separator

_ESCAPES = {b"\\": b"\\\\", b'"': b'\\"', b"\n": b"\\n"}  # the backslash first


class Format(enum.Enum):
    """An exposition format, with its content type as the value."""

    TEXT = "text/plain; version=0.0.4; charset=utf-8"
    OPENMETRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"

    @property
    def ending(self) -> bytes:
        return b"# EOF\n" if self is Format.OPENMETRICS else b""


class Encoder:
    """Encodes families as text. The text of a small family is reused while it is unchanged."""

    def __init__(self, text_format: Format) -> None:
        self._format = text_format
        self._known: dict[str, _Writer] = {}

    def encode(self, families: Iterable[Family]) -> bytes:
        """The families that have cells, without the format's ending."""
        return b"".join(self.parts(families))

    def parts(self, families: Iterable[Family]) -> list[bytes]:
        parts: list[bytes] = []
        for family in families:
            if family.cells:
                writer = self._known.get(family.name)
                if writer is None or not writer.suits(family):
                    writer = self._known[family.name] = _Writer(family, self._format)
                parts += writer.parts(family)
        return parts


class _Writer:
    """Encodes one family by filling a %-template for each block of cells.

    For speed, no Python code runs per cell of a counter or gauge, and little per cell of a
    histogram.
    """

    def __init__(self, family: Family, text_format: Format) -> None:
        self._family = family._replace(cells={})
        self._header = _header(family, text_format)
        self._latest: tuple[Family | None, list[bytes]] = None, []
        self._spread_pieces: dict[tuple[str, ...], list[bytes]] = {}

        # END stands for the label values: a key, once its separators have been replaced.
        pairs = [
            b'%s="%s"' % (name.encode(), _in_template(text.encode(errors="replace")))
            for name, text in family.constant_labels.items()
        ]
        names = [name.encode() for name in family.label_names]
        self._labels = b",".join([*pairs, *(b'%s="%s"' % (name, END) for name in names[:1])])
        self._between = [(separator(i), b'",%s="' % name) for i, name in enumerate(names[1:])][::-1]
        self._line = self._line_of(family.exported_name)

    def suits(self, family: Family) -> bool:
        return family is self._latest[0] or family[:-1] == self._family[:-1]

    def parts(self, family: Family) -> list[bytes]:
        known, parts = self._latest
        if known is not family:
            parts = [self._header, *with_breaks(self._blocks(family))]
            self._latest = (family, parts) if len(family.cells) <= MAX_CACHED_CELLS else (None, [])
        return parts

    def _blocks(self, family: Family) -> Iterator[bytes]:
        cells = family.cells
        are_integers = isinstance(cells, PackedCells) and cells.shape.value_type == "int"
        for keys, values in blocks(cells):
            keys = _in_template(keys)
            for mark, text in self._between:
                keys = keys.replace(mark, text)
            if family.spread_label:
                yield self._spread_lines(keys, values)
            elif are_integers and family.per_second <= 1:
                yield _lines(self._line + b" %d\n", keys) % tuple(values)
            else:
                numbers = map(_number, map(family.scaled, values))
                yield _lines(self._line + b" %s\n", keys) % tuple(numbers)

    def _spread_lines(self, keys: bytes, values: Sequence[Value]) -> bytes:
        family, lines = self._family, []
        for key, value in zip(keys.split(END), values, strict=False):
            spread, numbers = family.spread(value)
            filling = numbers if family.type == "histogram" else map(_number, numbers)
            template = key.join(self._spread_pieces.get(spread) or self._pieces(spread))
            lines.append(template % (*filling, value.num, _number(family.scaled(value.sum))))
        return b"".join(lines)

    def _pieces(self, spread: tuple[str, ...]) -> list[bytes]:
        """The template of one cell of a histogram or summary, split where its key goes."""
        family = self._family
        ending = b" %d\n" if family.type == "histogram" else b" %s\n"
        lines = [
            self._line_of(family.spread_name, f'{family.spread_label}="{each}"') + ending
            for each in spread
        ]
        lines.append(self._line_of(f"{family.name}_count") + b" %d\n")
        lines.append(self._line_of(f"{family.name}_sum") + b" %s\n")
        return self._spread_pieces.setdefault(spread, b"".join(lines).split(END))

    def _line_of(self, name: str, last_label: str = "") -> bytes:
        labels = b",".join(filter(None, [self._labels, last_label.encode()]))
        return b"%s{%s}" % (name.encode(), labels) if labels else name.encode()


def _lines(line: bytes, keys: bytes) -> bytes:
    """The line once for each key."""
    before, _, after = line.partition(END)
    return b"".join([before, keys[:-1].replace(END, after + before), after])


def _header(family: Family, text_format: Format) -> bytes:
    name, help_text = family.name, _escaped(family.help.encode(errors="replace"))
    if text_format is Format.TEXT:
        name, help_text = family.exported_name, help_text.replace(b'\\"', b'"')
    return (
        b"# HELP %s %s\n" % (name.encode(), help_text) + f"# TYPE {name} {family.type}\n".encode()
    )


def _escaped(text: bytes) -> bytes:
    for plain, escaped in _ESCAPES.items():
        text = text.replace(plain, escaped)
    return text


def _in_template(text: bytes) -> bytes:
    return _escaped(text).replace(b"%", b"%%")


def _number(value: float) -> bytes:
    if math.isfinite(value):
        return b"%r" % value
    return b"NaN" if math.isnan(value) else b"+Inf" if value > 0 else b"-Inf"
