"""The sizes of TensorFlow's thread pools, by the rules that it sizes them with."""

import os

from tfmetrics._host._objects import fields
from tfmetrics._model._samples import Pools
from tfmetrics.reader import _devices


def pools() -> Pools | None:
    """None until TensorFlow has started them."""
    if (context := _devices.initialised_context()) is None:
        return None
    settings = fields(context)
    return Pools(
        _size(settings.get("_intra_op_parallelism_threads"), "TF_NUM_INTRAOP_THREADS"),
        _size(settings.get("_inter_op_parallelism_threads"), "TF_NUM_INTEROP_THREADS"),
    )


def _size(setting: object, variable: str) -> int:
    if type(setting) is int and setting:
        return max(1, setting)  # a negative one means the caller's own thread
    text = os.environ.get(variable, "").strip()
    asked = int(text) if text.isdecimal() and len(text) < 10 else 0
    return asked or len(os.sched_getaffinity(os.getpid()))  # TensorFlow knows of no quota
