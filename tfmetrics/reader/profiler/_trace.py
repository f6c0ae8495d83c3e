"""Reads from a profiler trace when each op ran, excluding the ops of the input pipeline.

XLA instructions are mapped back to the TensorFlow ops that they were compiled from.
"""

import bisect
import collections
import enum
import functools
import platform
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tfmetrics._runtime._imports import imported
from tfmetrics._runtime._threads import with_breaks

_PICOSECOND, _NANOSECOND = 1e-12, 1e-9
_GRAPH_OP = re.compile(r"([^:]+):(\w+)")
_EAGER_OP = re.compile(r"EagerLocalExecute: ([A-Za-z]\w*)")
_FUNCTION = re.compile(r"EagerLocalExecute: (__(?:inference|forward)_.+)")
_CALL = re.compile(r"EagerExecute|SessionRun")
_INPUT = re.compile(r"(?:EagerLocalExecute: |[^:]+:)?\w*(?:Iterator|Dataset|Optional)\w*(?:::.*)?")
# A function that XLA has not compiled is inlined, or returns at once.
_XLA_RUN = re.compile(r"__(?:inference|forward)_\w+|_?Xla(?:Launch|Run)\w*|\w*PartitionedCall")
_CONTAINER = re.compile(r"(?:Stateless)?(?:While|If|Case)")
# oneDNN's kernels have other names, and are used for float16 only if the CPU supports it.
_EIGENS_PRODUCT = re.compile(r"(?:_Fused|Batch)?MatMul|(?:_Fused|Depthwise)?Conv|Einsum")
_COLLECTIVE_RUN = "CollectiveExecutor::ExecuteAsync"
_ASYNC_START = "ExecutorState::ProcessAsync::Start"  # the only sign of XLA inside a graph
_XLA_END = "end: "
# Beside a device, these only pass tensors on, or fetch its input.
_TRANSFER = re.compile(r"_(?:Device)?(?:Arg|Retval)|_(?:Host)?(?:Send|Recv)|RemoteCall")
_IN_MAP = re.compile(r"(?:^|/)(?:loop_body|pfor|map)(?:_\d+)?/")  # tf.vectorized_map or tf.map_fn
# An op in the loop of such a map, or the op that stacks the loop's results. If the loop's own ops
# are too small to be recorded, that is the only sign of it.
_MAP_LOOP = re.compile(r"((?:.*?/)??(?:pfor|map)(?:_\d+)?)/(?:while/body/|TensorArrayV2Stack)")
LOOP_OVERHEAD = "While"  # the op type for the time between the ops of such a loop
_DISPATCH_SECONDS = 50e-6  # a device's op that needs no kernel, such as Reshape, takes less

_PRODUCTS = ("convolution", "dot")  # in a fusion, these take nearly all of the time
_CONTAINERS = ("while", "call", "conditional")  # what they run has events of its own
_MAX_FOLLOWED = 20


class Level(enum.IntEnum):
    """An op's priority. Each moment is attributed to the running ops of the highest level."""

    XLA = 0  # a compiled function, whose inner ops the trace may not show
    WAIT = 1  # a collective, which counts only while no other op is running
    WORK = 2


class Op(NamedTuple):
    """A TensorFlow op. `kind` is its type, such as MatMul."""

    name: str  # empty if unknown, as for an op that runs eagerly
    kind: str
    level: Level = Level.WORK
    is_emulating: bool = False  # whether this kernel would emulate float16 in software


_XLA = Op("", "XLA", Level.XLA)


class Interval(NamedTuple):
    """One execution of an op, with its start and end in seconds."""

    start: float
    end: float
    op: Op


class Trace:
    """The op executions in one XSpace, and the number of events that it contains."""

    def __init__(self, space: Any) -> None:
        self.events = sum(len(line.events) for plane in space.planes for line in plane.lines)
        self._serialized = {
            each.name: stat.bytes_value
            for plane in space.planes
            if plane.name == "/host:metadata"
            for each in plane.event_metadata.values()
            for stat in each.stats
            if stat.bytes_value
        }
        self._modules: dict[str, _XlaModule] = {}
        self._calls: list[tuple[float, float]] = []
        self.functions: set[str] = set()  # the names of the tf.functions that ran
        self.has_session_run = False
        on_host, on_devices = [], []
        for plane in space.planes:
            if plane.name == "/host:CPU":
                on_host += self._spans_of(plane, is_device=False)
            elif plane.name.startswith("/device:"):
                on_devices += self._spans_of(plane, is_device=True)
        self.has_gpu = any(plane.name.startswith("/device:GPU") for plane in space.planes)
        self.has_kernels = bool(on_devices)
        self.spans = on_devices + _placed_on_cpu(on_host, on_devices) if on_devices else on_host
        self.spans += _gaps_in_maps(self.spans, self._calls)

    def whole_calls(self) -> tuple[float, float] | None:
        """The time range of the complete calls. Ops outside it are from partial steps."""
        if not self._calls:
            return None
        return min(start for start, _ in self._calls), max(end for _, end in self._calls)

    def _spans_of(self, plane: Any, is_device: bool) -> list[Interval]:
        names = {number: each.name for number, each in plane.event_metadata.items()}
        stat_names = {number: each.name for number, each in plane.stat_metadata.items()}
        self.functions.update(found[1] for found in map(_FUNCTION.match, names.values()) if found)
        self.has_session_run |= "SessionRun" in names.values()
        # A kernel's name is no op's name, even if it looks like one, as cuDNN's iterators do.
        role_of = functools.cache(lambda number: None if is_device else _role_of(names[number]))
        xla_op = functools.cache(self._xla_op)
        plain: set[int] = set()  # event types whose stats need not be read
        spans: list[Interval] = []
        started: dict[str, list[tuple[float, int]]] = {}
        ends: list[tuple[str, float]] = []
        for start, end, event, role in self._events_of(plane, role_of):
            number, op = event.metadata_id, role if isinstance(role, Op) else None
            if role == "call":
                self._calls.append((start, end))
            elif role == "end":
                ends.append((names[number].removeprefix(_XLA_END), end))
            elif is_device or (role is None and number not in plain):
                stats = _stats(event, stat_names)
                if "hlo_op" in stats:
                    module = f"{stats.get('hlo_module')}({stats.get('program_id')})"
                    if op := xla_op(module, stats["hlo_op"]):
                        started.setdefault(stats["hlo_op"], []).append((start, len(spans)))
                elif names[number] == _ASYNC_START:
                    op = _XLA if _XLA_RUN.fullmatch(stats.get("kernel_type", "")) else None
                elif is_device:
                    op = _kernel(stats, names[number])
                else:
                    plain.add(number)
            if op:
                spans.append(Interval(start, end, op))
        _extend_to_ends(spans, started, ends)
        return spans

    def _events_of(
        self, plane: Any, role_of: Callable[[int], Op | str | None]
    ) -> Iterator[tuple[float, float, Any, Op | str | None]]:
        for line in plane.lines:
            if line.name.startswith("tf_data"):
                continue
            origin, input_ends = line.timestamp_ns * _NANOSECOND, 0.0
            for event in with_breaks(line.events):  # an event precedes those nested in it
                start = origin + event.offset_ps * _PICOSECOND
                end = start + event.duration_ps * _PICOSECOND
                if (role := role_of(event.metadata_id)) == "input":
                    input_ends = max(input_ends, end)
                elif start >= input_ends:
                    yield start, end, event, role

    def _xla_op(self, module: str, instruction: str) -> Op | None:
        if module not in self._modules and module in self._serialized:
            self._modules[module] = _XlaModule(self._serialized[module])
        known = self._modules.get(module)
        if (origin := known.origin(instruction) if known else ("", "")) is None:
            return None
        return _op(*origin) if origin[0] else _XLA


def _role_of(event_name: str) -> Op | str | None:
    if _INPUT.fullmatch(event_name):
        return "input"
    if _CALL.fullmatch(event_name):
        return "call"
    if event_name.startswith(_XLA_END):
        return "end"
    if event_name.endswith(_COLLECTIVE_RUN):  # its op returns at once, and this does the work
        return Op("", "Collective", Level.WAIT)
    if eager := _EAGER_OP.fullmatch(event_name):
        return _op("", eager[1])
    if not (graph := _GRAPH_OP.fullmatch(event_name)) or _CONTAINER.fullmatch(graph[2]):
        return None
    if _XLA_RUN.fullmatch(graph[2]):
        return _XLA
    is_emulating = platform.machine() == "x86_64" and bool(_EIGENS_PRODUCT.match(graph[2]))
    return _op(graph[1], graph[2])._replace(is_emulating=is_emulating)


def _op(name: str, kind: str) -> Op:
    is_collective = re.match("Collective|_?Nccl|XlaAllReduce", kind)
    return Op(name, kind, Level.WAIT if is_collective else Level.WORK)


def _kernel(stats: dict[str, Any], kernel_name: str) -> Op | None:
    """The op that a device kernel belongs to. Copies of input and results belong to none."""
    found = _GRAPH_OP.fullmatch(stats.get("tf_op") or stats.get("level 0", ""))
    if found and not _INPUT.fullmatch(found[2]) and not _TRANSFER.fullmatch(found[2]):
        return _XLA if _XLA_RUN.fullmatch(found[2]) else _op(found[1], found[2])
    return Op("", "Collective", Level.WAIT) if kernel_name.startswith("nccl") else None


def _placed_on_cpu(on_host: list[Interval], on_devices: list[Interval]) -> list[Interval]:
    """The host's ops that do their own work. The others only launch a device's kernels."""
    names, kinds = {each.op.name for each in on_devices}, {each.op.kind for each in on_devices}
    return [
        each
        for each in with_breaks(on_host)
        if each.op.level is not Level.XLA
        and not (each.op.name in names if each.op.name else each.op.kind in kinds)
        and not _TRANSFER.fullmatch(each.op.kind)
        and each.end - each.start > _DISPATCH_SECONDS
    ]


def _gaps_in_maps(spans: list[Interval], calls: list[tuple[float, float]]) -> list[Interval]:
    """The time between the ops of a loop over samples, which is often most of the loop's cost.

    Other loops are left out, because one that contains whole steps also waits for their input.
    """

    @functools.cache
    def loop_of(name: str) -> Op | None:
        found = _MAP_LOOP.match(name)
        return Op(f"{found[1]}/while/body/_0/{LOOP_OVERHEAD}", LOOP_OVERHEAD) if found else None

    edges = sorted(edge for call in calls for edge in call)
    gaps, busy_until, previous = [], 0.0, ""
    for start, end, op in with_breaks(sorted(spans, key=lambda each: each.start)):
        loop = loop_of(op.name)
        is_gap = start > busy_until and _IN_MAP.search(previous)
        if loop and is_gap and bisect.bisect(edges, busy_until) == bisect.bisect(edges, start):
            gaps.append(Interval(busy_until, start, loop))
        if end > busy_until:
            busy_until, previous = end, op.name
    return gaps


def _stats(event: Any, names: dict[int, str]) -> dict[str, Any]:
    return {
        names[stat.metadata_id]: names[stat.ref_value]
        if kind == "ref_value"
        else getattr(stat, kind)
        for stat in event.stats
        if (kind := stat.WhichOneof("value"))
    }


def _extend_to_ends(
    spans: list[Interval],
    started: dict[str, list[tuple[float, int]]],
    ends: list[tuple[str, float]],
) -> None:
    """Extends XLA ops to their end markers. On a CPU, a large op finishes in another thread."""
    for each in started.values():
        each.sort()
    for name, end in with_breaks(ends):
        starts = started.get(name, [])
        if before := bisect.bisect(starts, (end, len(spans))):
            position = starts[before - 1][1]
            spans[position] = spans[position]._replace(end=max(end, spans[position].end))


class _XlaModule:
    """A compiled XLA module, which maps its instructions to the ops that they came from."""

    def __init__(self, serialized: bytes) -> None:
        messages = imported("tensorflow.compiler.xla.service.hlo_pb2")
        computations = messages["HloProto"].FromString(serialized).hlo_module.computations
        self._computations = {each.id: each for each in computations}
        self._by_name: dict[str, tuple[int, Any]] = {}
        self._users: dict[tuple[int, int], list[Any]] = collections.defaultdict(list)
        for computation in with_breaks(computations):
            for each in computation.instructions:
                self._by_name[each.name] = computation.id, each
                for operand in each.operand_ids:
                    self._users[computation.id, operand].append(each)

    def origin(self, name: str) -> tuple[str, str] | None:
        """The name and type of an instruction's op, empty if unknown. None for control flow."""
        if name not in self._by_name:
            return "", ""
        computation, instruction = self._by_name[name]
        if instruction.opcode in _CONTAINERS:
            return None
        products = (each for each in self._fused(instruction) if each.opcode in _PRODUCTS)
        # An instruction that XLA rewrote, such as a filter gradient, is named only on its users.
        for each in (*products, instruction, *self._followers(computation, instruction)):
            if each.metadata.op_name:
                return each.metadata.op_name, each.metadata.op_type
        return "", ""

    def _fused(self, instruction: Any) -> Any:
        if instruction.opcode != "fusion":
            return ()
        return self._computations[instruction.called_computation_ids[0]].instructions

    def _followers(self, computation: int, instruction: Any) -> Iterator[Any]:
        """The instructions that use this one's result, nearest first."""
        waiting = collections.deque([(computation, instruction)])
        for _ in range(_MAX_FOLLOWED):
            if not waiting:
                return
            computation, taken = waiting.popleft()
            for user in self._users.get((computation, taken.id), ()):
                position = list(user.operand_ids).index(taken.id)
                for each in self._fused(user):
                    if each.opcode == "parameter" and each.parameter_number == position:
                        waiting.append((user.called_computation_ids[0], each))
                if user.opcode != "fusion":
                    yield user
                waiting.append((computation, user))
