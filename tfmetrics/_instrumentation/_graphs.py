"""Works out from its ops whether a graph trains, and whether it fetches its own batches."""

import re
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tfmetrics._instrumentation._probe_spec import Arguments, Keywords, switch
from tfmetrics._introspection import _stacks
from tfmetrics._introspection._objects import ByIdentity, fields
from tfmetrics._runtime import _unpatched
from tfmetrics._types._events import Graph, NoSubject
from tfmetrics._types._findings import Location

_GRADIENT_SCOPE = re.compile(r"(?:^|/)(?:gradient_tape|gradients(?:_\d+)?)/")
_CHANGES_A_VARIABLE = re.compile(
    r"Assign(Add|Sub)?(VariableOp)?$|(Resource)?(Sparse)?Apply|(Resource)?Scatter(Nd)?[A-MO-Z]"
)
_CALLS_BY = {
    "PartitionedCall": ["f"],
    "ReduceDataset": ["f"],  # this and the next make a `for` over a dataset
    "ScanDataset": ["f"],
    "While": ["body"],
    "If": ["then_branch", "else_branch"],
}
_LOOPS = ("While", "ReduceDataset", "ScanDataset")
_MOST_RUNS = 64  # different ones that are remembered for a Session


class _SessionRuns(NamedTuple):
    """What is known of a tf.compat.v1.Session."""

    ops: int  # in its graph at its last run
    runs: dict[tuple[int, ...], Graph]  # by the ids of the ops that were asked for


functions: ByIdentity[Graph | None] = ByIdentity()
_sessions: ByIdentity[_SessionRuns] = ByIdentity()


def of_function(arguments: Arguments, _: Keywords) -> Graph | None:
    """None for a graph that neither trains nor fetches, so that it makes no event."""
    graph = fields(arguments[0])["_func_graph"]
    found = _graph_of(_with_called(graph, graph.get_operations()))
    if found.has_gradients and found.changes_variables:
        outside_loops = _graph_of(_with_called(graph, graph.get_operations(), skips=_LOOPS))
        found = found._replace(trains_in_loop=not outside_loops.has_gradients)
    return functions.set(arguments[0], found if any(found) else None)


def of_session_run(arguments: Arguments, _: Keywords) -> Graph | None:
    session, _, targets, tensors = arguments[:4]
    graph = fields(session)["_graph"]
    before = _sessions.get(session) or _sessions.set(session, _SessionRuns(graph.version, {}))
    wanted = [*targets, *(tensor.op for tensor in tensors)]
    if (found := before.runs.get(key := tuple(op._id for op in wanted))) is None:
        if len(before.runs) >= _MOST_RUNS:
            before.runs.clear()
        found = before.runs[key] = _graph_of(_with_called(graph, _needed_for(wanted)))
    if added := graph.version - before.ops:
        _sessions.set(session, before._replace(ops=graph.version))
        return found._replace(ops_added=added, added_at=_origin(graph.get_operations()[-1]))
    return found if any(found) else None


def await_assign(subject: object, arguments: Arguments, gradients: object) -> None:
    """A loop without an optimizer assigns to its variables itself. Only the first one matters."""
    switch(True, "assign")


def first_assign(arguments: Arguments, _: Keywords) -> NoSubject:
    switch(False, "assign")
    return ""


def of_first_replica(arguments: Arguments, _: Keywords) -> NoSubject | None:
    """An eager strategy runs the same step in one thread for each replica. Only one counts."""
    thread = vars(threading)["_active"].get(_unpatched.get_ident())
    return None if fields(thread).get("replica_id") else ""


def _graph_of(ops: Iterable[Any]) -> Graph:
    types, has_gradients = set(), False
    for op in ops:
        types.add(op.type)
        has_gradients = has_gradients or bool(_GRADIENT_SCOPE.search(op.name))
    fetches = any(each.startswith("IteratorGetNext") for each in types)
    return Graph(has_gradients, any(map(_CHANGES_A_VARIABLE.match, types)), fetches)


def _with_called(graph: Any, ops: Iterable[Any], skips: tuple[str, ...] = ()) -> Iterator[Any]:
    """These ops, and those of the functions, loops and branches that they call, at any depth."""
    waiting, seen = [(graph, ops)], set()
    while waiting:
        graph, ops = waiting.pop()
        for op in ops:
            yield op
            for name in () if op.type.endswith(skips) else _called_by(op):
                inner = getattr(graph._functions.get(name), "_cached_graph", None)
                if inner is not None and name not in seen:
                    seen.add(name)
                    waiting.append((inner, inner.get_operations()))


def _called_by(op: Any) -> list[str]:
    kind = op.type.removeprefix("Stateless").removeprefix("Stateful")
    if kind == "Case":
        return [branch.name for branch in op.get_attr("branches")]
    return [op.get_attr(attribute).name for attribute in _CALLS_BY.get(kind, ())]


def _needed_for(wanted: list[Any]) -> Iterator[Any]:
    waiting, seen = list(wanted), set()
    while waiting:
        if (op := waiting.pop())._id not in seen:
            seen.add(op._id)
            yield op
            waiting += [*(tensor.op for tensor in op.inputs), *op.control_inputs]


def _origin(op: Any) -> Location | None:
    frames = op.traceback or ()
    return _stacks.innermost_own((each.filename, each.lineno, each.name) for each in frames)
