"""The routes and the limits of a running server."""

import concurrent.futures
import contextlib
import re
import socket
import threading
import time

import fastapi
import prometheus_client
import pytest
from prometheus_client.metrics_core import GaugeMetricFamily
from support import OPENMETRICS, hosted, http, scrape, series, status_of, wait_until

import tfmetrics
from tfmetrics.exporter.http import _batching, _event_loop, _guard, _server

TEXT = "text/plain; version=0.0.4; charset=utf-8"
OPEN = "application/openmetrics-text; version=1.0.0; charset=utf-8"
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"
LAST_REQUEST = b"GET /metrics HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"


class Probe:
    """A registry that notes when each collection begins, and can hold one up."""

    def __init__(self, padding=0):
        self.begun, self.open, self.padding = [], threading.Event(), "x" * padding
        self.open.set()

    def collect(self):
        self.begun.append(time.monotonic())
        self.open.wait(60)
        yield GaugeMetricFamily("begun", f"When.{self.padding}", self.begun[-1])


@pytest.fixture
def server():
    with tfmetrics.start(0) as running:
        yield running


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


def until_closed(connection):
    received = b""
    with connection, contextlib.suppress(ConnectionResetError):
        while chunk := connection.recv(1 << 20):
            received += chunk
    return received


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("", TEXT),
        ("*/*", TEXT),
        ("text/html,application/xml;q=0.9,*/*;q=0.8", TEXT),
        ("application/openmetrics-text;version=1.0.0,application/openmetrics-text;version=0.0.1;"
         "q=0.75,text/plain;version=0.0.4;q=0.5,*/*;q=0.1", OPEN),
        ("application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;escaping=allow-utf-8;"
         "q=0.6,text/plain;version=1.0.0;q=0.4,*/*;q=0.2", OPEN),
        ("application/openmetrics-text;q=0.2, text/plain;q=0.9", TEXT),
        ("application/openmetrics-text;q=0", TEXT),
        ("application/openmetrics-text;version=2.0.0", TEXT),
        ("application/openmetrics-text;q=nan;;=,", TEXT),
    ],
)  # fmt: skip
def test_the_format_is_negotiated(server, accept, expected):
    response = http.get(server.url, headers={"Accept": accept})
    assert response.headers["Content-Type"] == expected
    assert "process_open_fds" in series(response.content, expected == OPEN)


@pytest.mark.parametrize(
    ("offer", "encoding"), [("gzip, br", "gzip"), ("gzip;q=0", None), ("", None)]
)
def test_gzip_is_negotiated(server, offer, encoding):
    response = http.get(server.url, headers={"Accept-Encoding": offer})
    assert response.headers.get("Content-Encoding") == encoding
    assert "tfmetrics_scrape_duration_seconds" in series(response.content)


def test_routes(server):
    base = server.url.removesuffix("/metrics")
    assert base == f"http://127.0.0.1:{server.port}"
    codes = {route: http.get(base + route).status_code for route in ("/healthz", "/", "/docs")}
    assert codes == {"/healthz": 200, "/": 200, "/docs": 404}
    assert status_of(server.url)["processes"][0]["up"]


def test_starting_twice_gives_the_same_server_until_it_is_closed():
    with tfmetrics.start(0, include=["*"]) as first:
        assert tfmetrics.start(port=0, include=("*",)) is first
    first.close()
    with pytest.raises(ConnectionRefusedError):
        connect(first)
    with tfmetrics.start(first.port, include=["*"]) as second:
        assert scrape(second.url)


def test_a_taken_port_raises_and_leaves_nothing_running(server):
    threads = set(threading.enumerate())
    with pytest.raises(OSError, match=f"127.0.0.1:{server.port}") as caught:
        tfmetrics.start(server.port)
    assert isinstance(caught.value, tfmetrics.Error)
    assert set(threading.enumerate()) <= threads


def test_the_router_and_the_app_work_in_the_users_own_server():
    app = fastapi.FastAPI()
    app.include_router(tfmetrics.router(labels={"via": "router"}))
    app.mount("/inner", tfmetrics.create_app(labels={"via": "app"}))
    with hosted(app) as base:
        page = scrape(f"{base}/metrics", allow_redirects=False)
        assert "tfmetrics_scrape_duration_seconds{via=router}" in page
        assert "tfmetrics_scrape_duration_seconds{via=app}" in scrape(f"{base}/inner/metrics")
        assert "findings" in status_of(f"{base}/inner/metrics")


def test_a_collector_of_ours_in_the_registry_is_not_written_twice():
    registry = prometheus_client.CollectorRegistry()
    registry.register(tfmetrics.Collector())
    through_client = series(prometheus_client.generate_latest(registry))
    extra = series(tfmetrics.render(registry=registry)).keys() - through_client.keys()
    assert "tfmetrics_source_up{source=registry}" in through_client
    assert extra == {"tfmetrics_source_up{source=prometheus_client}"}


def test_scrapes_share_spaced_collections_and_none_gets_older_data():
    def fetch(number):
        arrival = time.monotonic()
        return arrival, scrape(server.url, headers=OPENMETRICS if number % 2 else {})["begun"]

    probe = Probe()
    with (
        tfmetrics.start(0, registry=probe) as server,
        concurrent.futures.ThreadPoolExecutor(16) as pool,
    ):
        results = list(pool.map(fetch, range(160)))
    assert all(arrival <= begun for arrival, begun in results)
    assert len(probe.begun) < 120
    gaps = [later - earlier for earlier, later in zip(probe.begun, probe.begun[1:], strict=False)]
    assert min(gaps) >= _batching.PAUSE_SECONDS


def test_stalled_and_vanishing_clients_hold_nothing_up(caplog):
    probe = Probe(padding=20_000_000)  # more than the kernel buffers
    with (
        tfmetrics.start(0, registry=probe) as server,
        connect(server) as deaf,
        connect(server) as slow,
    ):
        deaf.sendall(REQUEST * 3)
        slow.sendall(REQUEST[:10])
        wait_until(lambda: len(probe.begun) == 1)
        probe.open.clear()
        with connect(server) as gone:
            gone.sendall(REQUEST)
            wait_until(lambda: len(probe.begun) == 2)
        assert http.get(server.url.replace("metrics", "healthz")).ok
        probe.padding = ""
        probe.open.set()
        assert scrape(server.url)["begun"] == probe.begun[2]
    assert caplog.records == []


def test_connections_past_the_limit_are_refused_until_one_leaves(server):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(connect(server)) for _ in range(_event_loop.MAX_CONNECTIONS)]
        assert until_closed(connect(server)).startswith(b"HTTP/1.1 503")
        held[0].close()
        wait_until(lambda: http.get(server.url).ok)


@pytest.mark.parametrize(("ending", "code"), [(b"\r\n\r\n", b"431"), (b"", b"400")])
def test_a_head_past_the_limit_is_refused(server, ending, code):
    connection = connect(server)
    connection.sendall(REQUEST[:-2] + b"X: " + b"x" * (_guard.MAX_HEADER_BYTES + 1) + ending)
    assert until_closed(connection).startswith(b"HTTP/1.1 " + code)


@pytest.mark.parametrize("sent", [b"", REQUEST[:10], REQUEST, REQUEST + REQUEST[:10]])
def test_an_idle_client_is_dropped(monkeypatch, sent):
    monkeypatch.setattr(_server, "IDLE_SECONDS", 0.2)
    with tfmetrics.start(0) as server:
        connection = connect(server)
        connection.sendall(sent)
        assert until_closed(connection).count(b"HTTP/1.1 200") == sent.count(REQUEST)


@pytest.mark.parametrize(
    ("sent", "codes"),
    [
        (REQUEST.replace(b"GET", b"HEAD") + LAST_REQUEST, [200, 200]),
        (b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 3\r\n\r\nabc" + LAST_REQUEST, [405, 200]),
        (b"GET /%68ealthz HTTP/1.0\r\n\r\n" + REQUEST, [200]),  # HTTP/1.0 closes after one
        (REQUEST + b"\x16\x03\x01 not HTTP\r\n\r\n" + REQUEST, [200, 400]),
    ],
)
def test_requests_on_one_connection_are_answered_in_turn(server, caplog, sent, codes):
    connection = connect(server)
    connection.sendall(sent)
    received = until_closed(connection)
    assert list(map(int, re.findall(rb"HTTP/1.1 (\d+)", received))) == codes
    assert received.count(b"# TYPE tfmetrics_build_info") <= 1
    assert caplog.records == []


@pytest.mark.slow
def test_a_client_that_reads_slowly_gets_the_whole_answer(monkeypatch):
    monkeypatch.setattr(_server, "IDLE_SECONDS", 1)
    with tfmetrics.start(0, registry=Probe(padding=40_000_000)) as server:
        received = 0
        with http.get(server.url, stream=True, headers={"Accept-Encoding": ""}) as response:
            for chunk in response.iter_content(1_000_000):
                received += len(chunk)
                time.sleep(0.1)
    assert received > 40_000_000


def test_a_client_that_does_not_read_is_dropped(monkeypatch):
    monkeypatch.setattr(_server, "IDLE_SECONDS", 0.2)
    probe = Probe(padding=20_000_000)
    with tfmetrics.start(0, registry=probe) as server:
        connection = connect(server)
        connection.sendall(REQUEST)
        wait_until(lambda: probe.begun and not server._outputs["port"]._listener.connections())
        assert len(until_closed(connection)) < 20_000_000


@pytest.mark.slow
def test_prometheus_stores_values_known_in_advance(python, prometheus):
    job = python(
        r"""
        import tfmetrics
        server = tfmetrics.start(0, labels={"team": 'a "b"\\'})
        import tensorflow as tf
        with tf.io.TFRecordWriter("data") as writer:
            for _ in range(10):
                writer.write(b"x" * 100)
        list(tf.data.TFRecordDataset("data"))
        compiled = tf.function(lambda x: x + 1, jit_compile=True)
        for size in (1, 2, 3, 3):
            compiled(tf.ones([size]))
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            for _ in range(7):
                session.run(tf.constant(1))
        buckets = tfmetrics.ExponentialBuckets(1000, 10, 2)
        tfmetrics.Sampler("/my/wait_usecs", buckets, "Help.").get_cell().add(5000)
        tfmetrics.StringGauge("/my/state", "Help.").get_cell().set(b'caf\xe9\n')
        print(server.url)
        input()
        """
    )
    target = job.url.split("/")[2]
    query = prometheus({"job_name": "tensorflow", "static_configs": [{"targets": [target]}]})
    wait_until(lambda: query("up == 1"))
    for expression, value in {
        'tensorflow_data_bytes_read_total{name="TFRecord"}': 1000,
        "tensorflow_core_xla_compilations_total": 3,
        r'tensorflow_core_graph_runs_total{team="a \"b\"\\"}': 7,
        "tensorflow_core_graph_run_duration_seconds_count": 7,
        'tfmetrics_function_traces_total{function="<lambda>"}': 3,
        'my_wait_seconds_bucket{le="0.001"}': 0,
        'my_wait_seconds_bucket{le="0.01"}': 1,
        "my_wait_seconds_sum": 0.005,
        r'my_state_info{value="caf\\xe9\n"}': 1,
    }.items():
        assert [found for _, found in query(expression)] == [value], expression
    if "/tensorflow/core/xla_compilation_end_time" in " ".join(tfmetrics.snapshot()):  # from 2.22
        assert query("abs(tensorflow_core_xla_compilation_end_timestamp_seconds - time()) < 300")


def test_stop_closes_every_server():
    servers = [tfmetrics.start(0, labels={"copy": name}) for name in "ab"]
    tfmetrics.stop()
    for server in servers:
        with pytest.raises(ConnectionRefusedError):
            connect(server)
