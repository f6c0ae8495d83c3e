"""The one queue of events. The host's threads append, and ours work them off."""

import collections
from time import monotonic

from tfmetrics._host._unpatched import get_ident
from tfmetrics._model._events import Event, Mark

events: collections.deque[Event] = collections.deque()


def mark(kind: Mark, subject: object, value: object = None) -> None:
    # Past Event's own constructor, which would cost as much as all the rest.
    events.append(
        tuple.__new__(Event, (kind, subject, get_ident(), monotonic(), None, None, value))
    )
