"""How a probe reads the shape of an argument."""

import operator
import sys
from typing import Any

from tfmetrics._host._imports import imported
from tfmetrics._host._objects import fields

getters: list[tuple[Any, ...]] = []  # each is a type, and then the functions to try


def learn(is_async: bool) -> None:
    """To ask a tensor that is not ready waits for it, and TensorFlow 2.16 keeps the GIL meanwhile.

    So where there may be such tensors, only a shape that the call itself has asked for is read.
    """
    known: list[tuple[Any, ...]] = []
    if tensor := fields(sys.modules.get("tensorflow.python.framework.ops")).get("EagerTensor"):
        remembered = operator.attrgetter("_tensor_shape._dims")
        asked = operator.methodcaller("_shape_tuple")  # which takes several times as long
        known.append((tensor, remembered) if is_async else (tensor, remembered, asked))
    if array := imported("numpy").get("ndarray"):
        known.append((array, operator.attrgetter("shape")))
    getters[:] = known
