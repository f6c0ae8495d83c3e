"""Determines how this process is ending: its exit status, an uncaught exception, or SIGTERM."""

import functools
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import ParamSpec, cast

from tfmetrics._introspection import _causes, _exceptions, _source_code, _stacks
from tfmetrics._runtime._faults import debug, ignoring, log_fault, warn_once
from tfmetrics._types._ending import Ending, Outcome

if sys.platform == "linux":  # the extension is built only on Linux
    from tfmetrics import _native

_P = ParamSpec("_P")


class ExitStatus:
    """Captures the interpreter's exit status, by patching SystemExit and sys.exit."""

    def __init__(self) -> None:
        self._is_installed = False

    def install(self) -> None:
        """Installs the patches, unless the main thread has already ended."""
        if sys.platform != "linux" or self._is_installed or not threading.main_thread().is_alive():
            return
        self._is_installed = True
        _native.patch_exit_code(_attributes_of_system_exit())
        if sys.version_info < (3, 12):
            _native.patch_sys_exit(sys.exit)
        debug("patched SystemExit.code to capture the exit status")

    def remove(self) -> None:
        if self._is_installed:
            self._is_installed = False
            _native.unpatch_exit(_attributes_of_system_exit())

    def code(self) -> object:
        """The code of the SystemExit that ends the process: None without one, or ... if unknown."""
        # A program that embeds Python, as uWSGI does, exits with a status of its own.
        return _native.exit_code() if self._is_installed and sys.orig_argv else ...


def _attributes_of_system_exit() -> dict[str, object]:
    # the dict behind the read-only proxy
    attributes: dict[str, object] = gc.get_referents(vars(SystemExit))[0]
    return attributes


def _never_raising(function: Callable[_P, Ending]) -> Callable[_P, Ending]:
    """Turns any error into an unknown ending, so that the final delivery still happens."""

    @functools.wraps(function)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> Ending:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            log_fault("ending", "cannot determine how the run ended", error)
            return Ending("exit", "unknown")

    return guarded


@_never_raising
def at_exit(exit_status: ExitStatus) -> Ending:
    """The ending as seen from an atexit hook."""
    code = exit_status.code()
    if (error := _uncaught()) is not None:
        return _of_exception(error, status=1 if code is None else _status(code))
    return _of_exit(code)


@_never_raising
def at_close() -> Ending:
    """The ending as seen when the program closes a server. The program may still fail later."""
    error = sys.exc_info()[1]
    if error is None or type(error) is GeneratorExit:
        return Ending("exit", "unknown")
    if issubclass(type(error), SystemExit):
        return _of_exit(_exceptions.field(error, SystemExit, "code"))
    return _of_exception(error, status=None)


@_never_raising
def by_sigterm() -> Ending:
    """The ending as seen from the SIGTERM handler."""
    location = _stacks.own_location(_stacks.here())
    # multiprocessing.Pool also ends its workers with SIGTERM after a successful run.
    process = sys.modules.get("multiprocessing.process")
    outcome: Outcome = "unknown" if process and process.parent_process() else "failure"
    return Ending(
        "signal", outcome, signal="SIGTERM", location=location, code=_source_code.line(location)
    )


def _uncaught() -> BaseException | None:
    """The exception that ended the program.

    The interpreter stores it in sys.last_value. pytest and the interactive prompt also store
    exceptions there, and those are ignored.
    """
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
    is_printed = code is not None and not issubclass(type(code), int)
    message = _exceptions.message(SystemExit(code)) if is_printed else None
    return Ending("exit", "failure" if status else "success", status, message=message)


def _status(code: object) -> int | None:
    """Converts a SystemExit's code to an exit status, as the interpreter does."""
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
        return Ending("interrupt", "unknown", location=location, code=_source_code.line(location))
    causes, out_of_memory = _causes.of(error)
    return Ending(
        "exception",
        "failure",
        status,
        exception=_exceptions.name(error),
        message=_exceptions.message(error),
        location=location,
        code=_source_code.line(location),
        out_of_memory=out_of_memory,
        causes=causes,
    )


class SigtermHandler:
    """A signal handler that runs `before_dying` and then lets SIGTERM end the process as usual."""

    def __init__(self, before_dying: Callable[[], None]) -> None:
        self._before_dying = before_dying

    def install(self) -> None:
        """Installs the handler, unless the program has its own or runs as pid 1.

        The kernel ignores a SIGTERM to pid 1 that has no handler, so there is no exit to catch.
        """
        if signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL or os.getpid() == 1:
            return
        try:
            signal.signal(signal.SIGTERM, self)
            debug("installed a handler for SIGTERM")
        except ValueError:
            warn_once(
                "sigterm", "catch_sigterm has no effect: only the main thread can set a handler"
            )

    def remove(self) -> None:
        if self._is_installed():
            with ignoring(ValueError):  # outside the main thread
                signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def __call__(self, number: int, frame: object) -> None:
        if not self._is_installed():
            return  # the program's handler has chained to this one, and decides whether to exit
        signal.signal(signal.SIGTERM, lambda *_: None)  # `timeout` sends the signal twice
        try:
            self._before_dying()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGTERM)

    def _is_installed(self) -> bool:
        return signal.getsignal(signal.SIGTERM) is self
