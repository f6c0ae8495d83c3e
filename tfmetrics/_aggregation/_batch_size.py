"""Works out how many samples a training step takes."""

from tfmetrics._types._events import BatchSizeSeen, Graph, KerasPass

_MOST_UNKNOWN = 0.1  # of the steps; the first one may include trial calls
_MOST_CALLS = 8  # that are remembered of one step


class BatchSize:
    """Takes it from the arguments of a step's call, or else from the data that fit was given."""

    def __init__(self) -> None:
        self.of_latest_data: float | None = None  # of the latest fit, evaluate or predict
        self.steps_per_execution: int | None = None  # of the latest fit
        self._of_data: float | None = None  # of the latest fit
        self._epoch_length: int | None = None
        self._awaits_data = False
        self._calls: list[tuple[int, bool]] = []  # of this step: the size, and whether it trains
        self._samples = 0.0
        self._known_steps = self._steps = 0

    @property
    def mean(self) -> float | None:
        """None unless it is known for nearly all steps."""
        is_known = self._known_steps > (1 - _MOST_UNKNOWN) * self._steps
        return self._samples / self._known_steps if is_known else None

    @property
    def is_fit_on_one_sample(self) -> bool:
        return self._of_data == 1 and self._epoch_length == 1

    def fit_started(self) -> None:
        self._of_data, self._awaits_data = None, True

    def loop_started(self, keras_pass: KerasPass) -> None:
        if keras_pass.phase == "train":
            self._epoch_length = keras_pass.length
            self.steps_per_execution = keras_pass.steps_per_execution

    def data_seen(self, now: float, event: BatchSizeSeen) -> None:
        """Only the first data of a fit is for training; the rest is for validation."""
        self.of_latest_data = event.subject or None
        if self._awaits_data:
            self._of_data, self._awaits_data = self.of_latest_data, False

    def call_ended(self, size: int, graph: Graph | None) -> None:
        if len(self._calls) < _MOST_CALLS:
            self._calls.append((size, bool(graph and graph.has_gradients)))

    def steps_counted(self, total: int, is_keras: bool) -> None:
        """Several calls in one step may have had one batch or one each, so they give no size."""
        steps, self._steps = total - self._steps, total
        calls, self._calls = self._calls, []
        if len(calls) > 1:
            calls = [(size, trains) for size, trains in calls if trains] or calls
        of_call = calls[0][0] if steps == len(calls) == 1 else None
        if size := of_call or (self._of_data if is_keras else None):
            self._samples += size * steps
            self._known_steps += steps
