"""The one queue of events. The program's threads append to it, and ours empty it."""

import collections
from typing import Any

from tfmetrics._runtime._clock import monotonic
from tfmetrics._runtime._unpatched import get_ident
from tfmetrics._types._events import CallSite, Event, Subject

events: collections.deque[Event[Any]] = collections.deque()


def emit(kind: type[Event[Subject]], subject: Subject, site: CallSite | None = None) -> None:
    """Appends an event that happens now, in this thread."""
    # The event's own constructor would cost as much as all the rest.
    events.append(tuple.__new__(kind, (subject, get_ident(), monotonic(), None, site, None, None)))
