"""What a row of the table of probes declares, and the switches of their groups."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from tfmetrics._types._events import Kind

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

_NATIVE = "tfmetrics._native"
GROUPS: tuple[Group, ...] = get_args(Group)


@dataclass(frozen=True)
class ProbeSpec:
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


def mask(*groups: Group) -> int:
    return sum(1 << GROUPS.index(group) for group in set(groups))


def switch(is_on: bool, *groups: Group) -> None:
    if native := sys.modules.get(_NATIVE):
        native.enable_groups(mask(*groups), is_on)


def is_inside(group: Group) -> bool:
    """Whether a probe of this group is on this thread's stack."""
    native = sys.modules.get(_NATIVE)
    return bool(native and native.open_groups() & mask(group))
