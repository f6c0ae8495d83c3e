"""Whole requests of real apps on real servers, against the apps' and the clients' own clocks."""

import asyncio
import json
import socket
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from wsgiref import simple_server

import apps
import fastapi
import flask
import pytest
import requests
from apps import ROUTES, hosted_wsgi, spin
from support import by_the_clock, hosted, http, scrape, wait_until

import tfmetrics

each_framework = pytest.mark.parametrize("serve", ROUTES, ids=lambda each: each.__name__)
pytestmark = pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")


def next_line():
    return sys._getframe(1).f_lineno + 1


def route_count(watcher):
    return watcher.recorder.observe(0).requests[0]


@pytest.mark.slow
@each_framework
def test_requests_are_counted_by_template_and_status_and_their_data_is_not_kept(
    serve, model, counted, watcher
):
    calls, lines = iter([True, True, False]), []

    def work():
        model()
        if not next(calls):
            lines.append(next_line())
            raise KeyError("hunter2")

    with serve(work) as url:
        codes = [http.get(f"{url}/users/hunter2?a=hunter2").status_code for _ in range(3)]
        codes.append(http.get(f"{url}/hunter2").status_code)
        found = counted(4)
    assert codes == [200, 200, 500, 404]
    route = ROUTES[serve]
    assert found == {(route, "200"): 2, (route, "500"): 1, ("__unmatched__", "404"): 1}
    error = route_count(watcher).latest_error
    assert (error.exception, error.location.line) == ("KeyError", *lines)
    status = tfmetrics.status()
    assert [(each.count, each.errors) for each in status.requests] == [(3, 1), (1, 0)]
    assert (status.workload, status.blind_spots) == ("inference", ())
    assert "hunter2" not in json.dumps(status.as_json()) + str(tfmetrics.render())


@pytest.mark.slow
@by_the_clock
@each_framework
@pytest.mark.parametrize("path", ["users/1", "stream"])
def test_the_parts_of_a_request_are_those_of_its_own_clock(serve, path, model, counted):
    def work():
        spin(0.03)
        started = time.monotonic()
        model(0.06)
        in_model.append(time.monotonic() - started)
        time.sleep(0.09)
        spin(0.01)

    in_model = []
    with serve(work) as url:
        started = time.monotonic()
        for _ in range(4):
            assert http.get(f"{url}/{path}").ok
        seconds = time.monotonic() - started
        counted(4)
    (total,) = tfmetrics.status().requests
    assert sum(total.time.values()) == pytest.approx(total.seconds)
    assert total.seconds == pytest.approx(seconds, rel=0.15)
    assert total.time["model"] == pytest.approx(sum(in_model), rel=0.1)
    assert total.time["python"] == pytest.approx(0.16, rel=0.3)
    assert total.time["waiting"] > 0.36


@pytest.mark.slow
@by_the_clock
@each_framework
def test_python_and_waits_get_their_lines_and_are_not_idle_time(serve, model, counted):
    def work():
        model()
        sum(range(3_000_000))
        time.sleep(0.06)

    first = work.__code__.co_firstlineno
    with serve(work) as url:
        for _ in range(3):
            http.get(f"{url}/users/1")
        before = tfmetrics.status().time
        for _ in range(12):
            http.get(f"{url}/users/1")
        counted(15)
        status = tfmetrics.status()
    top = {each.activity: each.location.line for each in reversed(status.request_lines)}
    assert top == {"python": first + 2, "waiting": first + 3}
    spent = {activity: seconds - before[activity] for activity, seconds in status.time.items()}
    assert spent["idle"] < 0.2 * sum(spent.values())
    assert spent["python"] == pytest.approx(0.8 * status.requests[0].time["python"], rel=0.3)


@pytest.mark.slow
@by_the_clock
def test_an_await_gets_its_line_behind_middleware(counted):
    async def handle(user):
        await asyncio.sleep(0.1)

    with apps._fastapi(handle, None, has_middleware=True) as url:
        for _ in range(5):
            http.get(f"{url}/users/1")
        counted(5)
    line = tfmetrics.status().request_lines[0]
    assert (line.activity, line.location.line) == ("waiting", handle.__code__.co_firstlineno + 1)


@pytest.mark.slow
@by_the_clock
@pytest.mark.parametrize("server", ["uvicorn", "werkzeug"])
def test_the_wait_in_the_servers_queue_is_part_of_a_request(server, model, counted):
    def timed(url):
        return requests.Session().send(requests.Request("GET", url).prepare()).elapsed

    app = flask.Flask(__name__)
    app.get("/users/<user>")(lambda user: model(0.1) or "")
    serving = {
        "uvicorn": lambda: apps.fastapi_async(lambda: model(0.1)),
        "werkzeug": lambda: hosted_wsgi(app, is_threaded=False),
    }
    with serving[server]() as url, ThreadPoolExecutor(6) as clients:
        waits = list(clients.map(timed, [f"{url}/users/1"] * 18))
        counted(18)
    (total,) = tfmetrics.status().requests
    assert total.seconds == pytest.approx(sum(each.total_seconds() for each in waits), rel=0.1)
    assert total.time["waiting"] > 2 * total.time["model"]


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["fastapi", "flask"])
def test_a_client_that_stops_sending_is_not_a_hung_request(framework, watcher):
    async def handle(request: fastapi.Request):
        await request.body()

    def sampled():
        routes = watcher.recorder.observe(0).requests
        return routes and any(state == "client" for state, _ in routes[0].samples) and routes[0]

    asgi, wsgi = fastapi.FastAPI(), flask.Flask(__name__)
    asgi.post("/")(handle)
    wsgi.post("/")(lambda: flask.request.get_data())
    with (
        hosted(asgi) if framework == "fastapi" else hosted_wsgi(wsgi) as url,
        socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as client,
    ):
        client.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\na")
        assert wait_until(sampled).oldest_seconds == 0
        client.sendall(b"b")


def test_routes_are_bounded_and_mounted_apps_keep_their_prefix(counted):
    app, inner = fastapi.FastAPI(), fastapi.FastAPI()
    for number in range(110):
        inner.get(f"/{number}")(lambda: None)
    app.mount("/v1", inner)
    with hosted(app) as url:
        for number in range(110):
            http.get(f"{url}/v1/{number}")
        found = counted(110)
    assert (found["/v1/0", "200"], found["__overflow__", "200"], len(found)) == (1, 10, 101)


def test_our_own_routes_and_server_are_not_the_programs_requests(counted):
    app = fastapi.FastAPI()
    app.include_router(tfmetrics.router())
    app.get("/score")(lambda: None)
    server = tfmetrics.start(port=0)
    with hosted(app) as url:
        scrape(server.url), http.get(f"{server.url}/nothing"), http.get(f"{url}/score")
        assert scrape(f"{url}/metrics")["tfmetrics_requests_in_progress"] == 0
        assert counted(1) == {("/score", "200"): 1}


def test_a_background_task_is_no_part_of_its_request(counted):
    app, may_end = fastapi.FastAPI(), threading.Event()

    @app.get("/")
    def handle(tasks: fastapi.BackgroundTasks):
        tasks.add_task(may_end.wait)

    with hosted(app) as url:
        try:
            http.get(url)
            assert counted(1) == {("/", "200"): 1}
        finally:
            may_end.set()


def test_a_traceback_gains_one_frame_and_stopping_removes_it(session):
    def ours(path):
        async def call():
            scope = {"type": "http", "method": "GET", "path": path, "query_string": b""}
            await app({**scope, "headers": []}, None, lambda message: asyncio.sleep(0))

        with pytest.raises(ZeroDivisionError) as raised:
            asyncio.run(call())
        frames = traceback.extract_tb(raised.tb)
        return sum("/tfmetrics/_instrumentation/" in each.filename for each in frames)

    app = fastapi.FastAPI()
    app.get("/")(lambda: 1 / 0)
    assert ours("/") == 1
    session.stop()
    assert ours("/") == 0
    assert not hasattr(ThreadPoolExecutor.submit, "__wrapped__")


def test_the_queue_is_seen_through_middleware_around_the_app(counted):
    async def outer(scope, receive, send):
        await app(scope, lambda: receive(), lambda message: send(message))

    app = fastapi.FastAPI()
    with hosted(outer) as url:
        http.get(url)
        counted(1)
    assert tfmetrics.status().blind_spots == ()


def test_a_queue_behind_a_unix_socket_is_a_blind_spot():
    app, (near, far) = flask.Flask(__name__), socket.socketpair()
    app.get("/")(lambda: "")
    with near, far:
        app.test_client().get("/", environ_base={"gunicorn.socket": near})
    assert "wait for a free worker" in tfmetrics.status().blind_spots[0]


def test_an_app_of_another_kind_is_a_blind_spot(model):
    def app(environ, start_response):
        model()
        start_response("200 OK", [])
        return []

    def is_noted():
        threading.Thread(target=server.handle_request).start()
        http.get(f"http://127.0.0.1:{server.server_port}")
        return any("Only the model's part" in each for each in tfmetrics.status().blind_spots)

    with simple_server.make_server("127.0.0.1", 0, app) as server:
        wait_until(is_noted)
