"""What the Monitor observes. Every time is in seconds since the start of the process."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tfmetrics._model._findings import Location
from tfmetrics._model._frozen import Frozen

ACTIVITIES = (
    "startup",
    "compute",
    "input",
    "tracing",
    "compiling",
    "evaluation",
    "checkpoint",
    "python",
    "idle",
)


@dataclass(frozen=True, slots=True)
class Sighting:
    """What a sample of one thread's stack showed."""

    activity: str  # for another thread than the training thread: "loader" or "thread"
    detail: str = ""  # see _training/_reading.py
    frames: tuple[Location, ...] = ()  # the user's, the outermost first
    waits_on: str = ""  # "sleep"; "thread" at a queue, a future or a join; "other"; or nothing


@dataclass(frozen=True, slots=True)
class BadLoss:
    name: str
    value: str  # "nan", "inf" or "-inf"
    step: int
    good_step: int  # 0 if no value was ever finite
    good_value: float
    location: Location | None


@dataclass(frozen=True, slots=True)
class Training(Frozen):
    time: Mapping[str, float] = field(default_factory=lambda: dict.fromkeys(ACTIVITIES, 0.0))
    steps: Mapping[str, int] = field(default_factory=dict)  # by phase
    started: float | None = None  # when the first step was seen, recorded or not
    warm_up: "Training | None" = None  # as it stood when the first training steps had ended
    stepped: "Training | None" = None  # likewise, at the end of one of the latest training steps
    stage: int = 0  # counts the different loops that have trained
    last_step: float = 0.0  # when the latest training step ended
    epoch: int = 0
    saves: int = 0
    loss: float | None = None
    bad_loss: BadLoss | None = None
    done: int = 0  # steps of the running loop, and how many it will make if that is known
    total: int | None = None
    place: str = ""  # "step", "first step" or "between epochs"; "" outside any loop
    location: Location | None = None  # of the latest training loop
    quiet: float = 0.0  # since a loop last reported
    longest_quiet: float = 0.0  # before a step that did end
    overdue: float = 0.0
    last_loop: tuple[int, int | None] | None = None  # done and total, also once it has ended
    last_save: tuple[float, int] | None = None  # when it ended, and the training steps until then
    sightings: tuple[tuple[Sighting, float], ...] = ()  # with their seconds, since the last sample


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
    size: int | None = None  # the elements of a cache in memory


@dataclass(frozen=True, slots=True)
class Pipeline:
    stages: tuple[Stage, ...]  # from the source on
    api: str  # the Keras method that iterates over it, if one does
    opened_at: Location | None
    opened: int  # iterators made for it so far


@dataclass(frozen=True, slots=True)
class Node:
    """One stage of a running pipeline, as TensorFlow times it."""

    kind: str
    seconds: float
    elements: int
    bytes: int
    threads: int


@dataclass(frozen=True, slots=True)
class Runtime(Frozen):
    """One reading of TensorFlow's registry."""

    counters: Mapping[str, float] = field(default_factory=dict)  # by path, summed over the cells
    profiles: tuple[tuple[Node, ...], ...] = ()  # of the live iterators, from the source on
    fetches_in_graph: bool = False  # so that no stack shows the wait for input


@dataclass(frozen=True, slots=True)
class Usage:
    cpu_seconds: float = 0.0
    resident_bytes: int = 0
    peak_bytes: int = 0
    free_bytes: int | None = None  # until the nearest limit
    limit: str = ""  # "container" or "machine"


@dataclass(frozen=True, slots=True)
class Sample:
    """Each field after the first has a source of that name."""

    time: float
    training: Training = field(default_factory=Training)
    functions: tuple[Function, ...] = ()
    pipelines: tuple[Pipeline, ...] = ()  # the one that was opened last comes last
    runtime: Runtime | None = None  # None if the registry was not read this time
    device_bytes: int | None = None
    usage: Usage = field(default_factory=Usage)
