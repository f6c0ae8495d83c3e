"""Decides which of the machine's GPUs are this job's."""

import ctypes
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfmetrics._types._gpus import Obstacle
from tfmetrics.reader._devices import TensorFlowGpus


class CudaDevice(NamedTuple):
    uuid: str  # without NVML's prefix
    is_in_use: bool  # this process has a context on it


def cuda_devices() -> list[CudaDevice]:
    """In CUDA's order, and so after CUDA_VISIBLE_DEVICES. Empty until the program has initialised
    CUDA, which we never load or initialise ourselves."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return []
    count, found = ctypes.c_int(), []
    for ordinal in range(0 if cuda.cuDeviceGetCount(ctypes.byref(count)) else count.value):
        device, flags, is_active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
        identity = ctypes.create_string_buffer(16)
        if (
            cuda.cuDeviceGet(ctypes.byref(device), ordinal)
            or cuda.cuDeviceGetUuid_v2(identity, device)  # the first version gives a MIG's parent
            or cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(is_active))
        ):
            return []
        found.append(CudaDevice(str(uuid.UUID(bytes=identity.raw)), bool(is_active.value)))
    return found


def own(cuda: Sequence[CudaDevice], tensorflow: TensorFlowGpus | None) -> dict[str, int]:
    """TensorFlow's number for each UUID. A Session, or another framework in the process, has those
    devices on which it has made a context."""
    if tensorflow and tensorflow.numbers:
        numbers = tensorflow.numbers.items()
        return {cuda[ordinal].uuid: number for ordinal, number in numbers if ordinal < len(cuda)}
    used = (each.uuid for each in cuda if each.is_in_use)
    return {uuid: number for number, uuid in enumerate(used)}


def obstacle(cuda: Sequence[CudaDevice], tensorflow: TensorFlowGpus | None) -> Obstacle:
    """Empty if TensorFlow has found a GPU, even one that the program then hid from it."""
    if tensorflow is None or tensorflow.found:
        return ""
    return "build" if not tensorflow.is_cuda_build else "libraries" if cuda else "cuda"


def given(listing: Sequence[tuple[str, str]], environment: Mapping[str, str]) -> list[str]:
    """The UUIDs that CUDA would have shown. It stops at the first entry that names no device."""
    uuids, chosen = [uuid for uuid, _ in listing], []
    if (entries := environment.get("CUDA_VISIBLE_DEVICES")) is None:
        return uuids
    # CUDA puts the fastest first, and which that is only CUDA can say.
    is_order_known = (
        environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
        or len({name for _, name in listing}) == 1
    )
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
