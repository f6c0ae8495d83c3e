"""A receiver on OpenTelemetry's protobuf classes gets what /metrics shows."""

import gzip
import itertools
import math
import os
import re
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import prometheus_client
import pytest
from support import TFMETRICS, free_port, metric, outside, scrape, wait_until

import tfmetrics
from tfmetrics import Histogram, Percentiles
from tfmetrics.reader import _registry

service = pytest.importorskip("opentelemetry.proto.collector.metrics.v1.metrics_service_pb2")

FAILURES = "tfmetrics_delivery_failures_total{output=otlp}"
NO_RECORDED_VALUE = 1


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        [sent] = service.ExportMetricsServiceRequest.FromString(body).resource_metrics
        refused = self.server.refuses_nan and re.search("(?m): (nan|-?inf)$", str(sent))
        status, answer = (400, b"") if refused else self.server.answer
        if not refused:
            self.server.requests.append((self.path, self.headers, sent))
        self.send_response(status)
        self.send_header("Content-Type", "application/x-protobuf")
        self.end_headers()
        self.wfile.write(answer)

    def do_CONNECT(self):
        """As a proxy, with the receiver at the other end of its tunnel."""
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection.dup(), server_side=True) as tunnel:
            Handler(tunnel, self.client_address, self.server)

    def log_message(self, *args):
        pass


@pytest.fixture
def receiver(monkeypatch):
    for name in list(os.environ):
        if name.startswith("OTEL_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer, server.refuses_nan = [], (200, b""), False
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
            if point.flags == NO_RECORDED_VALUE:
                add(name, labels, "gone")
                continue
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
        ((503, b""), "Busy: HTTP 503"),
        ((401, b"hunter2"), "Refused: HTTP 401"),
        ((302, b""), "Refused: HTTP 302"),
        (
            (400, b"\x08\x03\x12\x09no tenant"),
            "Refused: HTTP 400: no tenant",
        ),  # a google.rpc.Status
        ((400, b"not protobuf"), "Refused: HTTP 400: not protobuf"),
        ((200, b"not protobuf"), "OSError: HTTP 200, but the response is not valid OTLP"),
        ((200, REJECTED), "OSError: 2 points were rejected: too old"),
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
    assert logged.endswith(f"{receiver.url}/v1/metrics: {reason}")


def test_a_series_that_has_gone_is_marked_until_the_mark_has_arrived(receiver, python):
    finding = "tfmetrics_finding_active{kind=loss_not_finite,severity=critical,subject=loss}"

    def sent():
        return [as_series(each).get(finding) for each in receiver.requests.copy()]

    code = """
        import sys, tfmetrics
        tfmetrics.start(otlp=sys.argv[1], interval=0.05)
        for line in sys.stdin:
            tfmetrics.record_step(loss=float(line))
        """
    job = python(code, receiver.url)
    job.tell("nan")
    wait_until(lambda: 1 in sent())
    receiver.answer = (500, b"")
    job.tell("1")
    wait_until(lambda: sent().count("gone") >= 2)
    receiver.answer = (200, b"")
    wait_until(lambda: sent()[-1] is None)
    assert [value for value, _ in itertools.groupby(sent())][-3:] == [1, "gone", None]


def test_a_histogram_that_has_gone_keeps_its_bounds(receiver):
    theirs = prometheus_client.CollectorRegistry()
    waits = prometheus_client.Histogram("t_wait", "Help.", registry=theirs, buckets=[1, 2])
    with tfmetrics.start(otlp=receiver.url, registry=theirs):
        wait_until(lambda: receiver.requests)
        theirs.unregister(waits)
    [point] = metrics_of(receiver.requests[-1])["t_wait"].histogram.data_points
    assert (point.flags, point.explicit_bounds) == (NO_RECORDED_VALUE, [1, 2])


def test_a_receiver_that_refuses_nan_gets_the_rest_and_the_finding(receiver, python):
    receiver.refuses_nan = True
    code = """
        import sys, prometheus_client, tfmetrics
        tfmetrics.start(otlp=sys.argv[1], interval=0.1)
        prometheus_client.Histogram("t_wait", "Help.").observe(float("inf"))
        tfmetrics.record_step(loss=float("nan"), accuracy=0.5)
        sys.stdin.read()
        """
    job = python(code, receiver.url)
    wait_until(
        lambda: any(
            "tfmetrics_finding_active" in metrics_of(each) for each in receiver.requests[-1:]
        )
    )
    [line] = job.succeeds().stderr.splitlines()
    assert line.endswith("refuses NaN or infinity, so those values are left out")
    last = as_series(receiver.requests[-1])
    values = [last[f"tfmetrics_model_value{{name={n},phase=train}}"] for n in ("loss", "accuracy")]
    assert values == ["gone", 0.5]
    assert (last["tfmetrics_delivery_is_last"], last["t_wait_count"], last[FAILURES]) == (1, 1, 0)


def test_workers_that_inherit_one_instance_id_write_different_series(receiver, python):
    code = "import sys, tfmetrics; tfmetrics.start(otlp=sys.argv[1]); print('up'); sys.stdin.read()"
    env = {"OTEL_RESOURCE_ATTRIBUTES": f"service.instance.id={receiver.url}"}
    workers = [python(code, receiver.url, env=env) for _ in range(2)]
    for step in (lambda each: each.says("up"), lambda each: each.succeeds()):
        list(map(step, workers))
    # As on another host, where no number is taken.
    python(code, receiver.url, env=env | {"SLURM_PROCID": "3"}).succeeds()
    written = {
        (attributes(each[2].resource)["service.instance.id"].removeprefix(receiver.url), key)
        for each in receiver.requests
        for key in as_series(each)
        if key.startswith(name := "tfmetrics_delivery_is_last")
    }
    assert written == {("", name), ("/1", name), ("", name + "{rank=3}")}


@pytest.mark.parametrize("excepted", ["", "127.0.0.1", "127.0.0.0/8"])
def test_a_proxy_is_used_unless_the_receiver_is_excepted(receiver, monkeypatch, excepted):
    monkeypatch.setenv("HTTP_PROXY", receiver.url.replace("http://", "me:x@"))
    monkeypatch.setenv("NO_PROXY", excepted)
    tfmetrics.start(otlp=receiver.url).close()
    path, headers, _ = receiver.requests[0]
    through_proxy = (f"{receiver.url}/v1/metrics", "Basic bWU6eA==")
    expected = ("/v1/metrics", None) if excepted else through_proxy
    assert (path, headers["Proxy-Authorization"]) == expected


def test_a_client_certificate_is_shown_through_a_proxys_tunnel(receiver, monkeypatch, tmp_path):
    subprocess.run(
        [outside("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=a",
         "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"],
        cwd=tmp_path, check=True, capture_output=True,
    )  # fmt: skip
    receiver.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "cert.pem")
    receiver.tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    receiver.tls.verify_mode = ssl.CERT_REQUIRED
    files = {"CERTIFICATE": "cert", "CLIENT_CERTIFICATE": "cert", "METRICS_CLIENT_KEY": "key"}
    for name, file in files.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", f"{tmp_path}/{file}.pem")
    monkeypatch.setenv("HTTPS_PROXY", receiver.url)
    tfmetrics.start(otlp=f"https://127.0.0.1:{free_port()}").close()
    assert [path for path, *_ in receiver.requests] == ["/v1/metrics"] * 2


@pytest.mark.parametrize(("name", "text"), [("COMPRESSION", "zip"), ("TIMEOUT", "-1")])
def test_a_wrong_variable_is_an_error(receiver, monkeypatch, name, text):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", text)
    with pytest.raises(tfmetrics.ConfigError, match=f"the {name.lower()} must be"):
        tfmetrics.start(otlp=receiver.url)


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
        assert job.wait(8) == 0  # a request's own timeout is 10 s
    [line] = job.stderr.splitlines()
    assert "cannot deliver metrics to http://127.0.0.1:" in line and "hunter2" not in line


def test_without_the_extra_the_command_names_it_before_the_job_starts(launch, tmp_path):
    (tmp_path / "opentelemetry.py").touch()  # hides the installed package
    (tmp_path / "job.py").write_text("print('started')")
    command = [*TFMETRICS, "run", f"--otlp=127.0.0.1:{free_port()}", "job.py"]
    job = launch(*command, env={"PYTHONPATH": str(tmp_path)})
    assert (job.wait(), job.stdout) == (2, "")
    assert "pip install 'tfmetrics[otlp]'" in job.stderr
