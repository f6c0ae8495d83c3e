"""Tells which kind of memory has grown."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeAlias

from tfmetrics._types._findings import Finding
from tfmetrics._types._memory import BYTES_PER_BLOCK, MemoryContents
from tfmetrics._types._status import Point

# These are also the subjects of memory_growth. "process" means that the kind is not known.
GrownKind: TypeAlias = Literal[
    "tensors and arrays",
    "Python objects",
    "graphs and models",
    "freed memory",
    "child processes",
    "preallocated arrays",
    "process",
]
# The kinds whose lines the option trace_memory can find.
TRACEABLE = ("tensors and arrays", "Python objects", "graphs and models", "process")

PHRASES: dict[GrownKind, str] = {
    "tensors and arrays": "tensors, arrays or other buffers that are still in use",
    "Python objects": "small Python objects that are still in use",
    "graphs and models": "graphs, traces or models that pile up",
    "freed memory": "memory that the job has freed, but that glibc's malloc keeps",
    "child processes": "child processes",
    "preallocated arrays": "arrays that were allocated earlier and are being filled",
}

_LEAK_SHARE = 0.3  # what is kept also pins free memory around it, so a part is enough
_MIN_GRAPHS = 2
_LARGEST_BLOCK = 512  # Python takes larger objects from the heap


def kind_of(points: Sequence[Point], grown: float) -> GrownKind:
    """The kind that accounts for most of the bytes that have `grown` over these points."""
    children = _rise([each.memory_reading.children or 0 for each in points])
    own = _rise([each.memory - each.memory_reading.mapped_files for each in points])
    if children > max(own, grown / 4):
        return "child processes"
    contents = [found for each in points if (found := each.memory_reading.contents)]

    def rise(amount: Callable[[MemoryContents], int | None]) -> int:
        return _rise([found for each in contents if (found := amount(each)) is not None])

    # The contents are read less often, so they are compared with the total at the same moments.
    whole = max(rise(lambda each: each.own), grown / 3)
    in_use = rise(lambda each: each.heap_in_use)
    blocks = rise(lambda each: each.python_blocks)
    objects = max(blocks * BYTES_PER_BLOCK, min(rise(_outside_heap), blocks * _LARGEST_BLOCK))
    free = [each.heap_free for each in contents if each.heap_free is not None]
    is_kept = in_use + objects >= _LEAK_SHARE * whole
    graphs = max(rise(lambda each: each.graphs), rise(lambda each: each.layers))
    # A function that was freed can leave objects behind. If it leaves none, it is not to blame.
    if not contents or blocks * BYTES_PER_BLOCK >= _LEAK_SHARE * whole / 2:
        graphs = max(graphs, _rise([each.traces for each in points]))
    if graphs >= _MIN_GRAPHS:
        return "graphs and models"
    if not is_kept and free and max(_thirds(free)[-1]) - min(_thirds(free)[0]) >= whole / 2:
        return "freed memory"
    if is_kept and (free or objects >= whole / 2):
        return "tensors and arrays" if in_use > objects else "Python objects"
    is_filling = rise(lambda each: each.own) > 0 and rise(lambda each: each.allocated) < whole / 4
    if is_filling and free and (contents[-1].heap_in_use or 0) > grown:
        return "preallocated arrays"
    return "process"


def traceable_growth(findings: Iterable[Finding]) -> Finding | None:
    growth = (each for each in findings if each.kind == "memory_growth")
    return next((each for each in growth if each.subject in TRACEABLE), None)


def _outside_heap(contents: MemoryContents) -> int | None:
    if contents.heap_in_use is None or contents.heap_free is None:
        return None
    return contents.own - contents.heap_in_use - contents.heap_free


def _thirds(amounts: list[int]) -> list[list[int]]:
    length = max(1, len(amounts) // 3)
    return [amounts[:length], amounts[length:-length] or amounts[-length:], amounts[-length:]]


def _rise(amounts: list[int]) -> int:
    """How far the minimum has risen. Buffers that come and go do not raise it."""
    if not amounts:
        return 0
    first, middle, last = map(min, _thirds(amounts))
    return last - first if first <= middle <= last else 0
