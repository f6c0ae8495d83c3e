"""Finds the line of the user's code that made an op or a layer.

TensorFlow keeps a stack with each op of a graph. So tracing only notes a weak reference to the
graph, and the stacks of the costliest ops are read after a profile.
"""

import functools
import re
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

from tfmetrics._introspection import _stacks
from tfmetrics._introspection._objects import ByIdentity, fields
from tfmetrics._types._events import Frame
from tfmetrics._types._findings import Location
from tfmetrics._types._profile import MAP_FN, VECTORIZED_MAP, WHILE_LOOP

_LATEST_FUNCTIONS = 10
# Under a gradient tape, a function runs as a copy with another prefix and number.
_FUNCTION_NAME = re.compile(r"__(?:inference|forward)_(.*)_\d+")
# When TensorFlow inlines a loop or a branch, it inserts one of these into the names of its ops.
_BRANCH = re.compile(r"(body|cond|then|else)/_\d+/")
_BRANCH_ATTRIBUTES = {"body": "body", "cond": "cond", "then": "then_branch", "else": "else_branch"}
_LOOPS, _CALLS = ("While", "StatelessWhile"), ("PartitionedCall", "StatefulPartitionedCall")
_KERAS_LAYER = re.compile(r"keras/src/(?:layers/layer|engine/base_layer)\.py")
_KERAS_LOOP = re.compile(r"keras/src/(?:.*/trainer|engine/training)\.py")

_graphs: dict[str, "weakref.ref[Any]"] = {}  # by the name of the function
_session_graphs: dict[int, "weakref.ref[Any]"] = {}  # by id
_made_at: ByIdentity[Location | None] = ByIdentity()


class Origin(NamedTuple):
    """Where an op comes from."""

    location: Location | None = None  # None if Keras's own loop made it, as it does for a loss
    is_in_layer: bool = False  # the line only calls a layer, whose code is not the user's
    loop: str = ""  # the kind of the user's loop that runs the op
    loop_location: Location | None = None


def note_graph(traced: Any) -> None:
    """Records the graph of a new ConcreteFunction, for as long as it lives."""
    name = traced.name.decode()
    _graphs[name] = weakref.ref(traced.graph, functools.partial(_graphs.pop, name))


def note_session(_: object, arguments: tuple[Any, ...], result: object) -> None:
    """Records the graph of a new tf.compat.v1.Session, for as long as it lives."""
    if (graph := fields(arguments[0]).get("_graph")) is not None:
        key = id(graph)
        _session_graphs[key] = weakref.ref(graph, functools.partial(_session_graphs.pop, key))


def note_creation(_: object, arguments: tuple[Any, ...], result: object) -> None:
    """Records the line that creates a Keras layer or optimizer."""
    _made_at.set(arguments[0], _stacks.own_location(_stacks.here()))


def latest_functions() -> list[str]:
    """The names of the functions that were traced last."""
    return list(_graphs)[-_LATEST_FUNCTIONS:]


def live_layers() -> int:
    return len(_made_at.by_id)


def creation_of(layer: object) -> Location | None:
    return _made_at.get(layer)


class Graphs:
    """The graphs of the functions that ran in a profile. Keep it briefly: it keeps them alive."""

    def __init__(self, function_names: Iterable[str], has_session_run: bool) -> None:
        known = _graphs.copy()
        references = [each for name in function_names for each in _references(name, known)]
        references += _session_graphs.copy().values() if has_session_run else ()
        self._graphs = [graph for each in references if (graph := each()) is not None]

    def origin(self, op_name: str) -> Origin | None:
        """None if no graph has this op, or if the ops of this name come from different lines."""
        paths = [path for graph in self._graphs if (path := _path_to(op_name, graph))]
        if not paths:  # XLA names an op without the calls around it
            inner = (each for graph in self._graphs for each in _inner_graphs(graph).values())
            paths = [path for graph in inner if (path := _path_to(op_name, graph))]
        origins = set(map(_origin, paths))
        return origins.pop() if len(origins) == 1 else None


def _references(name: str, known: dict[str, "weakref.ref[Any]"]) -> list["weakref.ref[Any]"]:
    if name in known:
        return [known[name]]
    plain = _FUNCTION_NAME.sub(r"\1", name)
    return [each for other, each in known.items() if _FUNCTION_NAME.sub(r"\1", other) == plain]


def _path_to(name: str, graph: Any) -> list[Any]:
    """The calls, loops and branches around the op, and then the op itself if it is found."""
    if (op := _op_named(name, graph)) is not None:
        return [op]
    for slash in re.finditer("/", name):
        if (around := _op_named(name[: slash.start()], graph)) is None:
            continue
        rest = name[slash.end() :]
        if around.type in _CALLS:
            attribute = "f"
        elif branch := _BRANCH.match(rest):
            attribute, rest = _BRANCH_ATTRIBUTES[branch[1]], rest[branch.end() :]
        elif around.type in _LOOPS:
            attribute, rest = "body", name  # as XLA names the ops of a loop
        else:
            continue
        inner = _inner_graph(around, attribute, graph)
        return [around, *(_path_to(rest, inner) if inner is not None else ())]
    return []


def _op_named(name: str, graph: Any) -> Any:
    try:
        return graph._get_operation_by_name(name)  # the public method takes the graph's lock
    except KeyError:
        return None


def _inner_graph(op: Any, attribute: str, graph: Any) -> Any:
    try:
        return _inner_graphs(graph).get(op.get_attr(attribute).name)
    except ValueError:  # an op of the user's has a name like that of a loop
        return None


def _inner_graphs(graph: Any) -> dict[str, Any]:
    # Avoid the property `graph`, which builds a graph if the function has none.
    functions = list(graph._functions.items())
    found = {name: getattr(each, "_cached_graph", None) for name, each in functions}
    return {name: each for name, each in found.items() if each is not None}


def _origin(path: list[Any]) -> Origin:
    location, inside = _line_of(path[-1])
    origin = Origin(location, _passes(_KERAS_LAYER, inside))
    for op in (each for each in path if each.type in _LOOPS):
        line, inside = _line_of(op)
        is_users = line and not _passes(_KERAS_LAYER, inside)
        if is_users and origin.loop in ("", WHILE_LOOP):  # the outermost map, or the innermost loop
            origin = origin._replace(loop=_kind_of_loop(inside), loop_location=line)
    return origin


def _line_of(op: Any) -> tuple[Location | None, tuple[Frame, ...]]:
    """The user's innermost line in the op's stack, and the frames that this line called."""
    stack = tuple(
        Frame(_stacks.in_framework(file) or file, line, function, _stacks.origin(file))
        for file, line, function in [(e.filename, e.lineno, e.name) for e in op.traceback or ()]
    )[::-1]
    own = _stacks.own_positions(stack)
    if not own or _passes(_KERAS_LOOP, stack[: own[0]]):
        return None, stack
    return stack[own[0]].location, stack[: own[0]]


def _passes(files: re.Pattern[str], frames: Iterable[Frame]) -> bool:
    return any(files.fullmatch(each.file) for each in frames)


def _kind_of_loop(frames: Iterable[Frame]) -> str:
    functions = {each.function for each in frames if each.origin == "framework"}
    if {"vectorized_map", "_fallback_converter"} <= functions:
        return VECTORIZED_MAP
    return MAP_FN if "map_fn" in functions else WHILE_LOOP
