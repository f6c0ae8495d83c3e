"""Reads TensorFlow's eager context: its devices, their memory, and its thread pools."""

import os
from collections.abc import Mapping
from os import getpid
from typing import Any, NamedTuple

from tfmetrics._introspection._objects import fields
from tfmetrics._runtime._imports import imported
from tfmetrics._types._observations import Pools
from tfmetrics._types._paths import DEVICE_MEMORY, DEVICE_MEMORY_PEAK
from tfmetrics._types._snapshot import Labels, Metric

# Maps the id of each initialised context to the pid of the process that first saw it initialised.
_initialised_in: dict[int, int] = {}


class TensorFlowGpus(NamedTuple):
    """The GPUs that TensorFlow has found, and those that it uses."""

    is_cuda_build: bool
    found: int
    numbers: Mapping[
        int, int
    ]  # maps each GPU in use from its position in those found to its number


def gpus() -> TensorFlowGpus | None:
    """TensorFlow's GPUs, or None until it has chosen them.

    A GPU that is split into logical devices gets the number of the first one.
    """
    if not (build := imported("tensorflow.python.platform.build_info").get("build_info")):
        return None
    is_cuda_build, context = bool(build.get("is_cuda_build")), initialised_context()
    if context is None or is_inherited():
        return None if is_cuda_build else TensorFlowGpus(False, 0, {})
    found = [each for each in context._physical_devices or () if each.device_type == "GPU"]
    numbers, number = {}, 0
    for position, device in enumerate(found):
        if device in context._visible_device_list:
            numbers[position] = number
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
            (DEVICE_MEMORY, "Device memory in use by TensorFlow, in bytes.", current),
            (DEVICE_MEMORY_PEAK, "Peak device memory in use by TensorFlow, in bytes.", peak),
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
    # Avoid context.is_async(), which waits for the device when it frees its Executor.
    api = imported("tensorflow.python.pywrap_tfe")
    executor = api["TFE_ContextGetExecutorForThread"](context._context_handle)
    try:
        return bool(api["TFE_ExecutorIsAsync"](executor))
    finally:
        api["TFE_DeleteExecutor"](executor)


def is_eager() -> bool:
    """Whether execution is eager. True without TensorFlow, as with another Keras backend."""
    return bool(
        imported("tensorflow.python.eager.context").get("executing_eagerly", lambda: True)()
    )


def is_inherited() -> bool:
    """Whether TensorFlow was initialised in the parent of this forked process.

    The child does not have the parent's threads, and one of them may have held an allocator's lock.
    """
    context = initialised_context()
    return context is not None and _initialised_in[id(context)] != getpid()


def initialised_context() -> Any:
    # Querying an uninitialised context would initialise it, and then devices cannot be configured.
    context = imported("tensorflow.python.eager.context").get("_context")
    if not getattr(context, "_initialized", False):
        return None
    _initialised_in.setdefault(id(context), getpid())
    return context


def pools() -> Pools | None:
    """The sizes of TensorFlow's thread pools, or None until it has started them."""
    if (context := initialised_context()) is None:
        return None
    settings = fields(context)
    return Pools(
        _pool_size(settings.get("_intra_op_parallelism_threads"), "TF_NUM_INTRAOP_THREADS"),
        _pool_size(settings.get("_inter_op_parallelism_threads"), "TF_NUM_INTEROP_THREADS"),
    )


def _pool_size(setting: object, variable: str) -> int:
    if type(setting) is int and setting:
        return max(1, setting)  # a negative value means the caller's own thread
    text = os.environ.get(variable, "").strip()
    asked = int(text) if text.isdecimal() and len(text) < 10 else 0
    return asked or len(os.sched_getaffinity(os.getpid()))  # TensorFlow ignores CPU quotas
