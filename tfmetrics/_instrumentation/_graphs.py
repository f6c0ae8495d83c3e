"""Works out from its ops whether a graph trains, and whether it fetches its own batches."""

import re
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tfmetrics._instrumentation._probe_spec import Arguments, Keywords, switch
from tfmetrics._introspection import _stacks
from tfmetrics._introspection._objects import ByIdentity, fields, is_a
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
    found = _described(graph, graph.get_operations())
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
        found = before.runs[key] = _described(graph, list(_needed_for(wanted)))
    if added := graph.version - before.ops:
        _sessions.set(session, before._replace(ops=graph.version))
        return found._replace(ops_added=added, added_at=_origin(graph.get_operations()[-1]))
    return found if any(found) else None


def await_assign(subject: object, arguments: Arguments, gradients: object) -> None:
    """A loop without an optimizer assigns to its variables itself. Only the first one matters."""
    sources = arguments[2] if len(arguments) > 2 else None
    listed: Any = sources if type(sources) in (list, tuple) else [sources]
    if not all(is_a(each, "_EagerTensorBase") for each in listed):  # as for a saliency map
        switch(True, "assign")


def first_assign(arguments: Arguments, _: Keywords) -> NoSubject:
    switch(False, "assign")
    return ""


def of_first_replica(arguments: Arguments, _: Keywords) -> NoSubject | None:
    """An eager strategy runs the same step in one thread for each replica. Only one counts."""
    thread = vars(threading)["_active"].get(_unpatched.get_ident())
    return None if fields(thread).get("replica_id") else ""


def _described(graph: Any, ops: list[Any]) -> Graph:
    """Beside gradients, only a change that depends on them counts.

    A graph that explains a prediction has gradients, and may also update batch normalization.
    """
    found = _graph_of(_with_called(graph, ops))
    if found.has_gradients and found.changes_variables:
        return found._replace(changes_variables=_applies_gradients(graph, ops))
    return found


def _applies_gradients(graph: Any, ops: list[Any]) -> bool:
    changing = [op for op in ops if any(map(_changes_a_variable, _with_called(graph, [op])))]
    inputs = [tensor.op for op in changing for tensor in op.inputs]
    if any(map(_is_gradient, _with_called(graph, _needed_for(inputs, only_data=True)))):
        return True
    called = (_function(graph, name) for op in changing for name in _called_by(op))
    return any(_applies_gradients(each, each.get_operations()) for each in called if each)


def _graph_of(ops: Iterable[Any]) -> Graph:
    has_gradients = changes_variables = fetches = False
    for op in ops:
        has_gradients = has_gradients or _is_gradient(op)
        changes_variables = changes_variables or _changes_a_variable(op)
        fetches = fetches or op.type.startswith("IteratorGetNext")
    return Graph(has_gradients, changes_variables, fetches)


def _is_gradient(op: Any) -> bool:
    return bool(_GRADIENT_SCOPE.search(op.name))


def _changes_a_variable(op: Any) -> bool:
    """An integer that is assigned is a counter or a random seed, and no weight."""
    if not _CHANGES_A_VARIABLE.match(op.type):
        return False
    return not (op.type.startswith("Assign") and op.inputs[-1].dtype.is_integer)


def _function(graph: Any, name: str) -> Any:
    return getattr(graph._functions.get(name), "_cached_graph", None)


def _with_called(graph: Any, ops: Iterable[Any], skips: tuple[str, ...] = ()) -> Iterator[Any]:
    """These ops, and those of the functions, loops and branches that they call, at any depth."""
    waiting, seen = [(graph, ops)], set()
    while waiting:
        graph, ops = waiting.pop()
        for op in ops:
            yield op
            for name in () if op.type.endswith(skips) else _called_by(op):
                inner = _function(graph, name)
                if inner is not None and name not in seen:
                    seen.add(name)
                    waiting.append((inner, inner.get_operations()))


def _called_by(op: Any) -> list[str]:
    kind = op.type.removeprefix("Stateless").removeprefix("Stateful")
    if kind == "Case":
        return [branch.name for branch in op.get_attr("branches")]
    return [op.get_attr(attribute).name for attribute in _CALLS_BY.get(kind, ())]


def _needed_for(wanted: list[Any], only_data: bool = False) -> Iterator[Any]:
    waiting, seen = list(wanted), set()
    while waiting:
        if (op := waiting.pop())._id not in seen:
            seen.add(op._id)
            yield op
            waiting += [tensor.op for tensor in op.inputs]
            waiting += () if only_data else op.control_inputs


def _origin(op: Any) -> Location | None:
    frames = op.traceback or ()
    return _stacks.innermost_own((each.filename, each.lineno, each.name) for each in frames)
