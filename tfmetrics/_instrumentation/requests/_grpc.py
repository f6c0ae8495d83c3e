"""The requests of a gRPC server that runs its methods in a pool of threads."""

import sys
from collections.abc import Callable
from typing import Any

from tfmetrics._instrumentation._probe_spec import Arguments, Keywords
from tfmetrics._instrumentation.requests import _request
from tfmetrics._instrumentation.requests._request import OpenRequest
from tfmetrics._introspection._objects import ByIdentity, fields
from tfmetrics._runtime._clock import wall_time
from tfmetrics._types._events import NoSubject

_by_state = ByIdentity[OpenRequest]()  # gRPC has one state object for each request
BEHAVIORS = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
# The client's deadline passes a little before the server's copy of it, and the client then cancels.
DEADLINE_SLACK_SECONDS = 0.05


def note_arrival(subject: NoSubject, arguments: Arguments, handler: object) -> None:
    """For `_find_method_handler`, which runs before the request waits for a thread."""
    event, state, method = arguments[:3]
    if "statused" not in fields(state) or not _request.is_new_request():  # old versions pass none
        return
    request = _by_state.set(state, OpenRequest(0.0))
    if handler is not None:
        name = fields(method).get("_name") or event.call_details.method.decode(errors="replace")
        behaviors = (getattr(handler, each) for each in BEHAVIORS if isinstance(handler, tuple))
        request.status = "OK" if is_stream(handler) else ""
        request.set_route(name, _request.definition(next(filter(None, behaviors), None)))


def is_stream(handler: object) -> bool:
    """A stream has a status from its start, so that it is never taken for a hung request."""
    return isinstance(handler, tuple) and getattr(handler, "unary_unary", None) is None


def note_rejection(arguments: Arguments, keywords: Keywords) -> None:
    """For `_reject_rpc`."""
    if request := _by_state.get(arguments[1]):
        request.finish(name_of(arguments[2]))


def note_abort(arguments: Arguments, keywords: Keywords) -> None:
    """For `_abort`, which is called while the handler's exception is handled."""
    if request := _by_state.get(arguments[0]):
        request.status = name_of(arguments[2])
        request.note_exception(sys.exc_info()[1])


def watched(respond: Callable[..., None]) -> Callable[..., None]:
    """Wraps the function that a thread of the pool runs for one request."""

    def respond_in_pool(event: Any, state: Any, *rest: Any) -> None:
        if (request := _by_state.get(state)) is None:
            return respond(event, state, *rest)
        work = _request.start_work(request, request.start)
        try:
            return respond(event, state, *rest)
        finally:
            request.finish(_status(request, fields(state), event))
            _request.end_work(work)

    return respond_in_pool


def _status(request: OpenRequest, state: dict[str, Any], event: Any) -> str:
    if not state.get("statused") and state.get("client") == "cancelled":
        is_late = event.call_details.deadline - wall_time() < DEADLINE_SLACK_SECONDS
        return "DEADLINE_EXCEEDED" if is_late else "CANCELLED"
    if (code := state.get("code")) is not None:  # the handler has set it
        return name_of(code)
    return request.status or "OK"


def name_of(code: object) -> str:
    """`code` is a StatusCode, or its number."""
    codes = sys.modules["grpc"].StatusCode
    number = code if issubclass(type(code), int) else None
    return next((each.name for each in codes if each is code or each.value[0] == number), "UNKNOWN")
