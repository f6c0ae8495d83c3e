"""Reads the user's source lines for display. No measurement depends on them."""

import functools
import linecache
import sys

from tfmetrics._runtime._descriptors import is_stream
from tfmetrics._runtime._secrets import hide_in_source
from tfmetrics._types._findings import Location

_LONGEST_LINE = 200


def line(location: Location | None) -> str:
    """The source line at a location, with its string literals hidden. Empty if it is unknown."""
    if location is None:
        return ""
    lines = _shown_lines(location.file)
    return (
        lines[location.line - 1].strip()[:_LONGEST_LINE] if 0 < location.line <= len(lines) else ""
    )


def forget() -> None:
    """Has each file read again when it is next needed."""
    linecache.checkcache()
    read.cache_clear()
    _shown_lines.cache_clear()


@functools.lru_cache(maxsize=256)
def read(file: str) -> list[str]:
    """The file's lines as first read, because the file may be edited while the job runs."""
    if file == "<string>" and sys.orig_argv[: -len(sys.argv)][-1:] == ["-c"]:
        return sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    return [] if is_stream(file) else linecache.getlines(file)


@functools.lru_cache(maxsize=256)
def _shown_lines(file: str) -> list[str]:
    return hide_in_source(read(file))
