"""A receiver on OpenTelemetry's protobuf classes gets what /metrics shows."""

import gzip
import itertools
import math
import os
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import prometheus_client
import pytest
from support import TFMETRICS, free_port, metric, scrape, wait_until

import tfmetrics
from tfmetrics import Histogram, Percentiles
from tfmetrics.reader import _registry

service = pytest.importorskip("opentelemetry.proto.collector.metrics.v1.metrics_service_pb2")

FAILURES = "tfmetrics_delivery_failures_total{output=otlp}"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        [sent] = service.ExportMetricsServiceRequest.FromString(body).resource_metrics
        status, answer = self.server.answer
        self.server.requests.append((self.path, self.headers, sent))
        self.send_response(status)
        self.send_header("Content-Type", "application/x-protobuf")
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *args):
        pass


@pytest.fixture
def receiver(monkeypatch):
    for name in list(os.environ):
        if name.startswith("OTEL_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer = [], (200, b"")
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def attributes(message):
    return {each.key: each.value.string_value for each in message.attributes}


def metrics_of(request):
    return {each.name: each for each in request[2].scope_metrics[0].metrics}


def as_series(request):
    """What Prometheus would store, in the form of support.series."""
    found = {}

    def add(name, labels, value):
        text = ",".join(f"{key}={each}" for key, each in sorted(labels.items()))
        found[f"{name}{{{text}}}" if text else name] = value

    for name, each in metrics_of(request).items():
        kind = each.WhichOneof("data")
        for point in getattr(each, kind).data_points:
            labels = attributes(point)
            if kind != "histogram":
                add(name, labels, getattr(point, point.WhichOneof("value")))
                continue
            bounds = [*map(str, point.explicit_bounds), "+Inf"]
            for bound, count in zip(bounds, itertools.accumulate(point.bucket_counts), strict=True):
                add(f"{name}_bucket", {**labels, "le": bound}, count)
            add(f"{name}_count", labels, point.count)
            add(f"{name}_sum", labels, point.sum)
    return found


def test_the_last_delivery_has_the_outcome(receiver, python):
    assert python(f"import tfmetrics; tfmetrics.start(otlp='{receiver.url}'); input()").wait() == 1
    key = "tfmetrics_run_ended{how=exception,outcome=failure}"
    assert as_series(receiver.requests[-1])[key] == 1


def test_every_value_type_arrives_as_metrics_shows_it(receiver, monkeypatch):
    spread = Histogram(7, 900.0, 1, 500, 0, (10.0, 100.0, 1.7e308), (1, 2, 3))
    ranks = Percentiles(4, 10.0, points=((50, 2.0), (99, 4.0)))
    ours = [
        metric("/t/runs", {("a",): 3, ("é\n",): 2**40}, ["key"]),
        metric("/t/level", {(): -4}, kind="gauge"),
        metric("/t/loss", {("a",): 0.25, ("b",): math.inf}, ["key"], "gauge", "double"),
        metric("/t/flag", {(): True}, kind="gauge", value_type="bool"),
        metric("/t/text", {(): 'say "x"'}, kind="gauge", value_type="string"),
        metric(
            "/t/wait_ms", {("a",): spread, ("b",): spread + spread}, ["key"], value_type="histogram"
        ),
        metric("/t/size", {(): ranks}, value_type="percentiles"),
    ]
    monkeypatch.setattr(_registry, "metrics", lambda *_: ours)
    theirs = prometheus_client.CollectorRegistry()
    prometheus_client.Counter("t_user", "Help.", registry=theirs).inc(2)
    prometheus_client.Histogram("t_user_time", "Help.", registry=theirs).observe(0.3)
    prometheus_client.Summary("t_user_size", "Help.", registry=theirs).observe(5)
    prometheus_client.Info("t_user_build", "Help.", registry=theirs).info({"commit": "abc"})
    with tfmetrics.start(0, otlp=receiver.url, registry=theirs, labels={"run": "x"}) as server:
        shown = scrape(server.url)
    first, last = receiver.requests

    def of_the_test(found):
        return {k: v for k, v in found.items() if k.startswith("t_") and "_created" not in k}

    assert of_the_test(as_series(last)) == of_the_test(shown)
    assert as_series(last)["t_wait_seconds_bucket{key=b,le=0.1,run=x}"] == 6
    sent = metrics_of(last)
    assert sent["t_wait_seconds"].histogram.aggregation_temporality == 2  # cumulative
    counters = {name: each.sum for name, each in sent.items() if each.sum.is_monotonic}
    assert {name for name in counters if name.startswith("t_")} == {"t_runs_total", "t_user_total"}
    point = counters["t_user_total"].data_points[0]
    assert 0 < point.start_time_unix_nano < point.time_unix_nano <= time.time_ns()
    assert sent["t_level"].description == "Help. [/t/level]"
    assert [as_series(each)["tfmetrics_delivery_is_last{run=x}"] for each in (first, last)] == [
        0,
        1,
    ]


REAL_JOB = """
import pathlib, sys, tfmetrics
from tfmetrics._cli._demo import job
job.tour(pathlib.Path())
print(tfmetrics.start(0, otlp=sys.argv[1]).url)
sys.stdin.read()
"""


@pytest.mark.slow
def test_tensorflows_own_metrics_arrive_as_metrics_shows_them(receiver, python):
    def of_tensorflow(found):
        return {
            re.sub(r"\ble=([^,}]+)", lambda bound: f"le={float(bound[1])}", key): value
            for key, value in found.items()
            if key.startswith("tensorflow_")
        }

    job = python(REAL_JOB, receiver.url)
    shown = of_tensorflow(scrape(job.url))
    job.succeeds()
    assert len(shown) > 200
    assert of_tensorflow(as_series(receiver.requests[-1])) == shown


def test_the_standard_variables_are_honoured(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "trainer")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=vision")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "api-key=a%20b")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_COMPRESSION", "gzip")
    with tfmetrics.start(otlp=f"{receiver.url}/otlp/") as server:
        assert server.port is None
    path, headers, sent = receiver.requests[0]
    assert path == "/otlp/v1/metrics"
    assert (headers["api-key"], headers["Content-Encoding"]) == ("a b", "gzip")
    assert attributes(sent.resource) == {
        "service.name": "trainer",
        "service.instance.id": f"{socket.gethostname()}:{os.getpid()}",
        "team": "vision",
    }
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    tfmetrics.start(otlp=receiver.url).close()
    assert len(receiver.requests) == 2


REJECTED = service.ExportMetricsServiceResponse(
    partial_success={"rejected_data_points": 2, "error_message": "too old"}
).SerializeToString()


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((503, b""), "HTTP 503"),
        ((401, b"hunter2"), "HTTP 401"),
        ((302, b""), "HTTP 302"),
        ((200, REJECTED), "2 points were rejected: too old"),
    ],
)
def test_failures_are_logged_once_and_counted_and_delivery_resumes(
    receiver, caplog, answer, reason
):
    receiver.answer = answer
    url = receiver.url.replace("//", "//me:hunter2@") + "/v1/metrics"
    with tfmetrics.start(otlp=url, interval=0.01):
        wait_until(lambda: len(receiver.requests) >= 3)
        receiver.answer = (200, b"")
        before = len(receiver.requests)
        wait_until(lambda: len(receiver.requests) >= before + 4)
    counts = [as_series(each)[FAILURES] for each in receiver.requests]
    assert counts[:4] == [0, 1, 2, 3] and counts[-1] == counts[-2]
    assert receiver.requests[0][1]["Authorization"] == "Basic bWU6aHVudGVyMg=="
    [logged] = caplog.messages
    assert logged.endswith(f"{receiver.url}/v1/metrics: OSError: {reason}")


JOB = """
import threading, tfmetrics
from opentelemetry import metrics, trace
before = metrics.get_meter_provider(), trace.get_tracer_provider()
tfmetrics.start(otlp=input(), interval=0.05)
assert before == (metrics.get_meter_provider(), trace.get_tracer_provider())
assert [each.name for each in threading.enumerate() if not each.daemon] == ["MainThread"]
print("ending")
"""


@pytest.mark.parametrize("listens", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_dead_receiver_costs_the_job_one_line(receiver, python, listens):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        job = python(JOB)
        job.tell(f"me:hunter2@127.0.0.1:{silent.getsockname()[1] if listens else free_port()}")
        job.says("ending")
        assert job.wait(8) == 0  # the exporter's own timeout is 10 s
    [line] = job.stderr.splitlines()
    assert "cannot deliver metrics to http://127.0.0.1:" in line and "hunter2" not in line


def test_without_the_extra_the_command_names_it_before_the_job_starts(launch, tmp_path):
    (tmp_path / "opentelemetry.py").touch()  # hides the installed package
    (tmp_path / "job.py").write_text("print('started')")
    command = [*TFMETRICS, "run", f"--otlp=127.0.0.1:{free_port()}", "job.py"]
    job = launch(*command, env={"PYTHONPATH": str(tmp_path)})
    assert (job.wait(), job.stdout) == (2, "")
    assert "pip install 'tfmetrics[otlp]'" in job.stderr
