"""uWSGI forks its workers in C, and by default runs none of Python's fork hooks."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import free_port, http, outside, scrape, wait_until

import tfmetrics

APP = """
import os, sys, tfmetrics, uwsgi

if os.environ["WATCHED"] == "master":
    print(tfmetrics.start(0, report="run.json").url, flush=True)
if os.environ["WATCHED"]:
    uwsgi.post_fork_hook = lambda: tfmetrics.start(directory="run")

def application(environ, start_response):
    if os.environ["WATCHED"]:
        tfmetrics.record_step()
    start_response("200 OK", [])
    return [b"%d" % os.getpid()]
"""


@pytest.mark.parametrize("watched", ["", "workers", "master"])
@pytest.mark.parametrize("hooks", [[], ["--py-call-osafterfork"]], ids=["no hooks", "hooks"])
def test_recycled_workers_exit_and_are_replaced(launch, tmp_path, watched, hooks):
    uwsgi = outside("uwsgi-core")
    plugin = Path(f"/usr/lib/uwsgi/plugins/python3{sys.version_info.minor}_plugin.so")
    if not plugin.exists():
        pytest.skip("uWSGI has no plugin for this version of Python")
    (tmp_path / "app.py").write_text(APP)
    port, folders = (
        free_port(),
        [Path(tfmetrics.__file__).parents[1], sysconfig.get_path("purelib")],
    )
    server = launch(
        uwsgi, f"--plugin={plugin}", f"--http-socket=127.0.0.1:{port}", "--wsgi-file=app.py",
        "--master", "--processes=2", "--enable-threads", "--max-requests=2", "--die-on-term",
        "--min-worker-lifetime=0", "--worker-reload-mercy=300", "--reload-mercy=300", *hooks,
        *(f"--pythonpath={each}" for each in folders),
        env={"WATCHED": watched},
    )  # fmt: skip
    workers = set()
    ask = lambda: int(http.get(f"http://127.0.0.1:{port}", timeout=60).text)  # noqa: E731
    wait_until(lambda: workers.add(ask()) or len(workers) > 12, 200, every=0)
    if watched == "master":
        assert scrape(server.url)
        listening = rf":{int(server.url.split(':')[2][:-8]):04X} \S+ 0A(?: +\S+){{5}} +(\d+)"
        (inode,) = re.findall(listening, Path("/proc/net/tcp").read_text())
        links = subprocess.getoutput(f"ls -l /proc/{ask()}/fd")
        assert f"socket:[{inode}]" not in links
    server.process.send_signal(signal.SIGTERM)
    assert server.wait(60) == 0
    assert [pid for pid in workers if os.path.exists(f"/proc/{pid}")] == []
    assert "tfmetrics:" not in server.stderr and "Traceback" not in server.stderr
