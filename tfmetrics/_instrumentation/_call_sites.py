"""Describes where the calling thread is, and whether its devices work asynchronously."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from tfmetrics._instrumentation._probe_spec import switch
from tfmetrics._introspection import _stacks
from tfmetrics._introspection._objects import fields
from tfmetrics._runtime._imports import imported
from tfmetrics._types._events import CallSite
from tfmetrics.reader import _devices

has_seen_async = False

# How a probe reads the shape of an argument, by the id of its type.
shape_getters: dict[int, tuple[Callable[[Any], tuple[int, ...]], ...]] = {}


def capture_call_site() -> CallSite:
    global has_seen_async
    is_async = _devices.works_asynchronously()
    if is_async and not has_seen_async:
        has_seen_async = True
        switch(True, "result")  # until now, reading a result never waited
        learn_shapes(is_async=True)
    return CallSite(_stacks.here(), is_async, "greenlet" in sys.modules)


def learn_shapes(is_async: bool) -> None:
    """Fills in `shape_getters` for the libraries that have been imported.

    Asking an unfinished tensor for its shape waits for the device, and TensorFlow 2.16 keeps the
    GIL meanwhile. So with an asynchronous device, only a shape that the call has cached is read.
    """
    if array := imported("numpy").get("ndarray"):
        shape_getters[id(array)] = (operator.attrgetter("shape"),)
    if tensor := fields(sys.modules.get("tensorflow.python.framework.ops")).get("EagerTensor"):
        remembered = operator.attrgetter("_tensor_shape._dims")
        asked = operator.methodcaller("_shape_tuple")  # which takes several times as long
        shape_getters[id(tensor)] = (remembered,) if is_async else (remembered, asked)
