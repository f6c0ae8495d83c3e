"""Asks CUDA for its devices, but only if the host has loaded and initialised it."""

import ctypes
import os
import uuid
from typing import NamedTuple


class CudaDevice(NamedTuple):
    uuid: str  # without NVML's prefix
    is_in_use: bool  # this process has a context on it


def devices() -> list[CudaDevice]:
    """In CUDA's order, and so after CUDA_VISIBLE_DEVICES. Before cuInit, each call just fails."""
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
