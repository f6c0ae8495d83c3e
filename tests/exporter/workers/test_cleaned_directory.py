"""A cleaner of temporary files may remove the directory under its workers."""

import os
import shutil
import signal
import socket

import pytest
from support import series, wait_until

from tfmetrics.exporter.workers._protocol import GREETING

WORKER = """
    import sys, tfmetrics
    from tfmetrics._session import Periods, current
    current().periods = Periods(directory=float(sys.argv[2]))
    tfmetrics.start(directory="run", labels={"name": sys.argv[1]})
    print("publishing")
    sys.stdin.read()
"""


@pytest.fixture
def worker(python):
    def start(name, check_seconds=0.05):
        child = python(WORKER, name, check_seconds)
        child.says("publishing")
        return child

    return start


@pytest.fixture
def name_at(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def ask(number):
        with socket.socket(socket.AF_UNIX) as connection:
            if connection.connect_ex(f"run/{number}.sock"):
                return None
            connection.sendall(GREETING + b"text\n")
            found = series(connection.makefile("rb").read().partition(b"\n")[2])
        key = "tfmetrics_source_up{{name={},process={},source=training}}"
        return next(name for name in ("first", "later") if key.format(name, number) in found)

    return ask


def test_a_worker_comes_back_and_takes_another_number_if_it_must(worker, name_at):
    first = worker("first")
    os.rename("run", "gone")
    assert wait_until(lambda: name_at(0)) == "first"

    first.process.send_signal(signal.SIGSTOP)
    os.waitpid(first.process.pid, os.WUNTRACED)
    shutil.rmtree("run")
    worker("later")
    first.process.send_signal(signal.SIGCONT)
    assert (wait_until(lambda: name_at(1)), name_at(0)) == ("first", "later")
    assert (first.succeeds().stdout, first.stderr) == ("publishing\n", "")


def test_a_workers_exit_leaves_a_later_workers_socket_alone(worker, name_at):
    first = worker("first", check_seconds=1000)
    shutil.rmtree("run")
    worker("later")
    first.succeeds()
    assert name_at(0) == "later"
    assert sorted(os.listdir("run")) == ["0.lock", "0.sock"]
