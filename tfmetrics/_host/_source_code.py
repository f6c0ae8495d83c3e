"""The text of the user's lines, to be shown. No figure depends on it."""

import functools
import linecache
import sys

from tfmetrics._host._descriptors import is_stream


def line(file: str, number: int) -> str:
    lines = _lines(file)
    return lines[number - 1].strip() if 0 < number <= len(lines) else ""


@functools.lru_cache(maxsize=256)
def _lines(file: str) -> list[str]:
    """As they were first seen, since the file may be edited while the job runs."""
    if file == "<string>" and sys.orig_argv[: -len(sys.argv)][-1:] == ["-c"]:
        return sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    return [] if is_stream(file) else linecache.getlines(file)
