"""Converts frames to plain stacks, and distinguishes the user's code from library code."""

import functools
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from types import CodeType, FrameType, FunctionType
from typing import Literal

from tfmetrics._introspection import _bytecode
from tfmetrics._introspection._objects import fields
from tfmetrics._types._events import Frame, Stack
from tfmetrics._types._findings import Location

_TFMETRICS = os.path.dirname(os.path.dirname(__file__)) + "/"
_DEMO = f"{_TFMETRICS}_cli/_demo/job.py"  # treated as a user's script
_STDLIB = os.path.dirname(os.__file__) + "/"
_SCRIPTS = sysconfig.get_path("scripts") + "/"
_HOOK = re.compile(r"on_(train|test|predict|epoch|batch)_(batch_)?(begin|end)")  # of Keras
# What shells and notebooks call the code that is typed into them.
_TYPED = re.compile(r"<(stdin|(i?python-)?input|console|cell|command|timed|magic|doctest)\b")
_MAX_CACHED_FRAMES = 20_000

_adopted: set[str] = set()
# Keyed by id(code), because hashing a code object is slow. Each entry holds a reference to its code
# object, so the id cannot be reused.
_frames: dict[tuple[int, int], tuple[Frame, CodeType]] = {}
_bytecodes: dict[int, tuple[_bytecode.Bytecode, CodeType]] = {}


def here() -> Stack:
    """The caller's stack, innermost frame first."""
    positions = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        positions.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return stack_of(positions)


def stack_of(positions: Iterable[tuple[CodeType, int]]) -> Stack:
    """Builds a stack from the code object and instruction offset of each frame."""
    known = _frames.get
    return tuple(
        [(known((id(code), offset)) or _remember(code, offset))[0] for code, offset in positions]
    )


def own_positions(stack: Stack) -> list[int]:
    """The indexes of the user's frames.

    If there are none, the frames of installed packages count.
    """
    own = "user" if any(frame.origin == "user" for frame in stack) else "library"
    return [position for position, frame in enumerate(stack) if frame.origin == own]


def own_location(stack: Stack) -> Location | None:
    """The innermost line of the user's code."""
    return next((stack[position].location for position in own_positions(stack)), None)


def innermost_own(lines: Iterable[tuple[str, int, str]]) -> Location | None:
    """Like own_location(), for (file, line, function) tuples with the outermost first."""
    return own_location(of_lines(lines))


def of_lines(lines: Iterable[tuple[str, int, str]]) -> Stack:
    """Builds a stack from (file, line, function) tuples with the outermost first."""
    return tuple(Frame(file, line, function, origin(file)) for file, line, function in lines)[::-1]


def is_ours(file: str) -> bool:
    return file.startswith(_TFMETRICS) and file != _DEMO


def adopt(file: str) -> None:
    """Treats a file that records steps as the user's code, even if it is in an installed
    package."""
    if origin(file) == "library":
        _adopted.add(file)
        origin.cache_clear()
        _frames.clear()


@functools.lru_cache(maxsize=4096)
def origin(file: str) -> Literal["user", "library", "framework", "other"]:
    """Classifies a file. "framework" is TensorFlow and Keras; "other" is Python and tfmetrics."""
    if file in _adopted or file == _DEMO:
        return "user"
    if in_framework(file):
        return "framework"
    if file.startswith(_TFMETRICS) or _is_generated(file):
        return "other"
    if re.search("/(site|dist)-packages/(ipykernel|zmq)/", file):
        return "other"  # a notebook's kernel has threads of its own, which are not the program's
    if re.search("/(site|dist)-packages/", file) or file.startswith(_SCRIPTS):
        return "library"
    if re.search(r"\.(pyx|pxd|pxi)$", file):
        return "library"  # Cython gives the path at build time, such as "h5py/h5f.pyx"
    return "other" if file.startswith(_STDLIB) else "user"


def _is_generated(file: str) -> bool:
    """Code without a file was made by a library, as for a dataclass, unless the user typed it."""
    if file == "<string>":
        return "-c" not in sys.orig_argv
    return "__autograph_generated_file" in file or (file[:1] == "<" and not _TYPED.match(file))


@functools.lru_cache(maxsize=4096)
def in_framework(file: str) -> str:
    """The path of a file within TensorFlow or Keras, or "" for any other file.

    An example is "keras/src/layers/layer.py". Files of tf_keras are reported under keras.
    """
    match = re.fullmatch(r"(.*/(?:tf_)?(tensorflow|keras))/((?:python|core|src|_?api)/.*)", file)
    # A user's directory may have the same name, but then it is not a package.
    is_package = match and os.path.exists(f"{match[1]}/__init__.py")
    return f"{match[2]}/{match[3]}" if match and is_package else ""


def _remember(code: CodeType, offset: int) -> tuple[Frame, CodeType]:
    if len(_frames) > _MAX_CACHED_FRAMES:
        _frames.clear()
        _bytecodes.clear()
    entry = _frames[id(code), offset] = _frame(code, offset), code
    return entry


def _frame(code: CodeType, offset: int) -> Frame:
    file, name, line = code.co_filename, code.co_name, _bytecode.line_at(code, offset)
    frame = Frame(in_framework(file) or file, line, name, origin(file))
    if frame.origin in ("framework", "library") and _HOOK.fullmatch(name):
        frame = frame._replace(callback=_class_of(code))
    # Skip a library's module-level code. It is long, and is on the stack only during the import.
    if frame.origin != "user" and (frame.origin != "library" or name == "<module>"):
        return frame
    if (known := _bytecodes.get(id(code))) is None:
        known = _bytecodes[id(code)] = _bytecode.Bytecode(code), code
    is_generator = bool(code.co_flags & inspect.CO_GENERATOR) and name != "<genexpr>"
    return frame._replace(
        loops=known[0].loops_around(line),
        is_at_next_item=known[0].is_at_next_item(offset),
        is_iterator=is_generator or name in ("__next__", "__getitem__"),
        uses=known[0].uses(line),
    )


def _class_of(code: CodeType) -> str:
    """The name of a method's class."""
    if sys.version_info >= (3, 11):
        return code.co_qualname.rpartition(".")[0].rpartition(".")[2]
    # Python 3.10 does not keep it, so look for the method among the classes of its module.
    modules = (fields(each) for each in list(sys.modules.values()))
    names = next((each for each in modules if each.get("__file__") == code.co_filename), {})
    for name, value in list(names.items()):
        method = (
            vars(type)["__dict__"].__get__(value).get(code.co_name) if _is_class(value) else None
        )
        if type(method) is FunctionType and method.__code__ is code:
            return name
    return ""


def _is_class(value: object) -> bool:
    return issubclass(type(value), type)
