"""How a probe reads the shape of an argument, by the id of its type."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from tfmetrics._host._imports import imported
from tfmetrics._host._objects import fields

getters: dict[int, tuple[Callable[[Any], tuple[int, ...]], ...]] = {}


def learn(is_async: bool) -> None:
    """To ask a tensor that is not ready waits for it, and TensorFlow 2.16 keeps the GIL meanwhile.

    So where there may be such tensors, only a shape that the call itself has asked for is read.
    """
    if array := imported("numpy").get("ndarray"):
        getters[id(array)] = (operator.attrgetter("shape"),)
    if tensor := fields(sys.modules.get("tensorflow.python.framework.ops")).get("EagerTensor"):
        remembered = operator.attrgetter("_tensor_shape._dims")
        asked = operator.methodcaller("_shape_tuple")  # which takes several times as long
        getters[id(tensor)] = (remembered,) if is_async else (remembered, asked)
