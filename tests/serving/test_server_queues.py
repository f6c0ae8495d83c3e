"""Servers with one worker leave requests in the kernel's queue. Their durations include it."""

import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
from support import ROOT, by_the_clock, free_port, outside, wait_until

APP = """
import time, flask, tfmetrics

app = flask.Flask(__name__)
tfmetrics.status()

@app.get("/")
def handle():
    time.sleep(0.1)
    return ""

@app.get("/status")
def status():
    return tfmetrics.status().as_json()
"""


def gunicorn(address):
    return sys.executable, "-m", "gunicorn", "--bind", address, "app:app"


def uwsgi(address):
    paths = ("--pythonpath", ROOT, "--pythonpath", sysconfig.get_path("purelib"))
    plugin = Path(f"/usr/lib/uwsgi/plugins/python3{sys.version_info.minor}_plugin.so")
    if outside("uwsgi-core") and not plugin.exists():
        pytest.skip("uWSGI has no plugin for this version of Python")
    flags = ("--plugin", plugin, "--enable-threads", "--master", "--lazy-apps", *paths)
    return "uwsgi-core", *flags, "--http-socket", address, "--module", "app:app"


@pytest.mark.slow
@by_the_clock
@pytest.mark.parametrize("server", [gunicorn, uwsgi])
def test_requests_take_as_long_as_their_clients_wait(server, launch, tmp_path):
    def get(path):
        return requests.Session().send(requests.Request("GET", f"http://{address}{path}").prepare())

    (tmp_path / "app.py").write_text(APP)
    launch(*server(address := f"127.0.0.1:{free_port()}"))
    wait_until(lambda: get("/status").ok)
    with ThreadPoolExecutor(6) as clients:
        waited = sum(each.elapsed.total_seconds() for each in clients.map(get, ["/"] * 18))
    status = get("/status").json()
    (total,) = (each for each in status["requests"] if each["route"] == "/")
    assert total["seconds"] == pytest.approx(waited, rel=0.1)
    assert waited > 6
    assert not [each for each in status["blind_spots"] if "free worker" in each]
