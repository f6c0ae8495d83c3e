"""The one profiler session that a process may have. Ours ends whenever the host needs that."""

import atexit
import os
import sys
import weakref
from typing import Any

from tfmetrics._host import _fork
from tfmetrics._host._imports import imported, load_module

NATIVE = "tensorflow.python.profiler.internal._pywrap_profiler"
# TensorFlow hands a whole trace over only as a file. This file system of its own is in memory.
_FOLDER = "ram://tfmetrics-profile"
_PATIENCE_SECONDS = 10  # of the host, with an export that hangs in a driver


class TakenError(Exception):
    """The host has the profiler, or has needed us to let go of it."""


class _State:
    ours: Any = None
    hosts: "weakref.ref[Any] | None" = None  # TensorFlow frees a session when it stops it
    is_exiting = False


_state = _State()
_lock = _fork.Lock()


def begin() -> None:
    with _lock:
        if _state.is_exiting or (_state.hosts and _state.hosts()):
            raise TakenError
        _state.ours = sys.modules[NATIVE].ProfilerSession()
        try:
            _state.ours.start(_FOLDER, {})  # ops and devices, and no Python
        except Exception as error:
            _state.ours = None
            if type(error).__name__ == "AlreadyExistsError":  # as by TensorFlow's profiler server
                raise TakenError from None
            raise


def is_open() -> bool:
    return _state.ours is not None


def end() -> Any:
    """Returns the trace, as an XSpace. TensorFlow writes it without the GIL."""
    files = imported("tensorflow.python.lib.io.file_io")
    with _lock:
        if not is_open():
            raise TakenError
        try:
            _state.ours.export_to_tb()
            (path,) = files["get_matching_files_v2"](f"{_FOLDER}/plugins/profile/*/*.xplane.pb")
            trace = files["read_file_to_string"](path, binary_mode=True)
        finally:
            _state.ours = None
            if files["file_exists_v2"](_FOLDER):
                files["delete_recursively_v2"](_FOLDER)
    with _fork.in_host_code:  # a child that is forked during an import would hang on that module
        messages = load_module("tensorflow.tsl.profiler.protobuf.xplane_pb2")
    return messages.XSpace.FromString(trace)


def drop() -> None:
    _hold()
    _lock.__exit__()


def give_way(arguments: tuple[Any, ...], _: object) -> None:
    """Before any session starts. If it found ours open, the host's would fail for good."""
    if arguments[0] is not _state.ours:
        _state.hosts = weakref.ref(arguments[0])
        drop()


def _hold() -> None:
    if _lock.wait_briefly(_PATIENCE_SECONDS):
        _state.ours = None  # freeing it stops it


def _at_exit() -> None:
    """A thread that comes back from TensorFlow while Python shuts down aborts the process."""
    _state.is_exiting = True
    drop()


atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):  # a child would record for ever, with nobody to stop it
    os.register_at_fork(before=_hold, after_in_parent=_lock.__exit__)
