"""Reads the small text files of /proc and /sys."""

import re
from pathlib import Path

from tfmetrics._host import _descriptors


def reread(path: str | Path) -> str:
    return _descriptors.reread(str(path)).decode(errors="replace")


def field(text: str, name: str) -> int:
    """The number after this name at the start of a line; 0 if there is none."""
    match = re.search(rf"(?m)^{name}:?\s+(\d+)", text)
    return int(match[1]) if match else 0
