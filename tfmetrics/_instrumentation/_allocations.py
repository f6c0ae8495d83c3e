"""Traces which lines allocate the Python objects, arrays and eager tensors that stay alive.

tracemalloc sees objects and NumPy's arrays. It cannot see a tensor's buffer, so TensorFlow's own
hook for new tensors is used as well.
"""

import collections
import functools
import sys
import types
from typing import Any

from tfmetrics._introspection import _stacks
from tfmetrics._runtime._fork import fork_lock
from tfmetrics._runtime._imports import imported, load_module
from tfmetrics._types._findings import Location
from tfmetrics._types._memory import TracerState
from tfmetrics.reader import _devices

if sys.platform == "linux":  # the extension is built only on Linux
    from tfmetrics import _native

_FRAMES = 16  # enough to get from inside Keras back to the user's line
_MAX_TABLE_BYTES = 16 * 2**20  # about 300,000 live allocations
_IS_STOP_SAFE = sys.version_info >= (3, 13, 2) or (3, 12, 9) <= sys.version_info < (3, 13)
_TENSORFLOW = "tensorflow.python.pywrap_tfe"

_running: "Allocations | None" = None  # both hooks are global, so there is one trace at a time


class Allocations:
    """One trace, which starts at once and replaces any other."""

    def __init__(self) -> None:
        global _running
        self._tracemalloc = load_module("_tracemalloc")
        # By address: a weak reference to the tensor, and the stack that made it.
        self._tensors: dict[int, tuple[Any, list[tuple[types.CodeType, int]]]] = {}
        with fork_lock:  # a child would trace for ever
            cancel()
            _running = self
            self._hook_tensors()
            self._has_tracemalloc = _native.borrow_tracemalloc(
                self._tracemalloc, _FRAMES, _IS_STOP_SAFE
            )

    @property
    def is_running(self) -> bool:
        return _running is self

    @property
    def is_full(self) -> bool:
        """Whether a longer trace would take too long to add up."""
        is_ours = self.state == "on"
        return is_ours and self._tracemalloc.get_tracemalloc_memory() > _MAX_TABLE_BYTES

    @property
    def state(self) -> TracerState:
        if _native.program_uses_tracemalloc():
            return "gave way"
        return "on" if self._has_tracemalloc else "unsafe"

    def alive(self) -> collections.Counter[Location]:
        """The bytes that each line has allocated since the start, and that are not freed yet."""
        lines: collections.Counter[Location] = collections.Counter()
        for frames, amount in _native.borrowed_traces().items():
            if place := _own_line(frames):
                lines[place] += amount
        stacks, amounts = {}, collections.Counter[int]()
        for reference, stack in list(self._tensors.values()):
            if (tensor := reference()) is not None:
                stacks[id(stack)] = stack
                amounts[id(stack)] += tensor._num_elements() * tensor.dtype.size
        for key, stack in stacks.items():
            if found := _stacks.own_location(_stacks.stack_of(stack)):
                lines[Location(found.file, found.line, "")] += amounts[key]
        return lines

    def stop(self) -> None:
        with fork_lock:
            if self.is_running:
                cancel()
        self._tensors.clear()

    def _hook_tensors(self) -> None:
        api, context = imported(_TENSORFLOW), _devices.initialised_context()
        if context is None or _devices.is_inherited():
            return
        executors = (
            functools.partial(api["TFE_ContextGetExecutorForThread"], context._context_handle),
            api["TFE_ExecutorIsAsync"],
            api["TFE_DeleteExecutor"],
        )
        created = functools.partial(_native.note_tensor, self._tensors, {}, executors)
        # The context is kept because its handle is in use.
        hook = types.SimpleNamespace(created=created, context=context)
        api["TFE_Py_SetEagerTensorProfiler"](hook)


def cancel() -> None:
    """Ends the trace that is running, if any."""
    global _running
    if _running is not None:
        _running = None
        _native.return_tracemalloc()
        if set_hook := imported(_TENSORFLOW).get("TFE_Py_SetEagerTensorProfiler"):
            set_hook(None)


def _own_line(frames: tuple[tuple[str, int], ...]) -> Location | None:
    """The innermost line of the user's, unless tfmetrics made the allocation."""
    if _stacks.is_ours(frames[0][0]):
        return None
    origins = [_stacks.origin(file) for file, _ in frames]
    own = "user" if "user" in origins else "library"
    if own not in origins or (own == "library" and len(frames) == _FRAMES):
        return None
    return Location(*frames[origins.index(own)], "")  # tracemalloc keeps no function names
