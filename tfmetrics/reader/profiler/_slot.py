"""Manages the process's single profiler session. Ours ends whenever the program needs it."""

import sys
import weakref
from typing import Any

from tfmetrics._runtime import _fork
from tfmetrics._runtime._imports import imported, load_module
from tfmetrics._runtime._threads import Flag

NATIVE = "tensorflow.python.profiler.internal._pywrap_profiler"
# TensorFlow exports a complete trace only as a file. ram:// is its in-memory file system.
_FOLDER = "ram://tfmetrics-profile"
_LOCK_TIMEOUT_SECONDS = 10  # how long the program waits for an export that hangs in a driver


class ProfilerBusyError(Exception):
    """The program is using the profiler, or our session had to end early."""


class _Sessions:
    """The profiler sessions of tfmetrics and of the program."""

    ours: Any = None
    programs: "weakref.ref[Any] | None" = None  # TensorFlow frees a session when it stops it


_state = _Sessions()
lock = _fork.Lock()


def begin(cancelled: Flag) -> None:
    with lock:
        if cancelled.is_set() or (_state.programs and _state.programs()):
            raise ProfilerBusyError
        _state.ours = sys.modules[NATIVE].ProfilerSession()
        try:
            _state.ours.start(_FOLDER, {})  # ops and devices, and no Python
        except Exception as error:
            _state.ours = None
            # such as by TensorFlow's profiler server
            if type(error).__name__ == "AlreadyExistsError":
                raise ProfilerBusyError from None
            raise


def is_open() -> bool:
    return _state.ours is not None


def end() -> Any:
    """Ends our session and returns its trace as an XSpace. The export releases the GIL."""
    files = imported("tensorflow.python.lib.io.file_io")
    with lock:
        if not is_open():
            raise ProfilerBusyError
        try:
            _state.ours.export_to_tb()
            (path,) = files["get_matching_files_v2"](f"{_FOLDER}/plugins/profile/*/*.xplane.pb")
            trace = files["read_file_to_string"](path, binary_mode=True)
        finally:
            _state.ours = None
            if files["file_exists_v2"](_FOLDER):
                files["delete_recursively_v2"](_FOLDER)
    with _fork.fork_lock:  # a child that is forked during an import would hang on that module
        messages = load_module("tensorflow.tsl.profiler.protobuf.xplane_pb2")
    return messages.XSpace.FromString(trace)


def drop() -> None:
    close_and_lock()
    lock.release()


def give_way(arguments: tuple[Any, ...], _: object) -> None:
    """Ends our session before the program starts its own, which would otherwise fail
    permanently."""
    if arguments[0] is not _state.ours:
        _state.programs = weakref.ref(arguments[0])
        drop()


def close_and_lock() -> None:
    """Ends our session. No new one starts until the caller releases `lock`."""
    if lock.acquire(_LOCK_TIMEOUT_SECONDS):
        _state.ours = None  # freeing a session stops it
