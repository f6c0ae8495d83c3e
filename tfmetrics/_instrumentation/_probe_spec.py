"""What an entry in the table of probes declares, and the switches of their groups."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, Literal, TypeAlias, get_args

from tfmetrics._types._events import Event, Subject

# Probes are switched on and off by group. GROUPS in _table.py describes each.
Group: TypeAlias = Literal[
    "notes",  # must be the first, which is the only one that stays on in a forked child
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
    "request",
]
Arguments: TypeAlias = tuple[Any, ...]  # of the wrapped call; for a method, `self` comes first
Keywords: TypeAlias = dict[str, Any] | None

GROUP_NAMES: tuple[Group, ...] = get_args(Group)
_NATIVE = "tfmetrics._native"


@dataclass(frozen=True)
class ProbeSpec(Generic[Subject]):
    """One function of a library to wrap, and the event that a call of it makes.

    The hooks run in the program's thread, so they must be quick and must run none of its code.
    """

    module: str
    attribute: str  # such as "Model.fit"; "|" separates the names that a class has had
    group: Group
    event: type[Event[Subject]] | None = None  # None for a probe that only runs its hooks
    _: KW_ONLY
    # The event's subject is this constant, or the result of `get_subject`. None skips the call.
    subject: Subject | None = None
    get_subject: Callable[[Arguments, Keywords], Subject | None] | None = None
    known_subjects: Mapping[int, Subject | None] | None = None  # a cache, by id(first argument)
    on_return: Callable[[Subject, Arguments, Any], object] | None = None  # also gets the result
    # Whether the event is emitted before or after the call. A Span ignores this, and gets both.
    when: Literal["before", "after"] = "before"
    captures_site: bool = False  # fills in the event's `site`, a few times a second at most
    only_eager: bool = False  # skips the calls that only build a graph
    backends: tuple[str, ...] = ()  # of Keras 3 under which it is installed; by default all
    keras_version: int | None = None  # the major version of `keras` that it is for; by default any
    is_optional: bool = False  # not every version has this function, or imports its module
    # Given the function, it returns a replacement in Python. No other field then applies.
    wrapper: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        if self.event and self.subject is None and self.get_subject is None:
            raise TypeError(f"the probe on {self.name} needs `subject` or `get_subject`")

    @property
    def name(self) -> str:
        return f"{self.module}.{self.attribute}"


def mask(*groups: Group) -> int:
    return sum(1 << GROUP_NAMES.index(group) for group in set(groups))


def switch(is_on: bool, *groups: Group) -> None:
    if native := sys.modules.get(_NATIVE):
        native.enable_groups(mask(*groups), is_on)


def is_inside(group: Group) -> bool:
    """Whether a probe of this group is on this thread's stack."""
    native = sys.modules.get(_NATIVE)
    return bool(native and native.open_groups() & mask(group))
