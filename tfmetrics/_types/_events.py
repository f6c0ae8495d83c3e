"""What the probes, `steps()`, the callback and the sampler report: plain values, in order."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from tfmetrics._types._findings import Location

PhaseName: TypeAlias = Literal["train", "evaluate", "predict"]

# A thread enters a door and leaves it again, which makes two events. Each line gives the subject.
Door: TypeAlias = Literal[
    "call",  # a Callee; on leaving, the value is the number of rows
    "fetch",
    "result",  # a wait for a device that works while Python goes on
    "gradient",
    "update",  # of an optimizer
    "trace",
    "save",  # "keras" or "tensorflow"
    "restore",
    "load",  # a Callee with no function
    "fit",  # this and the next two: a ModelCall
    "evaluate",
    "predict",
]
# These take no time.
Mark: TypeAlias = Literal[
    "graph",  # a Graph, which the call that is under way runs
    "first call",  # a Callee: the call that follows is its first since it was loaded
    "assign",  # the first change of a variable after a gradient
    "loop begins",  # this and the next three: the Iteration over `steps()`
    "item arrives",
    "item done",
    "loop ends",
    "record_step",  # a Report
    "values",  # a Report
    "keras begins",  # a KerasPass
    "keras reports",  # a KerasPass of MetricsCallback's; the value says whether probes see it too
    "epoch begins",  # this and the next: an Epoch
    "epoch ends",
    "batch size",  # the rows in a batch of some data that Keras has been given, or 0
    "batch begins",  # this and the next two: a phase
    "batch ends",
    "keras ends",
    "sample",  # a StackSample of the event's thread
    "gil sample",  # a GilSample of the event's thread, from the moment of the sample that follows
    "other threads",  # a tuple of StackSample
    "counters",  # a Runtime
    "last look",  # a Stack of each thread, before a last delivery
]
Kind: TypeAlias = Door | Mark


class Event(NamedTuple):
    kind: Kind
    subject: Any
    thread: int
    start: float  # by _clock.monotonic()
    end: float | None = None  # only on leaving a door
    error: str | None = None  # the class of the exception with which it was left
    value: Any = None  # except on leaving, a Site now and then

    @property
    def moment(self) -> float:
        return self.end or self.start


class Frame(NamedTuple):
    """It holds no frame of Python's, which would keep locals alive."""

    file: str  # in the framework, from its package on: "keras/src/layers/layer.py"
    line: int
    function: str
    origin: Literal["user", "library", "framework", "other"]
    loops: tuple[tuple[int, int], ...] = ()  # the first and last line of each, outermost first
    is_at_next_item: bool = False  # of a `for`
    is_iterator: bool = False  # a generator, or a method that gives an item
    uses: Literal["", "sleep", "wait", "queue", "numpy"] = ""  # by the names on this line

    @property
    def location(self) -> Location:
        return Location(self.file, self.line, self.function)


Stack: TypeAlias = tuple[Frame, ...]  # the innermost first


class CallSite(NamedTuple):
    """Where an event came from."""

    stack: Stack
    is_async: bool = False  # its calls return before their device has done the work
    has_greenlets: bool = False  # so that another stack may take this one's turn


class StackSample(NamedTuple):
    stack: Stack  # empty if the thread has ended
    seconds: float  # that the sample stands for
    waited: float = 0.0  # for the GIL: the moment of the sample was this long before the stack
    is_asleep: bool = False  # looked into only on a line that uses NumPy
    cpu_seconds: float = 0.0  # since its latest sample, for any but the leading thread


class GilSample(NamedTuple):
    seconds: float  # that the sample stands for
    is_waiting: bool | None  # for the GIL; None where the kernel does not tell
    is_taken: bool  # the GIL, by some thread


class Callee(NamedTuple):
    model: str
    version: str
    function: str

    def __str__(self) -> str:
        """Such as "ranker/3.score"."""
        model = "/".join(filter(None, (self.model, self.version)))
        return ".".join(filter(None, (model, self.function)))


class ModelCall(NamedTuple):
    callee: Callee
    instance: int  # tells models of one name apart


class Graph(NamedTuple):
    has_gradients: bool = False
    changes_variables: bool = False
    fetches: bool = False  # from an iterator
    ops_added: int = 0  # to a Session's graph since its run before
    added_at: Location | None = None
    trains_in_loop: bool = False  # so that one run makes many updates


class Iteration(NamedTuple):
    phase: PhaseName
    total: int | None
    serial: int


class ReportedValues(NamedTuple):
    phase: PhaseName | None  # None for that of the innermost loop over `steps()`
    values: Mapping[str, float]
    steps: int = 0
    location: Location | None = None  # None for that of Keras's loop


class KerasPass(NamedTuple):
    phase: PhaseName
    site: CallSite
    length: int | None = None  # the steps of an evaluation or a prediction
    validation_length: int | None = None  # within fit, `length` is that of the training
    steps_per_execution: int = 1


class Epoch(NamedTuple):
    number: int  # from 0
    length: int | None
    epochs: int | None
    optimizer_steps: int | None  # so far; read only with several steps per execution
    is_stopped: bool = False  # by a callback
