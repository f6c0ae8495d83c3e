"""Describes where the calling thread is."""

import sys

from tfmetrics._host import _stacks
from tfmetrics._model._events import Site
from tfmetrics._probes import _shapes
from tfmetrics._probes._switches import switch
from tfmetrics.reader import _devices

has_seen_async = False


def look() -> Site:
    global has_seen_async
    is_async = _devices.works_asynchronously()
    if is_async and not has_seen_async:
        has_seen_async = True
        switch(True, "result")  # until now, reading a result never waited
        _shapes.learn(is_async=True)
    return Site(_stacks.here(), is_async, "greenlet" in sys.modules)
