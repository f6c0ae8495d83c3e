"""A request in progress, which adds up its time in the model and in Python.

All of this runs in the program's threads, on every request.

A request's Python time is CPU time. A thread's CPU clock is read whenever a request begins, ends,
calls the model or changes threads, and that request gets the time since the previous reading. On an
event loop this is exact in total, but requests that overlap can get some of each other's.
"""

import contextvars
import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeAlias

from tfmetrics._instrumentation._event_queue import emit
from tfmetrics._instrumentation._probe_spec import mask
from tfmetrics._introspection import _exceptions, _stacks
from tfmetrics._introspection._objects import fields
from tfmetrics._runtime._clock import monotonic, thread_time
from tfmetrics._runtime._unpatched import get_ident
from tfmetrics._types._findings import Location
from tfmetrics._types._requests import (
    UNMATCHED,
    FinishedRequest,
    Handling,
    RequestEnded,
    RequestStarted,
    is_server_error,
)

if sys.platform == "linux":  # it is built only there
    from tfmetrics import _native

_GROUP = mask("request")
_MOST_WRAPPERS = 10  # of decorators around a handler
_LONGEST_ROUTE = 200
_NO_ERROR = "", None


class OpenRequest:
    """It keeps nothing of the request's path, headers or body."""

    __slots__ = (
        "coroutine",
        "error",
        "handler",
        "is_open",
        "is_queue_seen",
        "loop_thread",
        "model",
        "on_loop",
        "prefix",
        "python",
        "queue",
        "route",
        "start",
        "status",
        "threads",
    )

    def __init__(self, queue: float | None) -> None:
        """`queue` is the time for which it has waited already, or None if that is not known."""
        self.is_queue_seen, self.queue = queue is not None, queue or 0.0
        self.start = monotonic() - self.queue
        self.model = self.python = self.on_loop = 0.0
        self.prefix = self.route = self.status = ""
        self.handler: Location | None = None
        self.error: tuple[str, Location | None] = _NO_ERROR
        self.threads: list[int] = []  # that are working for it, the latest last
        self.loop_thread = 0
        self.coroutine: object = None  # that of its task
        self.is_open = True
        in_progress[id(self)] = self
        emit(RequestStarted, "")

    def enter_thread(self, thread: int) -> None:
        cpu, (since, latest) = thread_time(), _readings.get(thread, _NO_READING)
        if latest and latest.is_open and thread in latest.threads:
            latest._add_python(thread, cpu - since)
        _readings[thread] = cpu, self
        self.threads.append(thread)

    def enter_loop(self) -> None:
        self.loop_thread = get_ident()
        self.enter_thread(self.loop_thread)

    def read_cpu(self, thread: int) -> None:
        if thread in self.threads:
            cpu = thread_time()
            self._add_python(thread, cpu - _readings[thread][0])
            _readings[thread] = cpu, self

    def set_route(self, template: object, handler: Location | None) -> None:
        """The first route counts, since a handler may call another app in this process."""
        if self.route or type(template) is not str:
            return
        self.route, self.handler = (self.prefix + template)[:_LONGEST_ROUTE], handler
        if handler and "/tfmetrics/exporter/" in handler.file:
            self.is_open = False
            if in_progress.pop(id(self), None):
                emit(RequestEnded, FinishedRequest(None))

    def note_exception(self, error: BaseException | None) -> None:
        if error is not None:
            self.error = _exceptions.name(error), _exceptions.location(error)

    def finish(self, status: str) -> None:
        self.is_open, self.coroutine = False, None
        if not in_progress.pop(id(self), None):  # it has finished, or it began before a fork
            return
        self.read_cpu(get_ident())
        route, seconds = self.route or self.prefix or UNMATCHED, monotonic() - self.start
        model, python, queue = self.model, self.python, self.queue
        if not model and _unowned_call[0] > self.start + queue:
            model = _unowned_call[1] - _unowned_call[0]
        if model + python + queue > seconds:  # threads have worked for it in parallel
            model = min(model, seconds)
            python = min(python, seconds - model)
            queue = seconds - model - python
        error = self.error if self.error[0] and is_server_error(route, status) else _NO_ERROR
        # The constructors of named tuples would cost as much as all the rest.
        handling = tuple.__new__(Handling, (route, status, self.handler, *error))
        figures = handling, seconds, model, python, queue, self.on_loop, self.is_queue_seen
        emit(RequestEnded, tuple.__new__(FinishedRequest, figures))

    def _add_python(self, thread: int, seconds: float) -> None:
        self.python += seconds
        if thread == self.loop_thread:
            self.on_loop += seconds


current: contextvars.ContextVar[OpenRequest | None] = contextvars.ContextVar(
    "tfmetrics_request", default=None
)
in_progress: dict[int, OpenRequest] = {}  # the oldest first
threads_in_model: set[int] = set()
on_first_request: Callable[[], object] | None = None

# By thread: its CPU clock at the latest reading, and the request that it then worked for.
_readings: dict[int, tuple[float, OpenRequest | None]] = {}
_NO_READING = 0.0, None
# The start and end of the latest call outside any request. A request that makes no call itself was
# probably served by it, as when a background thread runs the model on batches.
_unowned_call = 0.0, 0.0


def open_request() -> OpenRequest | None:
    """A task can inherit the context of a request that has ended."""
    request = current.get()
    return request if request and request.is_open else None


def is_new_request() -> bool:
    """False for an app inside another app, and while nothing is measured."""
    global on_first_request
    if not _native.may_emit(_GROUP) or (current.get() and open_request()):
        return False
    if callback := on_first_request:
        on_first_request = None
        _native.around_model(_enter_model, _leave_model)
        callback()
    return True


def has_served_any() -> bool:
    return bool(_readings)


def has_served(thread: int) -> bool:
    return thread in _readings


def queue_seconds(descriptor: object) -> float | None:
    """How long a request has lain in its socket, including the time before it was accepted."""
    return _native.seconds_since_received(descriptor) if type(descriptor) is int else None


def for_other_thread(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function that is handed to a pool count for the current request."""
    if (request := open_request()) is None:
        return function
    request.read_cpu(get_ident())
    enter = functools.partial(start_work, request, monotonic())
    return functools.partial(_native.call_between, enter, end_work, function)


_Work: TypeAlias = tuple[OpenRequest, "contextvars.Token[OpenRequest | None]"]


def start_work(request: OpenRequest, submitted_at: float | None = None) -> _Work:
    if submitted_at is not None:
        request.queue += monotonic() - submitted_at
    request.enter_thread(get_ident())
    return request, current.set(request)


def end_work(work: _Work) -> None:
    (request, token), thread = work, get_ident()
    request.read_cpu(thread)
    request.threads.remove(thread)
    current.reset(token)


def _enter_model() -> float:
    thread = get_ident()
    if request := open_request():
        request.read_cpu(thread)
    threads_in_model.add(thread)
    return monotonic()


def _leave_model(start: float) -> None:
    global _unowned_call
    end, thread, request = monotonic(), get_ident(), open_request()
    threads_in_model.discard(thread)
    if thread in _readings:
        _readings[thread] = thread_time(), request
    if request is None:
        _unowned_call = start, end
        return
    request.model += end - start
    if thread == request.loop_thread:
        request.on_loop += end - start


def definition(handler: object) -> Location | None:
    """The first line of the user's function inside any decorators, or else of the outermost."""
    found = None
    for _ in range(_MOST_WRAPPERS):
        handler = handler.__func__ if type(handler) is MethodType else handler
        if type(handler) is not FunctionType:
            break
        code = handler.__code__
        if found is None or _stacks.origin(code.co_filename) == "user":
            found = _location(code.co_filename, code.co_firstlineno, code.co_name)
        handler = fields(handler).get("__wrapped__")
    return found


_location = functools.lru_cache(maxsize=512)(Location)
