"""The same few routes in each framework, on a real server."""

import asyncio
import contextlib
import threading
import time
import types

import fastapi
import flask
from starlette.responses import StreamingResponse
from support import hosted
from werkzeug.serving import make_server


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


@contextlib.contextmanager
def hosted_wsgi(app, is_threaded=True):
    server = make_server("127.0.0.1", 0, app, is_threaded)
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()
        server.server_close()


def _stream(work):
    yield "a"
    work()
    yield "b"


def _fastapi(handler, work, has_middleware=False):
    app, included = fastapi.FastAPI(), fastapi.APIRouter()
    included.get("/{user}")(handler)
    app.include_router(included, prefix="/users")
    app.get("/stream")(lambda: StreamingResponse(_stream(work)))

    async def passes_on(request, call_next):
        return await call_next(request)

    if has_middleware:
        app.middleware("http")(passes_on)
    return hosted(app)


def fastapi_def(work):
    return _fastapi(lambda user: work(), work)


def fastapi_async(work):
    async def handle(user):
        work()

    return _fastapi(handle, work, has_middleware=True)


def fastapi_executor(work):
    async def handle(user):
        await asyncio.get_running_loop().run_in_executor(None, work)

    return _fastapi(handle, work)


def flask_threads(work):
    app = flask.Flask(__name__)
    app.add_url_rule("/users/<user>", "user", lambda user: work() or "")
    app.add_url_rule("/stream", "stream", lambda: _stream(work))
    return hosted_wsgi(app)


def _django(work):
    import django
    from django import http, urls
    from django.conf import settings

    if not settings.configured:
        settings.configure(ALLOWED_HOSTS=["127.0.0.1"], LOGGING_CONFIG=None, SECRET_KEY="none")
        django.setup()
    settings.ROOT_URLCONF = routes = types.ModuleType("routes")
    routes.urlpatterns = [
        urls.path("users/<user>", lambda request, user: work() or http.HttpResponse()),
        urls.path("stream", lambda request: http.StreamingHttpResponse(_stream(work))),
    ]


def django_wsgi(work):
    from django.core.handlers.wsgi import WSGIHandler

    _django(work)
    return hosted_wsgi(WSGIHandler())


def django_asgi(work):
    from django.core.handlers.asgi import ASGIHandler

    _django(work)
    return hosted(ASGIHandler())


ROUTES = {
    fastapi_def: "/users/{user}",
    fastapi_async: "/users/{user}",
    fastapi_executor: "/users/{user}",
    flask_threads: "/users/<user>",
    django_wsgi: "/users/<user>",
    django_asgi: "/users/<user>",
}
