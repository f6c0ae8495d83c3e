"""What a process's memory consists of. Sizes are in bytes."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from tfmetrics._types._findings import Location

BYTES_PER_BLOCK = 80  # a typical Python object

# Why the heap is not measured: its allocator is unknown, or it has too many free chunks.
HeapObstacle: TypeAlias = Literal["", "allocator", "fragmented"]
# "unsafe" means that only tensors are traced, because this Python cannot stop tracemalloc safely.
TracerState: TypeAlias = Literal["off", "on", "gave way", "unsafe"]


class MemoryContents(NamedTuple):
    """The costlier readings. They are taken together, so that their changes can be compared."""

    own: int  # resident, without mapped files
    allocated: int  # writable address space, whether it has been touched or not
    python_blocks: int  # about one for each Python object
    graphs: int  # the functions that TensorFlow's runtime holds
    layers: int  # Keras 3's layers, models and optimizers that are alive
    heap_in_use: int | None = None  # including pages that were never touched
    heap_free: int | None = None  # only the resident part
    obstacle: HeapObstacle = ""


class KeptLine(NamedTuple):
    """A line whose allocations were still alive at the end of a trace."""

    location: Location
    bytes: int


class AllocationTrace(NamedTuple):
    """The latest result of the option trace_memory."""

    state: TracerState = "off"
    lines: tuple[KeptLine, ...] = ()  # the largest first
    seconds: float = 0.0  # in which they kept that much; 0 until a trace has ended


class MemoryReading(NamedTuple):
    """The monitor's latest reading."""

    mapped_files: int = 0  # the part of the resident memory that the kernel can reclaim
    children: int | None = None  # of all descendants, without the pages that they share with us
    contents: MemoryContents | None = None


@dataclass(frozen=True)
class MemoryUse:
    """Memory by kind. The heap is a part of `resident`, and `children` is not."""

    resident: int
    heap_in_use: int | None
    heap_free: int | None
    children: int | None

    @classmethod
    def of(cls, resident: int, reading: MemoryReading) -> "MemoryUse":
        contents = reading.contents
        if contents is None or contents.heap_in_use is None or contents.heap_free is None:
            return cls(resident, None, None, reading.children)
        own = max(0, resident - reading.mapped_files)
        # The free part is known to be resident, while an array may never have been touched.
        free = min(contents.heap_free, own)
        return cls(resident, min(contents.heap_in_use, own - free), free, reading.children)
