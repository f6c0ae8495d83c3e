"""Reads tracebacks that survive only as text: in TensorFlow's errors, or from another process."""

import re
from typing import NamedTuple

from tfmetrics._introspection import _stacks
from tfmetrics._types._ending import Link
from tfmetrics._types._findings import Location

_LONGEST_READ = 200_000
_LINKS: dict[str, Link] = {
    "The above exception was the direct cause": "cause",
    "During handling of the above exception": "context",
}
_SEPARATOR = re.compile(rf"(?m)^({'|'.join(_LINKS)}).*:$")
_FRAME = re.compile(r'(?m)^ +File "(.*)", line (\d{1,9}), in (\S+)')
# The frames are indented, and the exception's name is not. TensorFlow appends the op's name.
_TRACEBACK = re.compile(
    r"""(?mx)
    ^Traceback\ \(most\ recent\ call\ last\):\n
    (?P<frames>(?:(?:\ .*)?\n)+)
    (?P<name>[\w.<>]+)(?::\ ?|$)
    (?P<message>(?s:.*?))
    (?=^\"\"\"$|^[\t\ ]+\[\[|^\ \[Op:|\Z)
    """
)
_DEFINITION = re.compile(r"(?m)^Detected at node .* defined at .*\n((?:(?: .*)?\n)+)")
_SECOND_ERROR = re.compile(r"(?m)^ +\(1\) [A-Z_]+: ")  # each device reports the same error


class Raised(NamedTuple):
    """An exception, with its whole message."""

    exception: str
    text: str
    location: Location | None
    link: Link | None


def chain(text: str) -> list[Raised]:
    """The exceptions whose tracebacks are printed in the text, the root cause last."""
    first_error = _SECOND_ERROR.split(text[:_LONGEST_READ])[0]
    parts = _SEPARATOR.split(first_error)  # Python prints the root cause first
    found = []
    for section, separator in zip(parts[::2], [*parts[1::2], ""], strict=True):
        if match := _TRACEBACK.search(section):
            link = _LINKS.get(separator, "wrapped")
            if section.rstrip().endswith('\n"""'):  # a process pool quotes its worker's traceback
                link = "wrapped"
            name = match["name"].rpartition(".")[2]
            found.append(Raised(name, match["message"], _location(match["frames"]), link))
    return found[::-1]


def definition(text: str) -> Location | None:
    """The line that created the op that failed inside a graph."""
    match = _DEFINITION.search(text[:_LONGEST_READ])
    return _location(match[1]) if match else None


def _location(frames: str) -> Location | None:
    found = _FRAME.findall(frames)
    return _stacks.innermost_own((file, int(line), function) for file, line, function in found)
