"""The requests of ASGI apps: FastAPI, Starlette and Django."""

import itertools
import sys
import traceback
from collections.abc import Awaitable, Callable
from types import MethodType
from typing import Any, TypeAlias, cast

from tfmetrics._instrumentation._probe_spec import Arguments, Keywords
from tfmetrics._instrumentation.requests import _request
from tfmetrics._instrumentation.requests._request import OpenRequest
from tfmetrics._introspection._objects import ByIdentity, fields
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types._findings import Location

_Send: TypeAlias = Callable[[Any], Awaitable[None]]
_App: TypeAlias = Callable[[Any, Any, Any, _Send], Awaitable[None]]

_MOST_CALLERS = 30
_CLIENT_LEFT = "499"  # nginx's code for this, which is in common use

_templates = ByIdentity[tuple[object, Location | None]]()  # of routes, with their handlers
fastapi_routes = ByIdentity[None]()  # the probe on their base class skips them


def watched(call: _App) -> _App:
    """Wraps the `__call__` of an app's class."""

    async def __call__(self: Any, scope: Any, receive: Any, send: _Send) -> None:
        if (request := _begin(scope, send)) is None:
            return await call(self, scope, receive, send)
        token, status = _request.current.set(request), _CLIENT_LEFT
        try:
            return await call(self, scope, receive, _watched_send(request, send))
        except Exception as error:
            if request.is_open:
                status = "500"
                request.note_exception(error)
            raise
        finally:
            if request.is_open:
                request.finish(request.status if request.status and status != "500" else status)
            if _request.current.get() is request:  # the collector closes coroutines elsewhere
                _request.current.reset(token)

    return __call__


def note_route(arguments: Arguments, keywords: Keywords) -> None:
    """For `handle` of a route of Starlette or FastAPI."""
    if (request := _request.open_request()) is None:
        return
    route = arguments[0]
    # In newer FastAPI, only this has the prefixes of the routers that include the route.
    included = (extra := arguments[1].get("fastapi")) and extra.get("effective_route_context")
    if included and fields(included).get("original_route") is route:
        route = included
    if (known := _templates.by_id.get(id(route))) is None:
        attributes = fields(route)
        known = attributes.get("path"), _request.definition(attributes.get("endpoint"))
        _templates.set(route, known)
    note_task(request)
    request.set_route(*known)


def note_fastapi_route(arguments: Arguments, keywords: Keywords) -> None:
    if id(arguments[0]) not in fastapi_routes.by_id:
        fastapi_routes.set(arguments[0], None)
    note_route(arguments, keywords)


def note_mount(arguments: Arguments, keywords: Keywords) -> None:
    if (request := _request.open_request()) and not request.route:
        request.prefix += fields(arguments[0]).get("path", "")


def note_task(request: OpenRequest) -> None:
    """Middleware may run the handler in a task of its own."""
    asyncio = request.loop_thread and sys.modules.get("asyncio")
    if asyncio and (loop := asyncio._get_running_loop()) and (task := asyncio.current_task(loop)):
        request.coroutine = task.get_coro()


def _begin(scope: Any, send: object) -> OpenRequest | None:
    try:
        if scope["type"] != "http" or not _request.is_new_request():
            return None
        request = OpenRequest(_queue_seconds(send))
        request.enter_loop()
        return request
    except Exception as error:
        log_fault("asgi", "cannot watch a request", error)
        return None


def _queue_seconds(send: object) -> float | None:
    """ASGI has no way to ask for the socket, but uvicorn's object for the request has it."""
    is_uvicorns = type(send) is MethodType and send.__func__.__module__.startswith("uvicorn.")
    cycle = cast(MethodType, send).__self__ if is_uvicorns else _calling_cycle()
    if (transport := getattr(cycle, "transport", None)) is None:
        return None
    descriptor = socket.fileno() if (socket := transport.get_extra_info("socket")) else -1
    return _request.queue_seconds(descriptor) if descriptor >= 0 else 0.0  # its client has left


def _calling_cycle() -> object:
    """For when `send` has been wrapped, as by FastAPI's telemetry or by Sentry."""
    for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe()), _MOST_CALLERS):
        if frame.f_code.co_name == "run_asgi" and "/uvicorn/" in frame.f_code.co_filename:
            return frame.f_locals.get("self")
    return None


def _watched_send(request: OpenRequest, send: _Send) -> _Send:
    """It returns the server's awaitable, so that it adds no frame while the message is sent."""

    def watched_send(message: Any) -> Awaitable[None]:
        kind = message.get("type") if type(message) is dict else None
        if kind == "http.response.start":
            status = message.get("status")
            request.status = str(int.__int__(status)) if isinstance(status, int) else "500"
            if request.status[0] == "5":  # an error's handler sends its response in `except`
                request.note_exception(sys.exc_info()[1])
        elif kind == "http.response.body" and not message.get("more_body"):
            request.finish(request.status)  # background tasks may follow
        return send(message)

    return watched_send
