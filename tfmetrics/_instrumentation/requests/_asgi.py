"""The requests of ASGI apps: FastAPI, Starlette and Django."""

import sys
from collections.abc import Awaitable, Callable
from types import MethodType
from typing import Any, TypeAlias

from tfmetrics._instrumentation._probe_spec import Arguments, Keywords
from tfmetrics._instrumentation.requests import _request
from tfmetrics._instrumentation.requests._request import OpenRequest
from tfmetrics._introspection._objects import fields
from tfmetrics._runtime._faults import log_fault
from tfmetrics._runtime._unpatched import get_ident

_Send: TypeAlias = Callable[[Any], Awaitable[None]]
_App: TypeAlias = Callable[[Any, Any, Any, _Send], Awaitable[None]]

_CLIENT_LEFT = "499"  # nginx's code for this, which is in common use


def watched(call: _App) -> _App:
    """Wraps the `__call__` of an app's class."""

    async def __call__(self: Any, scope: Any, receive: Any, send: _Send) -> None:
        if (request := _begin(scope, receive, send)) is None:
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
            request.finish(request.status if request.status and status != "500" else status)
            if _request.current.get() is request:  # the collector closes coroutines elsewhere
                _request.current.reset(token)

    return __call__


def note_route(arguments: Arguments, keywords: Keywords) -> None:
    """For `handle` of a route of Starlette or FastAPI."""
    if (request := _request.open_request()) and not request.route:
        route, scope = fields(arguments[0]), arguments[1]
        # In newer FastAPI, only this has the prefixes of the routers that include the route.
        included = fields(scope.get("fastapi", {}).get("effective_route_context"))
        included = included if included.get("original_route") is arguments[0] else {}
        note_task(request)
        request.set_route(included.get("path") or route.get("path"), route.get("endpoint"))


def note_mount(arguments: Arguments, keywords: Keywords) -> None:
    if (request := _request.open_request()) and not request.route:
        request.prefix += fields(arguments[0]).get("path", "")


def note_task(request: OpenRequest) -> None:
    """Middleware may run the handler in a task of its own."""
    asyncio = sys.modules.get("asyncio")
    if asyncio and (loop := asyncio._get_running_loop()) and (task := asyncio.current_task(loop)):
        request.coroutine = task.get_coro()


def _begin(scope: Any, receive: object, send: object) -> OpenRequest | None:
    try:
        if scope["type"] != "http" or not _request.is_new_request():
            return None
        request = OpenRequest(_queue_seconds(receive, send))
        request.loop_thread = get_ident()
        request.enter_thread(request.loop_thread)
        note_task(request)
        return request
    except Exception as error:
        log_fault("asgi", "cannot watch a request", error)
        return None


def _queue_seconds(*channels: object) -> float | None:
    """ASGI has no way to ask for the socket, but uvicorn's channels lead to it."""
    for each in channels:
        if type(each) is MethodType and type(each.__self__).__module__.startswith("uvicorn."):
            transport = fields(each.__self__).get("transport")
            socket = transport and transport.get_extra_info("socket")
            # That of a client who has left is closed, and has no descriptor.
            return _request.queue_seconds(socket.fileno()) if socket and socket.fileno() >= 0 else 0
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
