"""uWSGI forks its workers in C, and by default runs none of Python's fork hooks."""

import os
import re
import signal
import sys
import sysconfig
from pathlib import Path

import pytest
from support import free_port, http, outside, wait_until

import tfmetrics

APP = """
import os, sys, tfmetrics, uwsgi

if os.environ["WATCHED"] == "master":
    print(tfmetrics.start(0).url, len(os.listdir("/proc/self/task")), flush=True)
if os.environ["WATCHED"]:
    uwsgi.post_fork_hook = lambda: tfmetrics.start(directory="run")

def application(environ, start_response):
    if os.environ["WATCHED"]:
        tfmetrics.record_step()
        assert tfmetrics.status().steps["train"] in (1, 2)
    start_response("200 OK", [])
    return [b"%d" % os.getpid()]
"""


@pytest.mark.slow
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
        "--min-worker-lifetime=0", "--forkbomb-delay=0", "--worker-reload-mercy=300",
        "--reload-mercy=300", *hooks, *(f"--pythonpath={each}" for each in folders),
        env={"WATCHED": watched},
    )  # fmt: skip
    workers = set()
    ask = lambda: int(http.get(f"http://127.0.0.1:{port}", timeout=20).text)  # noqa: E731
    wait_until(lambda: workers.add(ask()) or len(workers) > 12, 200, every=0)
    # uWSGI loses a signal that comes while it spawns a worker.
    replaced = lambda: server.stderr.count("Seeya!") == server.stderr.count("Respawned")  # noqa: E731
    wait_until(lambda: replaced() and all(map(is_accepting, children_of(server.process.pid))))
    server.process.send_signal(signal.SIGTERM)
    assert server.wait(20) == 0
    assert [pid for pid in workers if os.path.exists(f"/proc/{pid}")] == []
    assert "Traceback" not in server.stderr
    said = re.findall("tfmetrics: (.*?),", server.stderr)
    if watched == "master":
        assert said == ["not started in uWSGI's master process"]
        assert "\nNone 1\n" in server.stderr  # no URL, and one thread
    else:
        assert said == []


def children_of(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def is_accepting(pid):
    return Path(f"/proc/{pid}/wchan").read_text() in ("ep_poll", "do_epoll_wait")
