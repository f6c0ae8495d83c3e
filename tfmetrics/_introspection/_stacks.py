"""Makes plain stacks, and tells the user's code in them from that of libraries."""

import functools
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Literal

from tfmetrics._introspection import _bytecode
from tfmetrics._types._events import Frame, Stack
from tfmetrics._types._findings import Location

_OURS = os.path.dirname(os.path.dirname(__file__)) + "/"
_DEMO = f"{_OURS}_cli/_demo/job.py"  # stands for a user's script
_STANDARD = os.path.dirname(os.__file__) + "/"
_SCRIPTS = sysconfig.get_path("scripts") + "/"
_MOST_FRAMES = 20_000  # that are remembered

_adopted: set[str] = set()
# By the id of the code, whose hash is costly. Each entry keeps its code, and so its id.
_frames: dict[tuple[int, int], tuple[Frame, CodeType]] = {}
_bytecodes: dict[int, tuple[_bytecode.Bytecode, CodeType]] = {}


def here() -> Stack:
    positions = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        positions.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return stack_of(positions)


def stack_of(positions: Iterable[tuple[CodeType, int]]) -> Stack:
    """From the code and the instruction of each frame."""
    known = _frames.get
    return tuple(
        [(known((id(code), offset)) or _remember(code, offset))[0] for code, offset in positions]
    )


def own_positions(stack: Stack) -> list[int]:
    """Of the user's frames. Where all code is installed as a package, those of any package."""
    own = "user" if any(frame.origin == "user" for frame in stack) else "library"
    return [position for position, frame in enumerate(stack) if frame.origin == own]


def own_location(stack: Stack) -> Location | None:
    """The user's innermost line."""
    return next((stack[position].location for position in own_positions(stack)), None)


def innermost_own(lines: Iterable[tuple[str, int, str]]) -> Location | None:
    """The same of files, lines and functions, the outermost first."""
    frames = [Frame(file, line, function, origin(file)) for file, line, function in lines]
    return own_location(tuple(reversed(frames)))


def adopt(file: str) -> None:
    """A file that records steps is the user's, even if it is installed as a package."""
    if origin(file) == "library":
        _adopted.add(file)
        origin.cache_clear()
        _frames.clear()


@functools.lru_cache(maxsize=4096)
def origin(file: str) -> Literal["user", "library", "framework", "other"]:
    """The framework is TensorFlow and Keras. "other" is Python's code, and ours."""
    if file in _adopted or file == _DEMO:
        return "user"
    if in_framework(file):
        return "framework"
    if file.startswith(_OURS) or re.search("^<frozen |__autograph_generated_file", file):
        return "other"
    if file == "<string>" and "-c" not in sys.orig_argv:
        return "other"  # generated, as for a namedtuple
    if re.search("/(site|dist)-packages/", file) or file.startswith(_SCRIPTS):
        return "library"
    return "other" if file.startswith(_STANDARD) else "user"


@functools.lru_cache(maxsize=4096)
def in_framework(file: str) -> str:
    """Such as "tensorflow/python/eager/execute.py" or "keras/src/layers/layer.py"; else "".

    tf_keras is given as keras.
    """
    match = re.fullmatch(r"(.*/(?:tf_)?(tensorflow|keras))/((?:python|core|src|_?api)/.*)", file)
    # A user's folder may have such a name too, but is then no package.
    is_package = match and os.path.exists(f"{match[1]}/__init__.py")
    return f"{match[2]}/{match[3]}" if match and is_package else ""


def _remember(code: CodeType, offset: int) -> tuple[Frame, CodeType]:
    if len(_frames) > _MOST_FRAMES:
        _frames.clear()
        _bytecodes.clear()
    entry = _frames[id(code), offset] = _frame(code, offset), code
    return entry


def _frame(code: CodeType, offset: int) -> Frame:
    file, name, line = code.co_filename, code.co_name, _bytecode.line_at(code, offset)
    frame = Frame(in_framework(file) or file, line, name, origin(file))
    # A library's modules are long, and are on the stack only while they are imported.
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
