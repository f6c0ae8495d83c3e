"""Logs each internal error of tfmetrics once, and keeps it from reaching the program."""

import _signal  # type: ignore[import-not-found]  # faster than signal, which builds enums
import contextlib
import io
import itertools
import logging
import os
import select
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, MethodType
from typing import Any

from tfmetrics._runtime import _secrets, _unpatched
from tfmetrics._types._errors import Error

logger = logging.getLogger("tfmetrics")

_FULL_PIPE_MILLISECONDS = 1000

is_debugging = False  # TFMETRICS_DEBUG
_reported: dict[str, object] = {}
_was_full = False  # whether stderr was full at the last write; if so, the next does not wait


def log_fault(topic: str, message: str, error: BaseException) -> None:
    """Logs a caught exception once per topic. Re-raises one from the program's signal handler."""
    raise_if_from_signal_handler(error)
    warn_once(topic, lambda: f"{message}: {describe(error)}{traceback_if_debugging(error)}")


def traceback_if_debugging(error: BaseException) -> str:
    """The traceback, in debug mode. It omits source lines, because they could contain secrets."""
    if not is_debugging:
        return ""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [f'  File "{f.f_code.co_filename}", line {n}, in {f.f_code.co_name}' for f, n in frames]
    return "\n".join(["", "Traceback (most recent call last):", *lines])


def raise_if_from_signal_handler(error: BaseException) -> None:
    """Re-raises an exception that came from one of the program's signal handlers.

    Python runs a handler inside whatever code the main thread is executing, including ours. What
    the handler raises, such as a library's timeout, must reach the program.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if any(itertools.starmap(_is_signal_handler, itertools.pairwise(frames))):
        raise error


class ignoring(contextlib.suppress):
    """Like contextlib.suppress, but lets exceptions from signal handlers through.

    A handler's TimeoutError would otherwise be mistaken for one of our own OSErrors.
    """

    def __exit__(self, kind: type[BaseException] | None, error: Any, trace: Any) -> bool:
        if is_ignored := super().__exit__(kind, error, trace):
            raise_if_from_signal_handler(error)
        return is_ignored


def warn_once(topic: str, message: str | Callable[[], str]) -> None:
    """Logs one warning per topic. Pass a function if the message is expensive to build."""
    mine = object()
    if _reported.setdefault(topic, mine) is not mine:  # atomic, so it needs no lock
        return
    warn(message() if callable(message) else message)


def warn(text: str) -> None:
    """Logs to the program's handlers, or to stderr if it has none."""
    # dictConfig disables every logger that it does not name, which is rarely meant to hide errors.
    if logger.hasHandlers() and not logger.disabled and not _logs_to_broken_stderr():
        with ignoring(Exception), _without_sigpipe():
            logger.warning("tfmetrics: %s", text)
        _unpatched.unlist_thread()
    elif max(logger.getEffectiveLevel(), logger.manager.disable + 1) <= logging.WARNING:
        say(text)


def debug(text: str) -> None:
    if is_debugging:
        say(text)


def say(text: str) -> None:
    """Writes a line to stderr, regardless of the logging configuration. It never raises."""
    stream, line = sys.stderr, f"tfmetrics: {text}\n"
    with ignoring(Exception), _without_sigpipe():
        if type(stream) is io.TextIOWrapper and not isinstance(stream.buffer, io.BytesIO):
            # Bypass the buffer. Unwritable data left in it would change the exit status to 120.
            _write(stream.fileno(), line.encode(stream.encoding, "backslashreplace"))
        else:
            stream.write(line)
            stream.flush()


def describe(error: BaseException) -> str:
    """The error on one line, without secrets."""
    text = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return _secrets.hide_in_message(" ".join(text.split()))


def _is_signal_handler(caller: FrameType, frame: FrameType) -> bool:
    """Whether `frame` is a signal handler that interrupted `caller`.

    A handler receives the interrupted frame as an argument. If it has deleted that argument, it is
    recognized by comparing its code with the installed handlers.
    """
    for value in list(frame.f_locals.values()):
        if any(each is caller for each in (value if type(value) is tuple else [value])):
            return True
    handlers = (_signal.getsignal(number) for number in range(1, signal.NSIG))
    functions = (each.__func__ if type(each) is MethodType else each for each in handlers)
    return any(type(each) is FunctionType and each.__code__ is frame.f_code for each in functions)


def _logs_to_broken_stderr() -> bool:
    """Whether a log handler writes to a broken stderr, which would make the exit status 120."""
    handlers = [*logger.handlers, *logging.root.handlers]
    streams = [getattr(handler, "stream", None) for handler in handlers]
    if sys.__stderr__ is None or sys.__stderr__ not in streams:
        return False
    try:
        os.write(2, b"")  # fails on /dev/full, and on a descriptor that has been closed
    except OSError:
        return True
    reader_gone = _unpatched.poll()
    reader_gone.register(2, select.POLLERR)
    return bool(reader_gone.poll(0))


def _write(descriptor: int, line: bytes) -> None:
    global _was_full
    room = _unpatched.poll()
    room.register(descriptor, select.POLLOUT)
    while line and room.poll(0 if _was_full else _FULL_PIPE_MILLISECONDS):
        line = line[os.write(descriptor, line[: select.PIPE_BUF]) :]
    _was_full = bool(line)


@contextlib.contextmanager
def _without_sigpipe() -> Iterator[None]:
    """Blocks SIGPIPE, which would kill a program that has restored the default handler."""
    if sys.platform != "linux" or signal.SIGPIPE in signal.pthread_sigmask(
        signal.SIG_BLOCK, [signal.SIGPIPE]
    ):
        yield
        return
    try:
        yield
    finally:
        signal.sigtimedwait([signal.SIGPIPE], 0)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPIPE])
