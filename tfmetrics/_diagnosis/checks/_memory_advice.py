"""What `memory_growth` says about each kind of memory, and about the lines that were traced."""

from tfmetrics._diagnosis._memory_kinds import PHRASES, TRACEABLE, GrownKind
from tfmetrics._diagnosis._memory_trend import Trend
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Location
from tfmetrics._types._formatting import duration, size
from tfmetrics._types._memory import AllocationTrace

_KEEPS_TENSORS = (
    "Look for a list, dict or cache that keeps gaining tensors or arrays. Store plain numbers "
    "instead, or keep only the latest items."
)
ADVICE: dict[GrownKind, str] = {
    "tensors and arrays": _KEEPS_TENSORS,
    "Python objects": (
        "Look for a list, dict or cache that keeps gaining entries. Keep only the latest ones, "
        "for example in a deque with a maxlen, or write them to a file."
    ),
    "graphs and models": (
        "Build or load each model once and reuse it. If you need many, drop every reference to "
        "the old one and call keras.backend.clear_session(). If memory still grows, use each "
        "model in a process of its own."
    ),
    "freed memory": (
        "There is no leak to look for. Call ctypes.CDLL(None).malloc_trim(0) after each epoch or "
        "reload, or preload another allocator, such as jemalloc, with LD_PRELOAD."
    ),
    "child processes": (
        "Look for a cache or list that grows in the workers, since each worker has its own copy. "
        "Remove it or limit its size. Reading a large list or dict that a worker inherited also "
        "copies it, so keep such data in a NumPy array."
    ),
    "preallocated arrays": "Make these arrays smaller, or keep them on disk with numpy.memmap.",
    "process": _KEEPS_TENSORS,
}
_CANNOT_TELL = {
    "allocator": (
        " Only glibc's malloc, from version 2.33, can be measured, so tfmetrics cannot tell "
        "memory in use from freed memory that this allocator keeps."
    ),
    "fragmented": (
        " The heap is too fragmented to measure without pausing the job, so tfmetrics cannot tell "
        "memory in use from freed memory that malloc keeps."
    ),
    "": " It is not in the heap or in Python objects. It may be shared memory or a library's pool.",
}
_IF_FRAGMENTED = " If nothing is kept, call ctypes.CDLL(None).malloc_trim(0) now and then."


def explained(
    window: Window, trend: Trend, kind: GrownKind
) -> tuple[str, str, str, Location | None]:
    """The subject, the sentences for the summary, the advice and the location."""
    description, advice = f" Most of it is in {PHRASES.get(kind)}.", ADVICE[kind]
    if kind == "process":
        readings = [found for each in trend.points if (found := each.memory_reading.contents)]
        obstacle = max((each.obstacle for each in readings), default="")
        description = _CANNOT_TELL[obstacle] if readings else ""
        advice += _IF_FRAGMENTED if obstacle == "fragmented" else ""
    if kind == "graphs and models":
        earlier = window.last(trend.seconds)[0].functions
        before = {(each.name, each.definition): each.traces for each in earlier}
        gains = [
            (each.traces - before.get((each.name, each.definition), 0), each)
            for each in window.now.functions
        ]
        gain, function = max(gains, key=lambda each: each[0], default=(0, None))
        if function and gain > 1 and function.cause not in ("first", "new model"):
            description += f" {function.name} keeps retracing, and each trace keeps its graph."
            advice = f"{function.advice} If memory still grows, something else is kept too."
            return function.name, description, advice, function.place
    if kind not in TRACEABLE:
        return kind, description, advice, None
    trace = window.now.allocations
    if not trace.lines:
        return kind, description, f"{advice} {_how_to_find_the_line(trace)}", None
    kept = ", ".join(f"{size(each.bytes)} from {each.location}" for each in trace.lines)
    description += f" In a trace of {duration(trace.seconds)}, the job kept {kept}."
    return kind, description, advice, trace.lines[0].location


def _how_to_find_the_line(trace: AllocationTrace) -> str:
    if trace.state == "off":
        return "Run with --trace-memory to find the line."
    if trace.state == "gave way":
        return "The job uses tracemalloc itself, so --trace-memory traces only tensors."
    if trace.state == "unsafe":
        return "On this Python, --trace-memory traces only tensors. Use Python 3.12.9 or later."
    if trace.seconds:
        return "The last trace found no line that keeps this much."
    return "A trace to find the line is under way."
