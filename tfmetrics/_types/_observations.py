"""What the Monitor observes. Every time is in seconds since the start of the process."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias, get_args

from tfmetrics._types._events import Callee
from tfmetrics._types._findings import Location
from tfmetrics._types._gpus import Gpus
from tfmetrics._types._mappings import Frozen
from tfmetrics._types._profile import Profiled

Activity: TypeAlias = Literal[
    "startup",
    "compute",
    "input",
    "tracing",
    "compiling",
    "evaluation",
    "checkpoint",
    "python",
    "idle",
]
ACTIVITIES: tuple[Activity, ...] = get_args(Activity)

Detail: TypeAlias = Literal[
    "",
    "graph",  # of compute, like the next three
    "eager",
    "run_eagerly",
    "result",  # it waits for one
    "setup",  # of input: a pipeline is built or freed
    "plain",  # of input that is no tf.data pipeline
    "long",  # of input: a wait as long as many steps
    "framework",  # of python, outside the user's code
    "unseen",  # of python that had ended before its stack could be read
    "gil",  # of input or python: a wait for the thread whose frames these are
    "generator",  # of a loader, like the rest
    "py_function",
    "PyDataset",
    "PyDataset workers",
]
# "thread" is a wait at a queue, a future or a join.
WaitsOn: TypeAlias = Literal["", "sleep", "thread", "other"]
StallLocation: TypeAlias = Literal["", "first step", "a step", "between epochs", "a save", "a call"]
Workload: TypeAlias = Literal["training", "inference"]
DeviceType: TypeAlias = Literal["CPU", "accelerator"]
BlindSpot: TypeAlias = Literal[
    "passive",
    "disabled",
    "stopped",
    "probes",
    "backend",
    "device",
    "loss",
    "children",
    "profile",
    "source",
    "steps",
    "gpus",
    "gil",
]


@dataclass(frozen=True, slots=True)
class ClassifiedSample:
    """What a sample of one thread's stack showed."""

    activity: Activity | Literal["loader", "thread"]  # those two for any but the leading thread
    detail: Detail = ""
    frames: tuple[Location, ...] = ()  # the user's, the outermost first
    waits_on: WaitsOn = ""


@dataclass(frozen=True, slots=True)
class BadLoss:
    name: str
    value: str  # "nan", "inf" or "-inf"
    step: int
    good_step: int  # 0 if no value was ever finite
    good_value: float
    location: Location | None


class ConstantLoss(NamedTuple):
    """A loss that still has its first value."""

    value: float
    reports: int
    updates: int  # of variables, since the first report
    location: Location | None


class ShortEpoch(NamedTuple):
    number: int  # from 1
    steps: int
    expected: int
    location: Location | None


class RepeatedCalls(NamedTuple):
    """The calls of `fit`, or of `predict`, on a model that has had one before."""

    calls: int = 0
    executions: int = 0  # of their graphs
    setup_seconds: float = 0.0  # all their time outside those
    location: Location | None = None  # of the latest


class GraphGrowth(NamedTuple):
    runs: int = 0  # of a Session, before which its graph had gained ops
    ops: int = 0
    location: Location | None = None  # that made the latest op


class CallCount(NamedTuple):
    callee: Callee
    calls: int
    errors: int
    seconds: float
    per_second: float | None = None  # from the start of the first to the end of the latest
    median_seconds: float | None = None
    p99_seconds: float | None = None
    latest_error: str = ""  # its class
    location: Location | None = None  # of a recent call
    first_began: float | None = None


class RunningCall(NamedTuple):
    callee: Callee
    seconds: float
    longest: float | None  # of its calls that have ended
    location: Location | None


class Reloads(NamedTuple):
    """The loads of a model that had been loaded before, by a thread that then made a call."""

    loads: int = 0
    seconds: float = 0.0
    model: str = ""  # this and the next are of the latest
    location: Location | None = None


class ColdStart(NamedTuple):
    """A slow first call after a load, which came the way that the later calls came."""

    callee: Callee
    seconds: float
    usual_seconds: float
    time: float
    is_again: bool  # it was so after an earlier load too
    location: Location | None  # of the load


class Stall(NamedTuple):
    """The time since TensorFlow last finished any work for the leading thread."""

    place: StallLocation = ""  # "" where none is due
    seconds: float = 0.0
    longest: float = 0.0  # that has ended, in such a place
    is_overdue: bool = False  # by the time that earlier steps took


@dataclass(frozen=True, slots=True)
class JobSnapshot(Frozen):
    """What the accounts hold at one moment."""

    time: Mapping[str, float] = field(default_factory=lambda: dict.fromkeys(ACTIVITIES, 0.0))
    input_overhead: float = 0.0  # the part of input that no faster stage would save
    steps: Mapping[str, int] = field(default_factory=dict)  # by phase
    workload: Workload | None = None
    started: float | None = None  # when the first loop began, or calls began to recur
    warm_up: "JobSnapshot | None" = None  # as it stood when the first training steps had ended
    stepped: "JobSnapshot | None" = None  # likewise, at the end of one of the latest training steps
    stage: int = 0  # counts the different loops that have trained
    last_step: float = 0.0  # when the latest training step ended
    last_call: float = 0.0
    epoch: int = 0
    saves: int = 0  # by Keras
    last_save: tuple[float, int] | None = None  # its time, and the training steps until then
    loss: float | None = None
    bad_loss: BadLoss | None = None
    constant_loss: ConstantLoss | None = None
    short_epochs: tuple[ShortEpoch, ...] = ()  # among the latest
    done: int = 0  # steps of the running loop, and how many it will make if that is known
    total: int | None = None
    last_loop: tuple[int, int | None] | None = None  # the same of the latest that trained
    location: Location | None = None  # of that loop
    stall: Stall = field(default_factory=Stall)
    calls: tuple[CallCount, ...] = ()
    oldest_call: RunningCall | None = None  # of all threads
    reloads: Reloads = field(default_factory=Reloads)
    cold_start: ColdStart | None = None  # the latest
    fits: RepeatedCalls = field(default_factory=RepeatedCalls)
    predictions: RepeatedCalls = field(default_factory=RepeatedCalls)
    graph_growth: GraphGrowth = field(default_factory=GraphGrowth)
    fetches_in_graph: bool = False  # so that no stack shows the wait for input
    blind: frozenset[BlindSpot] = frozenset()
    classified_samples: tuple[
        tuple[ClassifiedSample, float], ...
    ] = ()  # with their seconds, since the last sample
    rows_per_step: float | None = None
    latest_line: Location | None = None  # at which a stack sample found the training thread


@dataclass(frozen=True, slots=True)
class Function:
    """The traces of one definition that tf.function was applied to."""

    name: str
    definition: Location | None
    traces: int
    call: Location | None  # this and the rest are of the latest trace
    cause: str  # "first", "value", "shape", "dtype", "object", "anew" or "new model"
    argument: str = ""
    change: str = ""  # such as "from 3 to 4"
    uses_xla: bool = False
    reduces_retracing: bool = False  # it has been given that flag

    @property
    def place(self) -> Location | None:
        """The line to change."""
        return self.definition if self.cause == "anew" and self.definition else self.call

    @property
    def explanation(self) -> str:
        change = f" ({self.change})" if self.change else ""
        return {
            "first": "it was called for the first time",
            "anew": "it is made anew each time, and a new tf.function starts with no traces",
            "new model": "it is made anew for each new model",
            "value": f"the Python value of its argument {self.argument} changes{change}",
            "object": f"its argument {self.argument} is another Python object each time",
        }.get(self.cause, f"the {self.cause} of its argument {self.argument} changes{change}")

    @property
    def advice(self) -> str:
        if self.cause == "shape" and (self.reduces_retracing or not self.definition):
            return f"Give {self.argument} the same shape in every call, or one of a few."
        if self.cause == "anew" and not self.definition:
            return (
                "The framework makes it for this line, as after each compile(). Do that once, "
                "outside the loop, and use the result again."
            )
        return {
            "first": "Call it once beforehand, with tensors of the same shapes and types.",
            "anew": "Apply tf.function once, outside the loop, and call that one object.",
            "new model": "Each new model needs a trace of its own, so this is expected.",
            "shape": "Pass reduce_retracing=True to its tf.function.",
            "dtype": f"Give {self.argument} the same dtype in every call, with tf.cast.",
        }.get(self.cause, f"Pass {self.argument} as a tensor, for example with tf.constant.")


@dataclass(frozen=True, slots=True)
class Stage:
    """One transformation of a tf.data pipeline, as the user wrote it."""

    kind: str  # as in reader/_pipelines.py
    label: str  # such as "map(decode)"
    location: Location | None = None
    is_parallel: bool = False
    does: str = ""  # "python" or "storage", if that is what it runs or reads
    size: int | None = None  # the elements of a cache in memory, or of a shuffle's buffer
    element_bytes: int | None = None  # of those


@dataclass(frozen=True, slots=True)
class Pipeline:
    stages: tuple[Stage, ...]  # from the source on
    api: str  # the Keras method that iterates over it, if one does
    opened_at: Location | None
    opened: int  # iterators made for it so far
    copied_to: tuple[
        DeviceType, ...
    ] = ()  # ahead of the steps, by a strategy or prefetch_to_device


@dataclass(frozen=True, slots=True)
class Node:
    """One stage of a running pipeline, as TensorFlow times it."""

    kind: str
    seconds: float
    elements: int
    bytes: int
    threads: int


@dataclass(frozen=True, slots=True)
class RegistryReading(Frozen):
    """One reading of TensorFlow's registry."""

    counters: Mapping[str, float] = field(default_factory=dict)  # by path, summed over the cells
    profiles: tuple[tuple[Node, ...], ...] = ()  # of the live iterators, from the source on
    copied_to: tuple[DeviceType, ...] = ()  # as for the Pipeline that training takes from


@dataclass(frozen=True, slots=True)
class Usage:
    cpu_seconds: float = 0.0
    resident_bytes: int = 0
    peak_bytes: int = 0
    free_bytes: int | None = None  # until the nearest limit
    limit: str = ""  # "container", "machine" or "address space"
    # On the cores that the process may use: what others have used, and what nobody has.
    neighbour_seconds: float = 0.0
    spare_seconds: float = 0.0
    limit_bytes: int = 0  # the lowest limit, which need not be the nearest
    cores: float = 0.0  # that it may use
    wait_seconds: float | None = None  # of threads that were ready, where the kernel tells
    throttled_seconds: float = 0.0  # of its cgroups


class Pools(NamedTuple):
    """The threads that TensorFlow runs ops with."""

    intra_op: int
    inter_op: int


@dataclass(frozen=True, slots=True)
class Observation:
    """Each field after the first has a source of that name."""

    time: float
    job: JobSnapshot = field(default_factory=JobSnapshot)
    functions: tuple[Function, ...] = ()
    pipelines: tuple[Pipeline, ...] = ()  # the one that was opened last comes last
    runtime: RegistryReading | None = None  # None if the registry was not read this time
    device_bytes: int | None = None
    usage: Usage = field(default_factory=Usage)
    blind: Mapping[BlindSpot, str] = field(default_factory=dict)  # each with what it concerns
    is_forked_from_tensorflow: bool = False  # from a process in which TensorFlow had run
    has_workers: bool = False  # children that use TensorFlow, and are watched themselves
    pools: Pools | None = None
    gpus: Gpus = field(default_factory=Gpus)
    profiled: Profiled | None = None  # the latest


def never_falling(
    earlier: Mapping[str, float], estimate: Mapping[str, float]
) -> Mapping[str, float]:
    """The next totals of a time breakdown. The time that has passed goes to the activities that
    are behind their estimate, so whatever the earlier totals had in excess is made up for."""
    if all(estimate[each] >= earlier[each] for each in earlier):
        return estimate
    behind = {each: max(0.0, estimate[each] - earlier[each]) for each in earlier}
    passed = sum(estimate.values()) - sum(earlier.values())
    if passed <= 0:
        return earlier
    return {each: earlier[each] + behind[each] * passed / sum(behind.values()) for each in earlier}
