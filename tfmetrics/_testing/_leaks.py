"""Measures how much memory a block of a test has kept, and which lines allocated it."""

import gc
from pathlib import Path

from tfmetrics._instrumentation._allocations import Allocations
from tfmetrics._introspection import _source_code
from tfmetrics._session import current
from tfmetrics._types._formatting import size
from tfmetrics._types._memory import BYTES_PER_BLOCK
from tfmetrics.reader import _devices, _memory

_MAX_LINES = 3
_STARTED_INSIDE = (
    "cannot tell whether the block leaks. TensorFlow ran its first op inside it, and starting up "
    "takes memory by itself. Run the work once before the block."
)


class KeptMemory:
    """Counts from when it is created. Unlike the monitor, it collects garbage first."""

    def __init__(self) -> None:
        self._had_started = _devices.initialised_context() is not None
        self._before = _in_use()
        self._trace = Allocations()

    def close(self) -> None:
        self._trace.stop()

    def failure(self, at_most: float) -> str:
        """The message if more than `at_most` bytes were kept, or else an empty string."""
        gc.collect()
        lines = self._trace.alive().most_common(_MAX_LINES)
        self.close()  # which frees the trace's own memory
        kept = {kind: amount - self._before.get(kind, amount) for kind, amount in _in_use().items()}
        if (total := sum(kept.values())) <= at_most:
            return ""
        if not self._had_started and _devices.initialised_context() is not None:
            return _STARTED_INSIDE
        message = [f"expected no leak over {size(at_most)}, but the block kept {size(total)}:"]
        kinds = sorted(kept, key=lambda kind: -kept[kind])
        message += [f"  {size(kept[kind])} {kind}" for kind in kinds if kept[kind] > total / 10]
        for place, amount in lines:
            if amount > total / 10:
                message.append(f"  {size(amount)} from {place}: {_source_code.line(place)}")
        return "\n".join(message)


def _in_use() -> dict[str, int]:
    with current().watcher().recorder.aggregator():
        pass  # this empties the queue of events, which are not the block's own
    gc.collect()
    contents = _memory.read_contents(Path("/proc/self/status").read_text(), max_free_chunks=0)
    on_devices = {"on devices": _devices.memory_in_use() or 0}
    if contents.heap_in_use is None:
        return {"of resident memory, which may include freed memory": contents.own, **on_devices}
    return {
        "in tensors, arrays and other buffers": contents.heap_in_use,
        "in small Python objects": contents.python_blocks * BYTES_PER_BLOCK,
        **on_devices,
    }
