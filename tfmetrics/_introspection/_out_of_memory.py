"""Recognises an error that means that memory ran out, from its class name and its message."""

import re

from tfmetrics._types._ending import MemoryKind

_ON_HOST = re.compile(r"std::bad_alloc|\[Errno 12\] ")
_ON_DEVICE = re.compile(
    r"CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|CUDA out of memory"
    r"|CU(DNN|BLAS|SOLVER|SPARSE)_STATUS_ALLOC_FAILED|CUFFT_ALLOC_FAILED"
    r"|CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"
)
# TensorFlow raises these for many other reasons too, such as a full disk.
_TENSORFLOW_ERRORS = (
    "ResourceExhaustedError",
    "InternalError",
    "UnknownError",
    "NotFoundError",  # cuDNN's "No algorithm worked!", which lists the reason for each
    "FailedPreconditionError",
)
_TENSORFLOW_WORDS = re.compile(
    r"OOM when|[Oo]ut of memory|[Ff]ailed to allocate (memory|scratch|request for|\d)"
    r"|Dst tensor is not initialized"
)
_HOST_NAMED = re.compile(r"allocator \w*(cpu|host)|to \S*device:CPU:\d+ in order")
_DEVICE_NAMED = re.compile(
    r"\b[GT]PU[:_]\d|on device ordinal|memory space [hv]|(?i:cudnn)|No algorithm worked|Dst tensor"
)


def kind_of(exception: str, message: str) -> MemoryKind | None:
    if exception in ("MemoryError", "_ArrayMemoryError") or _ON_HOST.search(message):
        return "host"
    if _ON_DEVICE.search(message):
        return "device"
    if exception not in _TENSORFLOW_ERRORS or not _TENSORFLOW_WORDS.search(message):
        return None
    if _HOST_NAMED.search(message):
        return "host"
    return "device" if _DEVICE_NAMED.search(message) else "unknown"
