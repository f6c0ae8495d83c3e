"""The data that the monitor observes. Times are in seconds since the process started."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias, get_args

from tfmetrics._types._durations import DurationCounts
from tfmetrics._types._events import Callee
from tfmetrics._types._findings import Location
from tfmetrics._types._gpus import Gpus
from tfmetrics._types._mappings import Frozen, FrozenDict
from tfmetrics._types._memory import AllocationTrace, MemoryReading
from tfmetrics._types._profile import Profiled
from tfmetrics._types._requests import RouteCount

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

LONGEST_COMPILATION_SECONDS = 600  # a call that has compiled for longer counts as stalled

Detail: TypeAlias = Literal[
    "",
    # Details of compute:
    "graph",
    "eager",
    "run_eagerly",
    "result",  # waiting for a result
    # Details of input:
    "setup",  # building or freeing a pipeline
    "plain",  # a loader that does not use tf.data
    # Details of python:
    "framework",  # outside the user's code
    "unseen",  # it ended before its stack could be sampled
    "gil",  # waiting for the GIL (also for input); the frames are those of its holder
    # Details of loader:
    "generator",
    "py_function",
    "PyDataset",
    "PyDataset workers",
]
# "thread" is a wait at a queue, a future or a join.
WaitsOn: TypeAlias = Literal["", "sleep", "thread", "other"]
StallLocation: TypeAlias = Literal[
    "", "first step", "a step", "between epochs", "a save", "a call", "an op"
]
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
    "requests",
    "queue",
]


@dataclass(frozen=True, slots=True)
class ClassifiedSample:
    """One sample of a thread's stack, with the activity that it shows."""

    activity: Activity | Literal["loader", "thread"]  # the last two are for background threads
    detail: Detail = ""
    frames: tuple[Location, ...] = ()  # user code only, outermost first
    waits_on: WaitsOn = ""
    callback: str = ""  # the class of a library's callback that the innermost line has called
    is_long: bool = False  # in a fetch or a graph that has taken as long as many steps


@dataclass(frozen=True, slots=True)
class BadLoss:
    """The first NaN or infinite value of a loss."""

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
    updates: int  # variable updates since the first report
    location: Location | None


class ShortEpoch(NamedTuple):
    """An epoch that ended long before its expected number of steps."""

    number: int  # from 1
    steps: int
    expected: int
    location: Location | None


class RepeatedCalls(NamedTuple):
    """Totals for the calls of `fit` or `predict` on a model, excluding the first call."""

    calls: int = 0
    executions: int = 0  # graph executions in those calls
    setup_seconds: float = 0.0  # the time in those calls outside graph executions
    location: Location | None = None  # of the latest call


class GraphGrowth(NamedTuple):
    """Totals for the ops that were added to a Session's graph between runs."""

    runs: int = 0  # Session runs that followed new ops
    ops: int = 0
    location: Location | None = None  # the line that created the latest op


class CallCount(NamedTuple):
    """Totals for the calls of one function of one model."""

    callee: Callee
    calls: int
    errors: int
    seconds: float
    per_second: float | None = None  # calls/s from the first call to the latest
    median_seconds: float | None = None
    p99_seconds: float | None = None
    latest_error: str = ""  # the exception's class name
    location: Location | None = None  # of a recent call
    first_began: float | None = None
    samples: float = 0.0  # the sum of the batch sizes that are known
    is_in_loop: bool = False  # a recent call came from a loop in the user's code
    last_used: float = 0.0
    durations: DurationCounts = FrozenDict()
    overlapping_errors: int = 0  # of `errors`, those during another call of the same function


class RunningCall(NamedTuple):
    """A call that has not returned yet."""

    callee: Callee
    seconds: float  # since it started, or for `predict` and `evaluate` since their latest step
    longest: float | None  # the seconds of the function's slowest completed call
    location: Location | None
    is_between_steps: bool = False  # of `predict` or `evaluate`


class Reloads(NamedTuple):
    """Totals for repeated loads of a model, by threads that then called it."""

    loads: int = 0
    seconds: float = 0.0
    model: str = ""  # `model` and `location` describe the latest load
    location: Location | None = None


class ColdStart(NamedTuple):
    """A slow first call after a load, made from the same call site as the later calls."""

    callee: Callee
    seconds: float
    usual_seconds: float
    time: float
    is_again: bool  # an earlier load also had a cold start
    location: Location | None  # of the load


class Stall(NamedTuple):
    """The time since TensorFlow last finished any work for the tracked thread."""

    place: StallLocation = ""  # "" if no work is expected
    seconds: float = 0.0
    longest: float = 0.0  # the longest completed wait in the same kind of place
    is_overdue: bool = False  # compared with the duration of earlier steps


@dataclass(frozen=True, slots=True)
class JobSnapshot(Frozen):
    """The aggregator's figures at one moment."""

    time: Mapping[str, float] = field(default_factory=lambda: dict.fromkeys(ACTIVITIES, 0.0))
    input_overhead: float = 0.0  # the part of input that no faster stage would save
    steps: Mapping[str, int] = field(default_factory=dict)  # by phase
    workload: Workload | None = None
    started: float | None = None  # when the first loop began, or calls began to recur
    warm_up: "JobSnapshot | None" = None  # the snapshot after the first training steps
    stepped: "JobSnapshot | None" = None  # the snapshot at the end of a recent training step
    stage: int = 0  # counts the different loops that have trained
    last_step: float = 0.0  # when the latest training step ended
    last_call: float = 0.0
    epoch: int = 0
    saves: int = 0  # by Keras
    last_save: tuple[float, int] | None = None  # its time, and the training steps until then
    loss: float | None = None
    bad_loss: BadLoss | None = None
    constant_loss: ConstantLoss | None = None
    short_epochs: tuple[ShortEpoch, ...] = ()  # among the recent epochs
    done: int = 0  # completed steps of the running loop
    total: int | None = None  # its total steps, if known
    last_loop: tuple[int, int | None] | None = (
        None  # `done` and `total` of the latest training loop
    )
    location: Location | None = None  # of that loop
    stall: Stall = field(default_factory=Stall)
    calls: tuple[CallCount, ...] = ()
    slow_calls: tuple[RunningCall, ...] = ()  # outside the training thread, the slowest first
    reloads: Reloads = field(default_factory=Reloads)
    cold_start: ColdStart | None = None  # the latest
    fits: RepeatedCalls = field(default_factory=RepeatedCalls)
    predictions: RepeatedCalls = field(default_factory=RepeatedCalls)
    graph_growth: GraphGrowth = field(default_factory=GraphGrowth)
    fetches_in_graph: bool = False  # if so, stack samples cannot show the wait for input
    blind: frozenset[BlindSpot] = frozenset()
    # The stack samples since the previous observation, each with the seconds that it stands for.
    classified_samples: tuple[tuple[ClassifiedSample, float], ...] = ()
    rows_per_step: float | None = None
    latest_line: Location | None = None  # where the training thread was last sampled
    input_setup: float = 0.0  # the part of `input_overhead` that opened and freed pipelines
    evaluation_input: float = 0.0  # the part of input that evaluations waited for
    keras_batch_size: float | None = None  # of the latest fit, evaluate or predict
    is_fit_on_one_sample: bool = False  # in the latest fit, a whole epoch has one sample
    steps_per_execution: int | None = None  # if the latest training loop is Keras's
    requests: tuple[RouteCount, ...] = ()
    requests_in_progress: int = 0
    serving_seconds: float = 0.0  # the part of input and python that was spent in requests
    # In a service, the seconds for which each line of a background thread has held the GIL.
    gil_holders: Mapping[Location, float] = field(default_factory=dict)

    def calls_of(self, callee: Callee) -> CallCount:
        """The totals of one function, which are 0 before its first call."""
        same = (each for each in self.calls if each.callee == callee)
        return next(same, None) or CallCount(callee, 0, 0, 0.0)


@dataclass(frozen=True, slots=True)
class Function:
    """The traces of one definition that tf.function was applied to."""

    name: str
    definition: Location | None
    traces: int
    call: Location | None  # this and the following fields describe the latest trace
    cause: str  # "first", "value", "shape", "dtype", "object", "anew" or "new model"
    argument: str = ""
    change: str = ""  # such as "from 3 to 4"
    uses_xla: bool = False
    reduces_retracing: bool = False  # it was created with reduce_retracing=True

    @property
    def place(self) -> Location | None:
        """The line to change."""
        return self.definition if self.cause == "anew" and self.definition else self.call

    @property
    def explanation(self) -> str:
        """Why the function was last traced, as a clause that follows "because"."""
        change = f" ({self.change})" if self.change else ""
        return {
            "first": "it was called for the first time",
            "anew": "a new tf.function is created each time, with an empty trace cache",
            "new model": "each new model creates its own tf.function",
            "value": f"the Python value of its argument {self.argument} changes{change}",
            "object": f"its argument {self.argument} is a different Python object each time",
        }.get(self.cause, f"the {self.cause} of its argument {self.argument} changes{change}")

    @property
    def advice(self) -> str:
        if self.cause == "shape" and (self.reduces_retracing or not self.definition):
            return (
                f"Give {self.argument} the same shape in every call, or pad it to one of a few "
                "shapes."
            )
        if self.cause == "anew" and not self.definition:
            return (
                "The framework creates a new tf.function for this line, for example after each "
                "compile(). Do that once, outside the loop, and reuse the result."
            )
        return {
            "first": "Call it once beforehand, with tensors of the same shapes and types.",
            "anew": "Apply tf.function once, outside the loop, and reuse the result.",
            "new model": "Each new model needs a trace of its own, so this is expected.",
            "shape": "Give its tf.function an input_signature with None for the sizes that change, "
            "or pass reduce_retracing=True. It must then read those sizes with tf.shape.",
            "dtype": f"Give {self.argument} the same dtype in every call, with tf.cast.",
        }.get(self.cause, f"Pass {self.argument} as a tensor, for example with tf.constant.")


@dataclass(frozen=True, slots=True)
class Stage:
    """One transformation of a tf.data pipeline, as the user wrote it."""

    kind: str  # as in reader/_pipelines.py
    label: str  # such as "map(decode)"
    location: Location | None = None
    is_parallel: bool = False
    does: str = ""  # "python" if it runs Python code, "storage" if it reads files
    size: int | None = None  # the number of elements in an in-memory cache or a shuffle buffer
    element_bytes: int | None = None  # the size of one such element
    is_random: bool = False  # its function has a random op


@dataclass(frozen=True, slots=True)
class Pipeline:
    """A tf.data pipeline that the job has iterated over."""

    stages: tuple[Stage, ...]  # source first
    api: str  # the Keras method that iterates over it, if one does
    opened_at: Location | None
    opened: int  # iterators made for it so far
    # The devices to which a strategy or prefetch_to_device copies batches ahead of the steps.
    copied_to: tuple[DeviceType, ...] = ()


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
    profiles: tuple[tuple[Node, ...], ...] = ()  # of the live iterators, source first
    copied_to: tuple[DeviceType, ...] = ()  # that of the training Pipeline
    iterators: tuple[str, ...] = ()  # TensorFlow's id for each of `profiles`


@dataclass(frozen=True, slots=True)
class Usage:
    """The process's use of CPU and memory, and its limits."""

    cpu_seconds: float = 0.0
    resident_bytes: int = 0
    peak_bytes: int = 0
    free_bytes: int | None = None  # until the nearest limit
    limit: str = ""  # "container", "machine" or "address space"
    # On the cores that the process may use: the CPU time of other processes, and the idle time.
    neighbour_seconds: float = 0.0
    spare_seconds: float = 0.0
    limit_bytes: int = 0  # the lowest limit, which need not be the nearest
    cores: float = 0.0  # the number of cores that the process may use
    wait_seconds: float | None = None  # run-queue wait of all threads, if the kernel reports it
    throttled_seconds: float = 0.0  # of its cgroups


class Pools(NamedTuple):
    """The sizes of TensorFlow's thread pools."""

    intra_op: int
    inter_op: int


@dataclass(frozen=True, slots=True)
class Observation:
    """Everything that the monitor reads at one tick. Each field but `time` has its own source."""

    time: float
    job: JobSnapshot = field(default_factory=JobSnapshot)
    functions: tuple[Function, ...] = ()
    pipelines: tuple[Pipeline, ...] = ()  # in the order they were opened
    runtime: RegistryReading | None = None  # None if the registry was not read this time
    device_bytes: int | None = None
    usage: Usage = field(default_factory=Usage)
    blind: Mapping[BlindSpot, str] = field(default_factory=dict)  # with each message's detail
    is_forked_from_tensorflow: bool = False  # forked after TensorFlow had run
    has_workers: bool = False  # children that use TensorFlow, and are watched themselves
    pools: Pools | None = None
    gpus: Gpus = field(default_factory=Gpus)
    profiled: Profiled | None = None  # the latest
    memory: MemoryReading = field(default_factory=MemoryReading)
    allocations: AllocationTrace = field(default_factory=AllocationTrace)


def never_falling(
    earlier: Mapping[str, float], estimate: Mapping[str, float]
) -> Mapping[str, float]:
    """Move a time breakdown towards `estimate` without letting any total decrease.

    The elapsed time goes to the activities that are below their estimate.
    """
    if all(estimate[each] >= earlier[each] for each in earlier):
        return estimate
    behind = {each: max(0.0, estimate[each] - earlier[each]) for each in earlier}
    passed = sum(estimate.values()) - sum(earlier.values())
    if passed <= 0:
        return earlier
    return {each: earlier[each] + behind[each] * passed / sum(behind.values()) for each in earlier}
