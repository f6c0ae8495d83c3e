"""A server sends the same response whether or not its app is watched."""

import contextlib
import io
import threading
from wsgiref import simple_server

import flask
import gevent
import pytest
from gevent import pywsgi
from support import http


@contextlib.contextmanager
def wsgiref(app):
    with simple_server.make_server("127.0.0.1", 0, app) as server:
        thread = threading.Thread(target=server.handle_request)
        thread.start()
        yield lambda: http.get(f"http://127.0.0.1:{server.server_port}")
        thread.join()


@contextlib.contextmanager
def gevent_server(app):
    server = pywsgi.WSGIServer(("127.0.0.1", 0), app, log=None)
    server.start()
    url = f"http://127.0.0.1:{server.server_port}"
    try:
        yield lambda: gevent.get_hub().threadpool.apply(http.get, [url])
    finally:
        server.stop()
        gevent.get_hub().destroy()


BODIES = {
    "list": lambda: [b"one"],
    "tuple": lambda: (b"one", b"two"),
    "generator": lambda: (part for part in (b"one", b"two")),
    "file": lambda: io.BytesIO(b"one\ntwo"),
}


@pytest.mark.parametrize(
    ("serve", "headers"), [(wsgiref, list), (gevent_server, list), (gevent_server, iter)]
)
@pytest.mark.parametrize("body", BODIES)
def test_the_response_of_middleware_is_unchanged(serve, headers, body, counted):
    def middleware(environ, start_response):
        start_response("200 OK", headers([("Content-Type", "text/plain")]))
        return BODIES[body]()

    def response_of(app):
        with serve(app) as get:
            response = get()
        del response.headers["Date"]
        return response.status_code, response.headers, response.content

    app = flask.Flask(__name__)
    app.wsgi_app = middleware
    assert response_of(app) == response_of(middleware)
    assert counted(1) == {("__unmatched__", "200"): 1}
