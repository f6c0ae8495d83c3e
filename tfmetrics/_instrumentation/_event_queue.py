"""The one queue of events. The program's threads append to it, and ours empty it."""

import collections

from tfmetrics._runtime._clock import monotonic
from tfmetrics._runtime._unpatched import get_ident
from tfmetrics._types._events import Event, Mark

events: collections.deque[Event] = collections.deque()


def mark(kind: Mark, subject: object, value: object = None) -> None:
    # Past Event's own constructor, which would cost as much as all the rest.
    events.append(
        tuple.__new__(Event, (kind, subject, get_ident(), monotonic(), None, None, value))
    )
