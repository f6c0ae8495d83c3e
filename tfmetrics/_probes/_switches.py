"""Switches groups of probes on and off. Without the native module there are none to switch."""

import sys
from typing import get_args

from tfmetrics._probes._row import Group

_NATIVE = "tfmetrics._host._probe"
GROUPS: tuple[Group, ...] = get_args(Group)


def mask(*groups: Group) -> int:
    return sum(1 << GROUPS.index(group) for group in set(groups))


def switch(is_on: bool, *groups: Group) -> None:
    if native := sys.modules.get(_NATIVE):
        native.enable(mask(*groups), is_on)


def is_inside(group: Group) -> bool:
    """Whether a probe of this group is on this thread's stack."""
    native = sys.modules.get(_NATIVE)
    return bool(native and native.open_groups() & mask(group))
