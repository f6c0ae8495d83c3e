"""Reads the program's exceptions without running its code, such as a custom __str__."""

import builtins
import re
import sys
import traceback
from types import FrameType
from typing import Any

from tfmetrics._introspection import _arguments, _stacks
from tfmetrics._runtime import _secrets
from tfmetrics._types._findings import Location
from tfmetrics._types._formatting import counted

_LONGEST_MESSAGE = 500
_LONGEST_READ, _LONGEST_KEPT = 100_000, 5000  # before the clutter is removed, and after
# The boilerplate that TensorFlow, AutoGraph and Keras put around the actual error message.
_CLUTTER = re.compile(
    r"""(?mx)
      ^\ +File\ ".*",\ line\ \d+.*(\n\ {4,}\S.*)*
    | ^(Graph\ execution\ error|in\ user\ code):
    | ^.*\(most\ recent\ call\ last\):
    | ^Hint:\ If\ you\ want\ to\ see.*
    | \{\{function_node\ \S*\}\} | \[\[\{\{node\ \S*\}\}\]\] | \[Op:\S*\](\ name:\ $)?
    | \x1b\[\d+m
    """
)


def name(error: BaseException) -> str:
    return str(_arguments.class_field(type(error), "__name__"))


def message(error: BaseException) -> str:
    """The error's message on one line. It is empty if only the user's code could produce it."""
    return one_line(text(error))


def one_line(raw: str) -> str:
    """Shortens a message, and hides its secrets."""
    line = " ".join(_secrets.hide_in_message(without_clutter(raw)).split())
    line = line.encode(errors="backslashreplace").decode()
    return line if len(line) <= _LONGEST_MESSAGE else line[: _LONGEST_MESSAGE - 3] + "..."


def without_clutter(raw: str) -> str:
    return _CLUTTER.sub("", raw[:_LONGEST_READ])[:_LONGEST_KEPT]


def location(error: BaseException) -> Location | None:
    """The innermost line of the user's code in the error's traceback."""
    return _stacks.innermost_own(
        (frame.f_code.co_filename, line or 0, frame.f_code.co_name) for frame, line in frames(error)
    )


def frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """Each frame of the error's traceback and its line, the outermost first."""
    return list(traceback.walk_tb(field(error, BaseException, "__traceback__")))


def members(error: BaseException) -> tuple[BaseException, ...]:
    """The exceptions in a group. Python 3.10 has groups only through a backport."""
    if sys.version_info >= (3, 11) and issubclass(type(error), builtins.BaseExceptionGroup):
        return tuple(field(error, builtins.BaseExceptionGroup, "exceptions"))
    found = attributes(error).get("_exceptions") if name(error).endswith("ExceptionGroup") else ()
    if type(found) is not tuple and type(found) is not list:
        return ()
    return tuple(each for each in found if issubclass(type(each), BaseException))


def field(error: BaseException, owner: type, name: str) -> Any:
    """Reads an attribute as the built-in class `owner` stores it, bypassing subclass overrides."""
    return getattr(owner, name).__get__(error)


def attributes(error: BaseException) -> dict[str, Any]:
    found: dict[str, Any] = vars(BaseException)["__dict__"].__get__(error)
    return found


def text(error: BaseException) -> str:
    """The whole message, which may contain secrets."""
    own, parts = attributes(error), field(error, BaseException, "args")
    if (grouped := members(error)) and parts and type(parts[0]) is str:
        return f"{parts[0]} ({counted(len(grouped), 'sub-exception')})"
    if type(own.get("_message")) is str:  # TensorFlow's
        return str(own["_message"])
    if issubclass(type(error), MemoryError) and type(own.get("shape")) is tuple:  # NumPy's
        return f"cannot allocate an array of shape {_arguments.shown(own['shape'])}"
    files = []
    if issubclass(type(error), OSError):
        files = [field(error, OSError, "filename"), field(error, OSError, "filename2")]
    if _is_plain((*parts, *files)):
        bases = _arguments.class_field(type(error), "__mro__")
        built_in = next(c for c in bases if any(c is each for each in vars(builtins).values()))
        return str(field(error, built_in, "__str__")())
    listed = _arguments.arguments(error)
    paths = [_arguments.shown(each) for each in files if each is not None]
    return ": ".join([listed[1:-1] if len(parts) == 1 else listed, *paths])


def _is_plain(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    if type(value) is int:
        return abs(value) <= sys.maxsize
    return any(type(value) is each for each in (str, bytes, float, bool, type(None)))
