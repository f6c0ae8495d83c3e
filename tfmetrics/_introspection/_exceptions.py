"""Reads the program's exceptions without running its code, such as a custom __str__."""

import builtins
import re
import traceback
from typing import Any

from tfmetrics._introspection import _stacks
from tfmetrics._runtime import _secrets
from tfmetrics._types._ending import MemoryKind
from tfmetrics._types._findings import Location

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
_NO_MEMORY = re.compile("OOM when|[Oo]ut of memory|failed to allocate memory")


def message(error: BaseException) -> str:
    """The error's message on one line. It is empty if only the user's code could produce it."""
    text = _secrets.hide_in_message(_CLUTTER.sub("", _text(error)[:_LONGEST_READ])[:_LONGEST_KEPT])
    text = " ".join(text.split())
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= _LONGEST_MESSAGE else text[: _LONGEST_MESSAGE - 3] + "..."


def location(error: BaseException) -> Location | None:
    """The innermost line of the user's code in the error's traceback."""
    frames = traceback.walk_tb(field(error, BaseException, "__traceback__"))
    lines = [(frame.f_code.co_filename, line or 0, frame.f_code.co_name) for frame, line in frames]
    return _stacks.innermost_own(lines)


def exhausted_memory(error: BaseException) -> MemoryKind | None:
    if issubclass(type(error), MemoryError):
        return "host"
    text = _text(error)
    # TensorFlow raises the same class for a full disk.
    if type(error).__name__ != "ResourceExhaustedError" or not _NO_MEMORY.search(text):
        return None
    if re.search(r"by allocator \w*(cpu|host)", text):
        return "host"
    return "device" if re.search("device:[GT]PU", text) else "unknown"


def field(error: BaseException, owner: type, name: str) -> Any:
    """Reads an attribute as the built-in class `owner` stores it, bypassing subclass overrides."""
    return getattr(owner, name).__get__(error)


def _text(error: BaseException) -> str:
    attributes = vars(BaseException)["__dict__"].__get__(error)
    if type(attributes.get("_message")) is str:  # TensorFlow's
        return str(attributes["_message"])
    parts = field(error, BaseException, "args")
    if issubclass(type(error), MemoryError) and type(attributes.get("shape")) is tuple:  # NumPy's
        shape = attributes["shape"]
        return f"cannot allocate an array of shape {shape}" if _is_plain(shape) else ""
    if issubclass(type(error), OSError):
        parts += (field(error, OSError, "filename"), field(error, OSError, "filename2"))
    if not _is_plain(parts):
        return " ".join(each for each in parts if type(each) is str)
    built_in = next(c for c in type(error).__mro__ if vars(builtins).get(c.__name__) is c)
    return str(field(error, built_in, "__str__")())


def _is_plain(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return type(value) in (str, bytes, int, float, bool, type(None))
