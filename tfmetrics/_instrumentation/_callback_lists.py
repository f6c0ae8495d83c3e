"""Tells the CallbackList that a loop calls from one that is only a part of another list.

A list of callbacks may contain another list, whose hooks repeat the same steps. But a callback may
also call `fit`, and the list of that call reports steps of its own.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from tfmetrics._instrumentation._probe_spec import Arguments, Group, Keywords, is_inside
from tfmetrics._introspection._objects import ByIdentity
from tfmetrics._types._events import PhaseName

_Subject = TypeVar("_Subject")

_METHODS = {"train": "fit", "evaluate": "evaluate", "predict": "predict"}


class CallbackLists:
    """The lists whose hooks of one phase have been called."""

    def __init__(self, phase: PhaseName, group: Group) -> None:
        self._phase, self._group = phase, group
        self.phases: ByIdentity[PhaseName | None] = ByIdentity()  # None for a part of another list

    def phase_of(self, arguments: Arguments, _: Keywords) -> PhaseName | None:
        """The subject of a hook. The probes read later ones from `phases`."""
        is_part = is_inside(self._group) and not _is_called_by(_METHODS[self._phase])
        return self.phases.set(arguments[0], None if is_part else self._phase)

    def unless_part(
        self, get_subject: Callable[[Arguments, Keywords], _Subject]
    ) -> Callable[[Arguments, Keywords], _Subject | None]:
        def of_hook(arguments: Arguments, keywords: Keywords) -> _Subject | None:
            return get_subject(arguments, keywords) if self.phase_of(arguments, keywords) else None

        return of_hook


def _is_called_by(method: str) -> bool:
    """Whether the innermost frame of Keras is this method."""
    frame: FrameType | None = sys._getframe()
    while frame and "keras/src/" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None and frame.f_code.co_name == method
