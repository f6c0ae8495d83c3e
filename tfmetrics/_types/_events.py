"""The events that the probes, `steps()`, the Keras callback and the stack sampler produce.

Each kind of event is a class. An event's `subject` is the data that it carries, such as the
function that was called, and the class's type argument is the type of that data.
To add a kind:

1. Define its class here, and emit it from an entry in _instrumentation/_table.py.
2. Give it a handler in Aggregator._register_handlers.
3. For a span that decides the activity, add it to _ACTIVITIES in _aggregation/_spans.py.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from tfmetrics._types import _formatting
from tfmetrics._types._findings import Location

if TYPE_CHECKING:
    from typing_extensions import Self

    from tfmetrics._types._observations import RegistryReading  # noqa: F401 - used in quotes

PhaseName: TypeAlias = Literal["train", "evaluate", "predict"]
Library: TypeAlias = Literal["keras", "tensorflow"]
# For an event that carries no data. A subject of None would make its probe skip the call.
NoSubject: TypeAlias = Literal[""]
Subject = TypeVar("Subject")
UNNAMED = "unnamed"  # the name of a loaded model whose file is not known


class Frame(NamedTuple):
    """One frame of a stack. It is a copy, since a real frame would keep its locals alive."""

    file: str  # in TensorFlow and Keras, relative to the package: "keras/src/layers/layer.py"
    line: int
    function: str
    origin: Literal["user", "library", "framework", "other"]
    loops: tuple[tuple[int, int], ...] = ()  # the first and last line of each, outermost first
    is_at_next_item: bool = False  # a `for` statement is fetching its next item
    is_iterator: bool = False  # it is a generator, `__next__` or `__getitem__`
    uses: Literal["", "sleep", "wait", "queue", "numpy"] = ""  # judging by the names on its line
    callback: str = ""  # its class, if it is a hook such as on_epoch_end in an installed package

    @property
    def location(self) -> Location:
        return Location(self.file, self.line, self.function)


Stack: TypeAlias = tuple[Frame, ...]  # the innermost frame comes first


class CallSite(NamedTuple):
    """Where an event came from."""

    stack: Stack
    is_async: bool = False  # calls return before their device has done the work
    has_greenlets: bool = False  # the thread may be running another greenlet's stack later


class StackSample(NamedTuple):
    """The stack of one thread at one moment."""

    stack: Stack  # empty if the thread has ended
    seconds: float  # the time that the sample represents
    waited: float = 0.0  # how long the sampler waited for the GIL before it could read the stack
    is_asleep: bool = False  # for the tracked thread, checked only on a line that uses NumPy
    cpu_seconds: float = 0.0  # since its previous sample; 0 for the tracked thread


class OtherThreads(NamedTuple):
    """Samples of some threads other than the tracked one."""

    samples: tuple[StackSample, ...]
    alive: frozenset[int]  # the ids of all threads


class GilSample(NamedTuple):
    """Whether a thread was waiting for the GIL at one moment."""

    seconds: float  # the time that the sample represents
    is_waiting: bool | None  # None if the kernel does not show it
    is_taken: bool  # some thread held the GIL


class GpuTime(NamedTuple):
    """For how long the utilization of the job's GPUs has been known, and how long one was busy."""

    seconds: float
    busy_seconds: float


class Callee(NamedTuple):
    """A function that is called, with the model that it belongs to."""

    model: str
    version: str
    function: str

    def __str__(self) -> str:
        return _formatting.callee(*self)


class LiteCallee(Callee):
    """A function of a model that runs in TensorFlow Lite or LiteRT."""

    __slots__ = ()


class ModelCall(NamedTuple):
    """The method fit, evaluate or predict of one Keras model."""

    callee: Callee
    instance: int  # distinguishes models that have the same name


class Graph(NamedTuple):
    """What a graph does, judging by its ops."""

    has_gradients: bool = False
    changes_variables: bool = False
    fetches: bool = False  # it takes batches from an iterator
    ops_added: int = 0  # to a Session's graph since its previous run
    added_at: Location | None = None
    trains_in_loop: bool = False  # one run makes many updates


class Iteration(NamedTuple):
    """One pass over `tfmetrics.steps()`."""

    phase: PhaseName
    total: int | None
    serial: int


class ReportedValues(NamedTuple):
    """Values such as the loss, from the program or from Keras's logs."""

    phase: PhaseName | None  # None means the phase of the innermost loop over `steps()`
    values: Mapping[str, float]
    steps: int = 0
    location: Location | None = None  # None if they come from Keras


class KerasPass(NamedTuple):
    """A training, evaluation or prediction, as Keras describes it to its callbacks."""

    phase: PhaseName
    site: CallSite
    length: int | None = None  # in steps; during fit's validation, that of the training epoch
    validation_length: int | None = None
    steps_per_execution: int = 1
    is_also_probed: bool = False  # MetricsCallback reports a pass that the probes have reported


class Epoch(NamedTuple):
    """An epoch of Keras's fit."""

    number: int  # from 0
    length: int | None
    epochs: int | None
    optimizer_steps: int | None  # so far; read only if an execution has several steps
    is_stopped: bool = False  # by a callback


class _EventFields(NamedTuple):
    """_native/probe.c fills these in by position."""

    subject: Any
    thread: int
    start: float  # by the monotonic clock
    end: float | None = None  # only in the second event of a span, like `error` and `batch_size`
    site: CallSite | None = None  # captured a few times a second at most, since that is costly
    error: str | None = None  # the class name of the exception that ended the span
    batch_size: int | None = None  # the length of the call's first array or tensor


class Event(_EventFields, Generic[Subject]):
    """Something that a thread did. It is a tuple so that C can create it without running Python."""

    subject: Subject

    if TYPE_CHECKING:

        def __new__(
            cls,
            subject: Subject,
            thread: int,
            start: float,
            end: float | None = None,
            site: CallSite | None = None,
            error: str | None = None,
            batch_size: int | None = None,
        ) -> Self: ...

    @property
    def moment(self) -> float:
        return self.end or self.start


class Span(Event[Subject]):
    """An instrumented call. It makes one event when it starts, and one with `end` when it ends."""


class CallSpan(Span[Callee]):
    """A call of a tf.function, a signature, a Keras model, an interpreter or `Session.run`."""


class InputSpan(Span[Callee]):
    """An interpreter's `set_tensor`, which gives an input to the thread's next call."""


class FetchSpan(Span[NoSubject]):
    """A wait for the next element of a tf.data iterator."""


class ResultSpan(Span[NoSubject]):
    """A wait for the result of a device that works asynchronously."""


class GradientSpan(Span[NoSubject]):
    """An eager call of `GradientTape.gradient`."""


class UpdateSpan(Span[NoSubject]):
    """An eager update by an optimizer."""


class TraceSpan(Span[NoSubject]):
    """The tracing of a tf.function."""


class SaveSpan(Span[Library]):
    """The saving of a model or a checkpoint. The subject is the library that saves it."""


class RestoreSpan(Span[NoSubject]):
    """The restoring of weights into an existing model."""


class LoadSpan(Span[Callee]):
    """The loading of a model. Its subject has no function."""


class KerasSpan(Span[ModelCall]):
    """A call of a Keras method that loops over data."""

    phase: ClassVar[PhaseName]


class FitSpan(KerasSpan):
    phase = "train"


class EvaluateSpan(KerasSpan):
    phase = "evaluate"


class PredictSpan(KerasSpan):
    phase = "predict"


class GraphRun(Event[Graph]):
    """The current call runs this graph."""


class FirstCall(Event[Callee]):
    """The next call is the first of this function since its model was loaded."""


class VariableAssigned(Event[NoSubject]):
    """The program has assigned to a variable, for the first time since a gradient."""


class LoopStarted(Event[Iteration]):
    """A loop over `steps()` has started."""


class ItemArrived(Event[Iteration]):
    """A loop over `steps()` has received its next item."""


class ItemDone(Event[Iteration]):
    """The body of a loop over `steps()` has finished with an item."""


class LoopEnded(Event[Iteration]):
    """A loop over `steps()` has ended."""


class StepRecorded(Event[ReportedValues]):
    """The program has called `record_step`."""


class ValuesRecorded(Event[ReportedValues]):
    """The program has called `record_values`, or Keras has logged values."""


class KerasLoopStarted(Event[KerasPass]):
    """A probe has seen Keras start a training, evaluation or prediction."""


class CallbackLoopStarted(Event[KerasPass]):
    """MetricsCallback has seen Keras start a training, evaluation or prediction."""


class KerasLoopEnded(Event[PhaseName]):
    """Keras has ended a training, evaluation or prediction."""


class EpochStarted(Event[Epoch]):
    """Keras has started an epoch."""


class EpochEnded(Event[Epoch]):
    """Keras has ended an epoch."""


class BatchStarted(Event[PhaseName]):
    """Keras is about to execute a batch, and its callbacks have returned."""


class BatchEnded(Event[PhaseName]):
    """Keras has executed a batch, and is about to call its callbacks."""


class BatchSizeSeen(Event[float]):
    """Keras has been given data with this mean batch size. It is 0 if unknown."""


class StackSampled(Event[StackSample]):
    """The sampler has read the stack of the event's thread."""


class GilSampled(Event[GilSample]):
    """The sampler has checked the event's thread, just before the next StackSampled."""


class OtherThreadsSampled(Event[OtherThreads]):
    """The sampler has read the stacks of other threads."""


class FinalStacksSampled(Event[Mapping[int, Stack]]):
    """The stack of each thread has been read before a final delivery."""


class RegistryRead(Event["RegistryReading"]):
    """TensorFlow's counters have been read."""


class GpusRead(Event[GpuTime]):
    """The utilization of the GPUs has been read."""
