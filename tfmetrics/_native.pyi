"""The C code in _native/. It is built only on Linux."""

from collections import deque
from collections.abc import Callable, Container, Mapping
from types import CodeType, ModuleType
from typing import Any, Literal, TypeVar

_Result = TypeVar("_Result")

class Probe:
    """Calls `original` with whatever it is given, and appends an event to the queue.

    It only passes the call on while its `group` is not enabled, while the thread is inside one of
    the groups in the mask `silent_inside`, or while `is_eager()` is false. `emits` is 1 for an
    event before the call, 2 for one after it, 3 for a span and 0 for none. ProbeSpec has the rest.
    """

    def __init__(
        self,
        original: Callable[..., Any],
        event_type: type | None,
        subject: object,
        subjects: Mapping[int, Any] | None,
        get_subject: Callable[..., object] | None,
        on_return: Callable[..., object] | None,
        capture_site: Callable[[], object] | None,
        is_eager: Callable[[], object] | None,
        group: int,
        silent_inside: int,
        emits: int,
        reads_batch_size: bool,
        runs_model: bool,
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def connect_probes(
    queue: deque[Any],
    shape_getters: dict[int, tuple[Callable[[Any], tuple[int, ...]], ...]],
    class_name: Callable[[type], str],
    method_type: type,
    /,
) -> None:
    """`shape_getters` goes by the id of a type, and those of one type are tried in turn."""

def enable_groups(groups: int, is_on: bool, /) -> None:
    """In a forked child, every group but the first is off again."""

def on_first_use(callback: Callable[[], object] | None, /) -> None:
    """Until None is given, every probe first calls this, whether it is enabled or not."""

def around_model(enter: Callable[[], _Result], leave: Callable[[_Result], object], /) -> None:
    """From now on, a thread's outermost probe that `runs_model` makes its call between these."""

def may_emit(groups: int, /) -> bool:
    """For a wrapper in Python: whether a probe would make an event. False in our own threads."""

def call_between(
    enter: Callable[[], _Result],
    leave: Callable[[_Result], object],
    function: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Calls the three in turn, and adds no frame to a traceback of `function`."""

def seconds_since_received(descriptor: int, /) -> float | None:
    """How long ago a socket last got data, or 0 for under two kernel ticks. None if not TCP."""

def awaited_at(holder: object, coroutine_type: type, /) -> list[tuple[CodeType, int]] | None:
    """Like `stacks`, for `holder.coroutine` and those that it awaits. None while it is running."""

def open_groups() -> int:
    """The mask of those that this thread is inside."""

def sleep(seconds: float, /) -> float:
    """Returns how long it then waited for the GIL."""

def stacks(
    threads: Container[int] | None, deepest: int = ..., /
) -> dict[int, list[tuple[CodeType, int]]]:
    """The code and the instruction of each frame, the innermost first. None is all threads."""

def cpu_times(threads: Container[int] | None, /) -> dict[int, float]: ...
def check_gil_after(seconds: float, descriptor: int, /) -> float:
    """Sleeps, and then reads a thread's file `syscall` in /proc. Returns that moment."""

def was_waiting_for_gil() -> bool | None:
    """Whether the thread waited for the GIL at the latest check. None if that is not known."""

def thread_state(thread: int, /) -> Literal["unknown", "running", "gil", "asleep"]:
    """Of the thread with this kernel id. "gil" means that it waits for the GIL."""

def thread_ids() -> list[int]:
    """The kernel's ids of this process's threads."""

def core_wait_ns(thread: int, /) -> int | None:
    """The nanoseconds for which it has been ready but not running. None if it has ended, or the
    kernel does not tell."""

def child_ids(process: int, /) -> list[int]:
    """The children of all its threads."""

def anonymous_bytes(process: int, /) -> int:
    """Its resident memory that no file backs. 0 if it has ended."""

def can_read_heap() -> bool:
    """Whether the process uses the malloc of glibc 2.33 or later, and its arenas were found."""

def heap(max_free_chunks: int, /) -> tuple[int, int, float] | None:
    """The bytes in use, the free bytes that are resident, and the CPU seconds under locks.

    None if an arena has more free chunks. With a limit of 0, all free bytes count as resident.
    """

def borrow_tracemalloc(module: ModuleType, frames: int, is_stop_safe: bool, /) -> bool:
    """Starts `_tracemalloc`, unless the program uses it or it could not be stopped safely.

    If the program then calls its start(), stop() or is_tracing(), the trace ends before that call.
    """

def return_tracemalloc() -> None:
    """Stops it, if it is still borrowed."""

def borrowed_traces() -> dict[tuple[tuple[str, int], ...], int]:
    """The live bytes for each stack of files and lines, the innermost first."""

def program_uses_tracemalloc() -> bool: ...
def note_tensor(
    notes: dict[int, Any], stacks: dict[bytes, Any], executors: tuple[Any, ...], tensor: Any, /
) -> None:
    """Adds a weak reference and the current stack to `notes`, if the thread's ops are synchronous.

    `executors` has TensorFlow's functions that get, test and delete the thread's executor.
    """

def run_without_gc(function: Callable[[], _Result], /) -> _Result:
    """Calls the body of one of our threads, with the collector's threshold raised."""

def wait_with_gc(function: Callable[..., _Result], /, *arguments: Any) -> _Result:
    """Calls a blocking function with the program's threshold restored. The function must be a
    built-in one that creates no container. In the program's threads, this is a plain call."""

def poll(pollfds: bytearray, milliseconds: int, /) -> None:
    """poll(2) for `wait_with_gc`. It fills in an array of struct pollfd, which is no container."""

def restore_gc() -> None:
    """Restores the threshold in a child that was forked while a thread of ours was working."""

def close_in_children(descriptor: int, /) -> None:
    """In every child that is forked from now on, this descriptor is /dev/null."""

def forget_descriptor(descriptor: int, /) -> None:
    """Call it before the descriptor is closed."""

def patch_exit_code(attributes: dict[str, object], /) -> None:
    """`attributes` is the dict of the type SystemExit."""

def patch_sys_exit(function: object, /) -> None:
    """`function` is sys.exit. Only for Python 3.10 and 3.11."""

def unpatch_exit(attributes: dict[str, object], /) -> None:
    """Undoes both."""

def exit_code() -> object:
    """Of the SystemExit that is ending the process: None without one, and ... if unsure."""

def call_first(
    module: str, name: str, original: Callable[..., Any], callback: Callable[..., None], /
) -> Callable[..., Any]:
    """A stand-in for os._exit or signal.raise_signal that first passes its arguments to `callback`.

    It adds no frame to a traceback.
    """
