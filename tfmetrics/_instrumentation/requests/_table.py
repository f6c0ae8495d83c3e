"""Every function of a web framework or a pool that tfmetrics wraps."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tfmetrics._instrumentation._probe_spec import Arguments, Keywords, ProbeSpec
from tfmetrics._instrumentation.requests import _asgi, _grpc, _grpc_aio, _request, _wsgi
from tfmetrics._types._events import NoSubject


def _wrap(module: str, name: str, wrapper: Callable[[Any], Any]) -> ProbeSpec[Any]:
    return ProbeSpec(module, name, "request", wrapper=wrapper, is_optional=True)


def _before(module: str, name: str, hook: Callable[[Arguments, Keywords], None]) -> ProbeSpec[Any]:
    return ProbeSpec(module, name, "request", get_subject=hook, is_optional=True)


def _after(
    module: str, name: str, hook: Callable[[NoSubject, Arguments, Any], None]
) -> ProbeSpec[Any]:
    return ProbeSpec(module, name, "request", subject="", on_return=hook, is_optional=True)


def _watched_submit(original: Callable[..., Any]) -> Callable[..., Any]:
    def submit(self: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A subclass may pickle the function, or read its attributes.
        is_plain = type(self) is sys.modules["concurrent.futures.thread"].ThreadPoolExecutor
        return original(self, _request.for_other_thread(fn) if is_plain else fn, *args, **kwargs)

    return submit


def _watched_run_sync(original: Callable[..., Any]) -> Callable[..., Any]:
    def run_sync(func: Any, *args: Any, **kwargs: Any) -> Any:
        return original(_request.for_other_thread(func), *args, **kwargs)

    return run_sync


_DJANGO, _GRPC = "django.core.handlers.", "grpc._server"
SERVERS = (
    _wrap("starlette.applications", "Starlette.__call__", _asgi.watched),
    replace(
        _before("starlette.routing", "Route.handle", _asgi.note_route),
        known_subjects=_asgi.fastapi_routes.by_id,
    ),
    _before("starlette.routing", "Mount.handle", _asgi.note_mount),
    _before("fastapi.routing", "APIRoute.handle", _asgi.note_fastapi_route),
    _wrap("flask.app", "Flask.__call__", _wsgi.watched),
    _before("flask.app", "Flask.preprocess_request", _wsgi.note_flask_route),
    _before("flask.app", "Flask.handle_user_exception", _wsgi.note_exception),
    _wrap(_DJANGO + "wsgi", "WSGIHandler.__call__", _wsgi.watched),
    _wrap(_DJANGO + "asgi", "ASGIHandler.__call__", _asgi.watched),
    _after(_DJANGO + "base", "BaseHandler.resolve_request", _wsgi.note_django_route),
    _before(_DJANGO + "exception", "response_for_exception", _wsgi.note_exception),
    _after(_GRPC, "_find_method_handler", _grpc.note_arrival),
    _before(_GRPC, "_reject_rpc", _grpc.note_rejection),
    _before(_GRPC, "_abort", _grpc.note_abort),
    _wrap(_GRPC, "_unary_response_in_pool", _grpc.watched),
    _wrap(_GRPC, "_stream_response_in_pool", _grpc.watched),
    _wrap("grpc.aio._server", "Server.__init__", _grpc_aio.watched),
)
# These are installed at the first request, so that a training job's pools are left alone.
POOLS = (
    _wrap("concurrent.futures.thread", "ThreadPoolExecutor.submit", _watched_submit),
    _wrap("anyio.to_thread", "run_sync", _watched_run_sync),
)
