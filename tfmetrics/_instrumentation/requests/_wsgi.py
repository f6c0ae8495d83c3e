"""The requests of WSGI apps: Flask and Django."""

import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from tfmetrics._instrumentation._probe_spec import Arguments, Keywords
from tfmetrics._instrumentation.requests import _asgi, _request
from tfmetrics._instrumentation.requests._request import OpenRequest
from tfmetrics._introspection._objects import fields
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types._events import NoSubject

_App: TypeAlias = Callable[[Any, Any, Any], Iterable[bytes]]


def watched(call: _App) -> _App:
    """Wraps the `__call__` of an app's class."""

    def __call__(self: Any, environ: Any, start_response: Any) -> Iterable[bytes]:
        if (request := _begin(environ)) is None:
            return call(self, environ, start_response)
        response, work = _ResponseHead(request, start_response), _request.start_work(request)
        try:
            body = call(self, environ, response.start)
        except BaseException as error:
            request.note_exception(error)
            request.finish("500")
            raise
        finally:
            _request.end_work(work)
        if response.has_length or _is_ready(body, environ):
            request.finish(request.status or "500")
            return body
        return _StreamedBody(request, body)

    return __call__


def note_flask_route(arguments: Arguments, keywords: Keywords) -> None:
    """For `Flask.preprocess_request`, which runs before any of the app's own functions."""
    if request := _request.open_request():
        incoming = sys.modules["flask.globals"].request._get_current_object()
        if rule := fields(fields(incoming).get("url_rule")):
            handlers = fields(arguments[0])["view_functions"]
            request.set_route(rule["rule"], _request.definition(handlers.get(rule["endpoint"])))


def note_django_route(subject: NoSubject, arguments: Arguments, match: object) -> None:
    """For `resolve_request`, under WSGI and ASGI."""
    if (request := _request.open_request()) and type(route := fields(match).get("route")) is str:
        _asgi.note_task(request)
        request.set_route(
            "/" + route.removeprefix("^"), _request.definition(fields(match).get("func"))
        )


def note_exception(arguments: Arguments, keywords: Keywords) -> None:
    """For a function that turns its last argument, an exception, into a response."""
    if (request := _request.open_request()) and issubclass(type(arguments[-1]), BaseException):
        request.note_exception(arguments[-1])


def _is_ready(body: object, environ: Any) -> bool:
    """Servers measure a list and send a file in their own way, so they must get these unwrapped."""
    wrapper = environ.get("wsgi.file_wrapper")
    is_file = isinstance(wrapper, type) and issubclass(type(body), wrapper)
    return is_file or hasattr(type(body), "__len__")


def _begin(environ: Any) -> OpenRequest | None:
    try:
        return OpenRequest(_queue_seconds(environ)) if _request.is_new_request() else None
    except Exception as error:
        log_fault("wsgi", "cannot watch a request", error)
        return None


def _queue_seconds(environ: Any) -> float | None:
    if "uwsgi.version" in environ:
        return _request.queue_seconds(sys.modules["uwsgi"].connection_fd())
    connection: socket.socket | None = environ.get("gunicorn.socket") or environ.get(
        "werkzeug.socket"
    )
    return _request.queue_seconds(connection.fileno()) if connection else None


class _ResponseHead:
    """Notes the status, and whether the body is complete already."""

    __slots__ = ("_request", "_start_response", "has_length")

    def __init__(self, request: OpenRequest, start_response: Callable[..., Any]) -> None:
        self._request, self._start_response, self.has_length = request, start_response, False

    def start(self, status: str, headers: list[tuple[str, str]], *rest: Any, **named: Any) -> Any:
        self._request.status = status[:3]
        if type(headers) is list:  # reading an iterator would leave nothing for the server
            self.has_length = any(name.lower() == "content-length" for name, _ in headers)
        return self._start_response(status, headers, *rest, **named)


class _StreamedBody:
    """A body that may be computed while it is sent. The request lasts until its end."""

    def __init__(self, request: OpenRequest, body: Iterable[bytes]) -> None:
        self._request, self._body = request, body
        self._parts: Iterator[bytes] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        work = _request.start_work(self._request)
        try:
            if self._parts is None:
                self._parts = iter(self._body)
            return next(self._parts)
        except StopIteration:
            self._request.finish(self._request.status)
            raise
        except Exception as error:
            self._request.note_exception(error)
            self._request.finish("500")
            raise
        finally:
            _request.end_work(work)

    def __del__(self) -> None:
        """A test's client may drop a response without closing it."""
        self._request.finish(self._request.status)

    def close(self) -> None:
        self._request.finish(self._request.status)
        if hasattr(self._body, "close"):
            self._body.close()
