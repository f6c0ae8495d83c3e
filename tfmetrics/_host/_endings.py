"""Finds out how this process is ending."""

import functools
import gc
import sys
import threading
from collections.abc import Callable
from typing import cast

from tfmetrics._host import _exceptions, _source_code, _stacks
from tfmetrics._host._faults import describe, warn_once
from tfmetrics._host._threads import main_ident
from tfmetrics._model._ending import Ending, Outcome
from tfmetrics._model._findings import Location

if sys.platform == "linux":  # native, and built only there
    from tfmetrics._host import _exit_code, _sampling

_LONGEST_CODE = 200

_is_watching = False


def watch() -> None:
    """Without this, or once the main thread has ended, no exit status is known."""
    global _is_watching
    if sys.platform == "linux" and not _is_watching and threading.main_thread().is_alive():
        _is_watching = True
        (attributes,) = gc.get_referents(vars(SystemExit))  # the dict behind the read-only view
        _exit_code.watch_code(attributes)
        if sys.version_info < (3, 12):
            _exit_code.watch_exit(sys.exit)


def _never_raising(find_out: Callable[[], Ending]) -> Callable[[], Ending]:
    """The last delivery is to be made whatever the host's exception is like."""

    @functools.wraps(find_out)
    def guarded() -> Ending:
        try:
            return find_out()
        except Exception as error:
            warn_once("ending", f"cannot tell how the run has ended: {describe(error)}")
            return Ending("exit", "unknown")

    return guarded


@_never_raising
def at_exit() -> Ending:
    """For a function that the interpreter calls at its exit."""
    # A program that embeds Python, as uWSGI does, exits with a status of its own.
    code = _exit_code.code() if _is_watching and sys.orig_argv else ...
    if (error := _uncaught()) is not None:
        return _of_exception(error, status=1 if code is None else _status(code))
    return _of_exit(code)


@_never_raising
def at_close() -> Ending:
    """For a program that closes a server. It may go on after that, and fail."""
    error = sys.exc_info()[1]
    if error is None or type(error) is GeneratorExit:
        return Ending("exit", "unknown")
    if issubclass(type(error), SystemExit):
        return _of_exit(_exceptions.field(error, SystemExit, "code"))
    return _of_exception(error, status=None)


@_never_raising
def by_sigterm() -> Ending:
    positions = next(iter(_sampling.stacks([main_ident() or 0]).values()), ())
    location = _stacks.own_location(_stacks.stack_of(positions))
    # A Pool ends its workers this way when all has gone well.
    process = sys.modules.get("multiprocessing.process")
    outcome: Outcome = "unknown" if process and process.parent_process() else "failure"
    return Ending("signal", outcome, signal="SIGTERM", location=location, code=_code(location))


def _uncaught() -> BaseException | None:
    """The interpreter keeps the exception that it has printed. So do pytest, and a prompt."""
    error: BaseException | None = vars(sys).get("last_value")
    if error is None or hasattr(sys, "ps1"):
        return None
    traceback = _exceptions.field(error, BaseException, "__traceback__")
    has_left_the_program = traceback is None or traceback.tb_frame.f_back is None
    return error if has_left_the_program else None


def _of_exit(code: object) -> Ending:
    status = _status(code)
    if status is None:
        return Ending("exit", "unknown")
    message = _exceptions.message(SystemExit(code)) if type(code) is str else None
    return Ending("exit", "failure" if status else "success", status, message=message)


def _status(code: object) -> int | None:
    """As the interpreter makes it of a SystemExit's code."""
    if code is ...:
        return None
    if code is None:
        return 0
    if not issubclass(type(code), int):
        return 1
    number = int.__index__(cast(int, code))
    return number % 256 if abs(number) <= sys.maxsize else 255


def _of_exception(error: BaseException, status: int | None) -> Ending:
    location = _exceptions.location(error)
    if issubclass(type(error), KeyboardInterrupt):
        return Ending("interrupt", "unknown", location=location, code=_code(location))
    return Ending(
        "exception",
        "failure",
        status,
        exception=type(error).__name__,
        message=_exceptions.message(error),
        location=location,
        code=_code(location),
        out_of_memory=_exceptions.exhausted_memory(error),
    )


def _code(location: Location | None) -> str:
    return _source_code.line(location.file, location.line)[:_LONGEST_CODE] if location else ""
