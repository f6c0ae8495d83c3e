"""Reads what this process's memory consists of. It never trims the heap or collects garbage."""

import sys

from tfmetrics._runtime import _clock
from tfmetrics._runtime._descriptors import KernelFiles, field
from tfmetrics._runtime._faults import log_fault
from tfmetrics._runtime._imports import imported
from tfmetrics._types import _paths
from tfmetrics._types._memory import MemoryContents, MemoryReading, MemoryUse
from tfmetrics._types._snapshot import Cells, Metric
from tfmetrics.reader._child_memory import ChildMemory
from tfmetrics.reader._pacing import NOTABLE_BYTES, ReadingPace
from tfmetrics.reader.profiler import _origins

if sys.platform == "linux":  # the extension is built only on Linux
    from tfmetrics import _native

_HELP = (
    "Resident memory by kind: glibc's heap in use, its heap that is free but not returned to the "
    "system, and child processes without the pages that they share."
)
# mallinfo2() locks an arena for up to 0.4 microseconds for each of its free chunks.
MAX_FREE_CHUNKS = 10_000
_GROWING_SECONDS = 20  # after a new peak, so that the readings also show what is freed next


class MemoryReader:
    """Only the monitor's thread calls `update`. Any thread may read `latest`."""

    def __init__(self, files: KernelFiles) -> None:
        self._files, self._children, self._pace = files, ChildMemory(), ReadingPace()
        self._highest, self._grew_at = 0, 0.0  # of the process's own memory
        self.latest = MemoryReading()

    def update(self) -> None:
        try:
            self.latest = self._read()
        except Exception as error:
            log_fault("memory", "cannot read what the memory consists of", error)

    def _read(self) -> MemoryReading:
        status, contents = self._files.read("/proc/self/status"), self.latest.contents
        mapped_files = field(status, "RssFile") * 1024
        own = field(status, "VmRSS") * 1024 - mapped_files
        if own > self._highest + NOTABLE_BYTES:
            self._highest, self._grew_at = own, _clock.monotonic()
        if self._pace.is_due(is_growing=_clock.monotonic() - self._grew_at < _GROWING_SECONDS):
            with self._pace.timed():
                contents = read_contents(status, MAX_FREE_CHUNKS)
        return MemoryReading(mapped_files, self._children.read(), contents)

    def metrics(self, resident: int) -> list[Metric]:
        use = MemoryUse.of(resident, self.latest)
        kinds = {kind: getattr(use, kind) for kind in ("heap_in_use", "heap_free", "children")}
        cells: Cells = {(kind,): amount for kind, amount in kinds.items() if amount is not None}
        return [Metric(_paths.MEMORY, _HELP, "gauge", "int", ("kind",), cells)]


def read_contents(status: str, max_free_chunks: int) -> MemoryContents:
    """`status` is the text of /proc/self/status. A `max_free_chunks` of 0 means no limit."""
    functions = imported("tensorflow.python.eager.polymorphic_function.atomic_function")
    contents = MemoryContents(
        own=(field(status, "VmRSS") - field(status, "RssFile")) * 1024,
        allocated=field(status, "VmData") * 1024,
        python_blocks=sys.getallocatedblocks(),
        graphs=len(functions.get("RUNTIME_FUNCTION_REFS", ())),
        layers=_origins.live_layers(),
    )
    if not _native.can_read_heap():
        return contents._replace(obstacle="allocator")
    if (heap := _native.heap(max_free_chunks)) is None:
        return contents._replace(obstacle="fragmented")
    return contents._replace(heap_in_use=heap[0], heap_free=heap[1])
