"""What TensorFlow's context knows: its devices, their memory, and its thread pools."""

import os
from collections.abc import Mapping
from os import getpid
from typing import Any, NamedTuple

from tfmetrics._introspection._objects import fields
from tfmetrics._runtime._imports import imported
from tfmetrics._types._observations import Pools
from tfmetrics._types._paths import DEVICE_MEMORY, DEVICE_MEMORY_PEAK
from tfmetrics._types._snapshot import Labels, Metric

# Each context that was seen to be initialised, by its id, with the process that first saw it so.
_initialised_in: dict[int, int] = {}


class TensorFlowGpus(NamedTuple):
    is_cuda_build: bool
    found: int
    numbers: Mapping[int, int]  # of those that it uses, by CUDA's ordinal


def gpus() -> TensorFlowGpus | None:
    """None until TensorFlow has chosen. A GPU that is split has the number of its first part."""
    if not (build := imported("tensorflow.python.platform.build_info").get("build_info")):
        return None
    is_cuda_build, context = bool(build.get("is_cuda_build")), initialised_context()
    if context is None or is_inherited():
        return None if is_cuda_build else TensorFlowGpus(False, 0, {})
    found = [each for each in context._physical_devices or () if each.device_type == "GPU"]
    numbers, number = {}, 0
    for ordinal, device in enumerate(found):
        if device in context._visible_device_list:
            numbers[ordinal] = number
            number += len(context._virtual_device_map.get(device) or [device])
    return TensorFlowGpus(is_cuda_build, len(found), numbers)


def memory_metrics() -> list[Metric]:
    current: dict[Labels, int] = {}
    peak: dict[Labels, int] = {}
    context = initialised_context()
    if context is not None and not is_inherited():
        for device in context.list_logical_devices():
            try:
                usage = context.get_memory_info(device.name)
            except ValueError:  # a remote device, or an allocator without statistics, as on a CPU
                continue
            key = (device.name.rpartition("device:")[2],)
            current[key], peak[key] = usage["current"], usage["peak"]
    return [
        Metric(path, description, "gauge", "int", ("device",), cells)
        for path, description, cells in (
            (DEVICE_MEMORY, "Bytes that TensorFlow has in use on the device.", current),
            (DEVICE_MEMORY_PEAK, "The most bytes that it has had in use on the device.", peak),
        )
    ]


def memory_in_use() -> int | None:
    cells = memory_metrics()[0].cells
    return sum(cells.values()) if cells else None


def works_asynchronously() -> bool:
    """Whether a call from this thread may return before its work is done."""
    context = initialised_context()
    if context is None or is_inherited():
        return False
    if any(device.device_type != "CPU" for device in context._logical_devices or ()):
        return True
    # Not context.is_async(), which waits for the device when it frees its Executor.
    api = imported("tensorflow.python.pywrap_tfe")
    executor = api["TFE_ContextGetExecutorForThread"](context._context_handle)
    try:
        return bool(api["TFE_ExecutorIsAsync"](executor))
    finally:
        api["TFE_DeleteExecutor"](executor)


def is_eager() -> bool:
    """Also without TensorFlow, as under another backend of Keras."""
    return bool(
        imported("tensorflow.python.eager.context").get("executing_eagerly", lambda: True)()
    )


def is_inherited() -> bool:
    """Whether TensorFlow had started in the parent. A forked child lacks that one's threads, and
    one of them may have held an allocator's lock."""
    context = initialised_context()
    return context is not None and _initialised_in[id(context)] != getpid()


def initialised_context() -> Any:
    # Asking any other context would initialise it, after which no device can be configured.
    context = imported("tensorflow.python.eager.context").get("_context")
    if not getattr(context, "_initialized", False):
        return None
    _initialised_in.setdefault(id(context), getpid())
    return context


def pools() -> Pools | None:
    """The sizes of its thread pools, by TensorFlow's own rules. None until it has started them."""
    if (context := initialised_context()) is None:
        return None
    settings = fields(context)
    return Pools(
        _pool_size(settings.get("_intra_op_parallelism_threads"), "TF_NUM_INTRAOP_THREADS"),
        _pool_size(settings.get("_inter_op_parallelism_threads"), "TF_NUM_INTEROP_THREADS"),
    )


def _pool_size(setting: object, variable: str) -> int:
    if type(setting) is int and setting:
        return max(1, setting)  # a negative one means the caller's own thread
    text = os.environ.get(variable, "").strip()
    asked = int(text) if text.isdecimal() and len(text) < 10 else 0
    return asked or len(os.sched_getaffinity(os.getpid()))  # TensorFlow knows of no quota
