"""gevent or eventlet may patch the standard library before we start, or after."""

import http.server
import os
import ssl
import subprocess
import threading

import pytest
from support import free_port, outside, scrape, series, status_of, wait_until

# The hub is in use, and then blocked for as long as the test scrapes.
WORK = """
    import asyncio, gevent, signal, sys, threading, time
    async def main():
        await asyncio.sleep(0.01)
        return "asyncio ran"
    print(asyncio.run(main()), gevent.spawn(time.sleep, 0.01).get())
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []), threading.active_count())
    print("working", flush=True)
    sys.stdin.read()
"""
PATCH = """
    from gevent import monkey
    monkey.patch_all()
"""
START = """
    import sys, tfmetrics
    print(tfmetrics.start(0, textfile="job.prom").url, file=sys.stderr)
"""


def is_served(job):
    job.says("working")
    return scrape(job.url) and status_of(job.url)["findings"] == []


def last_flag(folder):
    found = series((folder / "job.prom").read_bytes())
    return found["tfmetrics_delivery_is_last{textfile=job.prom}"]


def test_patching_after_we_start(pair, tmp_path):
    jobs = pair(PATCH + WORK, "--port=0", "--textfile=job.prom")
    assert is_served(jobs.hosting)
    assert jobs.compare() == []
    assert last_flag(tmp_path) == 1


def test_eventlets_patching_before_we_start(python, tmp_path):
    patch = """
    import eventlet
    eventlet.monkey_patch()
    """
    work = WORK.replace("gevent.spawn(time.sleep, 0.01).get()", "time.sleep(0.01)")
    hosting, alone = python(patch + START + work), python(patch + work)
    assert is_served(hosting)
    assert hosting.succeeds().stdout == alone.succeeds().stdout
    assert last_flag(tmp_path) == 1


def test_patching_before_we_start(python, tmp_path):
    hosting, alone = python(PATCH + START + WORK), python(PATCH + WORK)
    assert is_served(hosting)
    assert hosting.succeeds().stdout == alone.succeeds().stdout
    assert hosting.stderr == f"{hosting.url}\n{alone.stderr}"
    assert last_flag(tmp_path) == 1


def test_the_job_can_use_https_though_otlp_has_imported_its_libraries(pair):
    code = """
    import urllib3
    print(urllib3.util.create_urllib3_context().minimum_version)
    """
    jobs = pair(PATCH + code, f"--otlp=127.0.0.1:{free_port()}")
    [fault] = jobs.compare()
    assert "cannot deliver" in fault


@pytest.fixture
def tls_gateway(tmp_path):
    """Its URL, and the bodies that it has been sent."""
    subprocess.run(
        [outside("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=a",
         "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"],
        cwd=tmp_path, check=True, capture_output=True,
    )  # fmt: skip
    bodies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

        do_POST = do_PUT

        def log_message(self, *args):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"https://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


PUSH = """
    import tfmetrics
    tfmetrics.start()
"""


@pytest.mark.parametrize("code", [PATCH + PUSH, PUSH + PATCH], ids=["before", "after"])
def test_a_push_over_tls_goes_on(python, tls_gateway, code):
    url, bodies = tls_gateway
    child = python(code, env={"TFMETRICS_PUSH": url, "SSL_CERT_FILE": "cert.pem"}).succeeds()
    assert child.stderr == ""
    assert series(bodies[-1])["tfmetrics_delivery_is_last"] == 1


@pytest.mark.parametrize("output", ["push", "otlp"])
def test_deliveries_over_tls_leave_no_descriptors_behind(python, tls_gateway, output):
    """gevent gives every thread that uses its sockets a hub, with descriptors."""
    url, bodies = tls_gateway
    env = {f"TFMETRICS_{output.upper()}": url, "TFMETRICS_INTERVAL": "10ms"}
    env |= dict.fromkeys(["SSL_CERT_FILE", "OTEL_EXPORTER_OTLP_CERTIFICATE"], "cert.pem")
    child = python(PATCH + PUSH + "    open(0).read()", env=env | {"no_proxy": "*"})

    def descriptors_after(deliveries):
        wait_until(lambda: len(bodies) > deliveries)
        return len(os.listdir(f"/proc/{child.process.pid}/fd"))

    before = descriptors_after(5)
    assert descriptors_after(len(bodies) + 30) < before + 10
    assert child.succeeds().stderr == ""
