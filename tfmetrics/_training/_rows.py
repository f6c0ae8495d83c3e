"""How many rows a training step takes, where that can be told."""

from tfmetrics._model._events import Graph

_MOST_UNKNOWN = 0.1  # of the steps; the first may have trial calls beside its own
_MOST_CALLS = 8  # that are remembered of one step


class Rows:
    def __init__(self) -> None:
        self._declared: float | None = None  # by the data that the latest fit was given
        self._awaits_declaration = False
        self._of_calls: list[tuple[int, bool]] = []  # in this step, each with whether it trains
        self._rows = 0.0
        self._known = self._counted = 0  # steps

    @property
    def per_step(self) -> float | None:
        is_known = self._known > (1 - _MOST_UNKNOWN) * self._counted
        return self._rows / self._known if is_known else None

    def fit_begins(self) -> None:
        self._declared, self._awaits_declaration = None, True

    def declare(self, rows: float) -> None:
        """0 if it is unknown. A fit's first data are for training, and any others to validate."""
        if self._awaits_declaration:
            self._declared, self._awaits_declaration = rows or None, False

    def call_ends(self, rows: int, graph: Graph | None) -> None:
        if len(self._of_calls) < _MOST_CALLS:
            self._of_calls.append((rows, bool(graph and graph.has_gradients)))

    def stepped(self, total: int, is_keras: bool) -> None:
        """Several calls in one step may have had the same batch, or one each."""
        steps, self._counted = total - self._counted, total
        calls, self._of_calls = self._of_calls, []
        sizes = [rows for rows, trains in calls if trains] or [rows for rows, _ in calls]
        seen = sizes[0] if steps == len(sizes) == 1 else None
        if rows := seen or (self._declared if is_keras else None):
            self._rows += rows * steps
            self._known += steps
