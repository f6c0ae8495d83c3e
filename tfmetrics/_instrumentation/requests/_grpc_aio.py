"""The requests of an asyncio gRPC server. It is compiled, so only an interceptor can see them."""

import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any

from tfmetrics._instrumentation.requests import _asgi, _grpc, _request
from tfmetrics._instrumentation.requests._request import OpenRequest


def watched(original: Callable[..., None]) -> Callable[..., None]:
    """Wraps `Server.__init__`."""

    def __init__(self: Any, pool: Any, handlers: Any, interceptors: Any, *rest: Any) -> None:
        sys.modules["grpc.aio._interceptor"].ServerInterceptor.register(_Interceptor)
        original(self, pool, handlers, (_Interceptor(), *(interceptors or ())), *rest)

    return __init__


class _Interceptor:
    """Wraps each handler that is declared with `async def`."""

    async def intercept_service(self, continuation: Any, details: Any) -> Any:
        handler = await continuation(details)
        for name in _grpc.BEHAVIORS if isinstance(handler, tuple) else ():
            behavior = getattr(handler, name)
            begin = functools.partial(_Watching, behavior, details.method, _grpc.is_stream(handler))
            if inspect.iscoroutinefunction(behavior):
                return handler._replace(**{name: _answering(behavior, begin)})
            if inspect.isasyncgenfunction(behavior):
                return handler._replace(**{name: _streaming(behavior, begin)})
        return handler


def _answering(
    behavior: Callable[..., Any], begin: Callable[[Any], "_Watching"]
) -> Callable[..., Any]:
    async def answer(message: Any, context: Any) -> Any:
        with begin(context):
            return await behavior(message, context)

    return answer


def _streaming(
    behavior: Callable[..., Any], begin: Callable[[Any], "_Watching"]
) -> Callable[..., Any]:
    async def stream(message: Any, context: Any) -> AsyncIterator[Any]:
        with begin(context):
            async for response in behavior(message, context):
                yield response

    return stream


class _Watching:
    """gRPC gives each request a task, so the current request needs no resetting."""

    def __init__(self, behavior: object, method: str, is_stream: bool, context: Any) -> None:
        self._context = context
        self._request = request = OpenRequest(None) if _request.is_new_request() else None
        if request:
            request.status = "OK" if is_stream else ""
            request.enter_loop()
            _asgi.note_task(request)
            _request.current.set(request)
            request.set_route(method, _request.definition(behavior))

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._request:
            self._request.note_exception(error)
            self._request.finish(self._status(error))

    def _status(self, error: BaseException | None) -> str:
        if error is not None and not issubclass(type(error), Exception):  # its task is cancelled
            remaining = self._context.time_remaining()
            is_late = remaining is not None and remaining < _grpc.DEADLINE_SLACK_SECONDS
            return "DEADLINE_EXCEEDED" if is_late else "CANCELLED"
        code = _grpc.name_of(self._context.code() or 0)
        return "UNKNOWN" if error is not None and code == "OK" else code
