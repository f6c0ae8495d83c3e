"""Forks at any moment, while every output is busy. Each child checks what it was left."""

import contextlib
import faulthandler
import os
import signal
import socket
import stat
import subprocess
import sys
import threading
import warnings

import prometheus_client

import tfmetrics

warnings.simplefilter("ignore", DeprecationWarning)  # about fork() in a process with threads
sys.setswitchinterval(1e-5)  # so that a fork finds the other threads at any line
counter = tfmetrics.Counter("/test/cells", "Makes a collection long enough to fork into.", "n")
for number in range(3000):
    counter.get_cell(str(number))
theirs = prometheus_client.Counter("theirs", "Has a lock.", ["n"])
gateway = sys.argv[1]
server = tfmetrics.start(0, directory="run", textfile="job.prom", push=gateway, interval=0.01)
scraper = f"import urllib.request as r\nfor _ in range(3000): r.urlopen({server.url!r}).read()"
scrapers = [subprocess.Popen([sys.executable, "-c", scraper]) for _ in range(2)]
threading.Thread(
    target=lambda: any(not tfmetrics.snapshot() for _ in range(10**5)), daemon=True
).start()


def child():
    faulthandler.register(signal.SIGALRM, all_threads=False, chain=True)  # shows where it hangs
    signal.alarm(60)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            assert not stat.S_ISSOCK(os.fstat(descriptor).st_mode), "a socket of the parent's"
            assert not os.readlink(f"/proc/self/fd/{descriptor}").endswith(".lock")
    tfmetrics.Counter("/test/child", "").get_cell().increase_by(1)
    counter.get_cell("new")
    theirs.labels("new")
    tfmetrics.record_step()
    assert b"test_child_total 1" in tfmetrics.render(include="/test/child")
    server.close()  # the parent's: must do nothing


for _ in range(100):
    if (pid := os.fork()) == 0:
        try:
            child()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status == 0, status

assert [each.poll() for each in scrapers] == [None, None]
assert os.path.exists("run/0.sock")
assert server._outputs["push"]._failures.counts == {("push",): 0, ("textfile",): 0}
socket.create_connection(("127.0.0.1", server.port)).close()
for each in scrapers:
    each.kill()
