"""Determines which of the machine's GPUs belong to this job."""

import ctypes
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfmetrics._types._gpus import Obstacle
from tfmetrics.reader._devices import TensorFlowGpus


class CudaDevice(NamedTuple):
    """A GPU as the CUDA driver lists it."""

    uuid: str  # without NVML's prefix
    is_in_use: bool  # this process has a context on it


def cuda_devices() -> list[CudaDevice]:
    """The devices that CUDA sees, in its order, with CUDA_VISIBLE_DEVICES applied.

    The list is empty until the program initialises CUDA. tfmetrics never loads or initialises it.
    """
    try:
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return []
    # Version 1 returns a MIG instance's parent, but drivers before CUDA 11.4 have no other.
    get_uuid = getattr(cuda, "cuDeviceGetUuid_v2", None) or cuda.cuDeviceGetUuid
    count, found = ctypes.c_int(), []
    for ordinal in range(0 if cuda.cuDeviceGetCount(ctypes.byref(count)) else count.value):
        device, flags, is_active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
        identity = ctypes.create_string_buffer(16)
        if (
            cuda.cuDeviceGet(ctypes.byref(device), ordinal)
            or get_uuid(identity, device)
            or cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(is_active))
        ):
            return []
        found.append(CudaDevice(str(uuid.UUID(bytes=identity.raw)), bool(is_active.value)))
    return found


def own(cuda: Sequence[CudaDevice], tensorflow: TensorFlowGpus | None) -> dict[str, int]:
    """Maps the UUID of each of the job's GPUs to its TensorFlow device number.

    With a tf.compat.v1.Session or another framework, the job's GPUs are those with a CUDA context.
    """
    used = [each.uuid for each in cuda if each.is_in_use]
    if not tensorflow or not tensorflow.numbers:
        return {uuid: number for number, uuid in enumerate(used)}
    if tensorflow.found == len(cuda):
        return {cuda[position].uuid: number for position, number in tensorflow.numbers.items()}
    # TensorFlow has skipped a weak card, and does not say which. It keeps CUDA's order, so the
    # devices with a context are its own, unless there are more of them.
    numbers = tensorflow.numbers.values()
    return dict(zip(used, numbers, strict=True)) if len(used) == len(numbers) else {}


def obstacle(cuda: Sequence[CudaDevice], tensorflow: TensorFlowGpus | None) -> Obstacle:
    """Why TensorFlow cannot use a GPU. Empty if it found one, even if the program then hid it."""
    if tensorflow is None or tensorflow.found:
        return ""
    return "build" if not tensorflow.is_cuda_build else "libraries" if cuda else "cuda"


def given(listing: Sequence[tuple[str, str | None]], environment: Mapping[str, str]) -> list[str]:
    """The UUIDs that CUDA_VISIBLE_DEVICES selects. Like CUDA, it stops at an invalid entry."""
    uuids, chosen = [uuid for uuid, _ in listing], []
    if (entries := environment.get("CUDA_VISIBLE_DEVICES")) is None:
        return uuids
    # By default CUDA lists the fastest GPU first, and only CUDA knows which one that is.
    models = {name or uuid for uuid, name in listing}  # a GPU without a name may be of any model
    is_order_known = environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len(models) == 1
    for entry in (each.strip() for each in entries.split(",")):
        if entry.isdecimal() and is_order_known:
            named = uuids[int(entry) : int(entry) + 1]
        elif entry.startswith("MIG-"):
            named = [entry]
        else:
            named = [uuid for uuid in uuids if entry.startswith("GPU-") and uuid.startswith(entry)]
        if len(named) != 1:
            break
        chosen += named
    return list(dict.fromkeys(chosen))
