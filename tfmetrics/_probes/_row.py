"""What a row of the table of probes declares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from tfmetrics._model._events import Kind

# Probes are switched on and off by group, and some groups say nothing inside others.
Group: TypeAlias = Literal[
    "notes",
    "call",
    "graph",
    "fetch",
    "result",
    "update",
    "assign",
    "trace",
    "files",
    "keras",
    "train hooks",
    "evaluate hooks",
    "predict hooks",
    "values",
]
Arguments: TypeAlias = tuple[Any, ...]
Keywords: TypeAlias = dict[str, Any] | None


@dataclass(frozen=True)
class Row:
    module: str
    attribute: str  # such as "Model.fit"; "|" divides the names that a class has had
    group: Group
    kind: Kind | None = None  # None for a probe that only takes notes
    subject: object = ""
    emits: Literal["door", "before", "after"] = "door"  # a door, or else a mark at that moment
    before: Callable[[Arguments, Keywords], object] | None = None  # gives the subject, or None
    subjects: dict[int, Any] | None = None  # spares `before`, by the id of the first argument
    after: Callable[[Any, Arguments, Any], object] | None = None  # subject, arguments, result
    looks: bool = False  # at its stack, now and then
    only_eager: bool = False  # while a graph is built, nothing runs
    backends: tuple[str, ...] = ()  # of Keras 3 under which it is installed; by default all
    is_optional: bool = False  # not every release has it, or imports its module

    @property
    def name(self) -> str:
        return f"{self.module}.{self.attribute}"
