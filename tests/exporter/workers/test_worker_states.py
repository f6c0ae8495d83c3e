"""`serve` calls a worker killed only if it was, however the worker's end is timed."""

import os
import signal
import socket

import pytest
from support import scrape, status_of, wait_until

# A busy worker simulates one that ends before its thread gets to serve's request.
WORKER = """
    import asyncio, os, sys, tfmetrics

    class Reader(asyncio.StreamReader):
        async def readline(self):
            line = await super().readline()
            if line.endswith(b" end\\n"):
                os.write(1, b"asked\\n")
                if sys.argv[1] == "busy":
                    await asyncio.Event().wait()
            return line

    asyncio.StreamReader = Reader
    tfmetrics.start(directory="run")
    print("publishing")
    sys.exit(sys.stdin.read() or 0)
"""


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def worker(python, server):
    def start(manner):
        child = python(WORKER, manner)
        child.says("asked")
        assert states(server) == ["up"]
        return child

    return start


def states(server):
    return [each["fate"] for each in status_of(server.url)["processes"]]


def end(child, state):
    child.process.kill() if state == "killed" else child.succeeds()
    child.wait()


@pytest.mark.parametrize("manner", ["prompt", "busy"])
@pytest.mark.parametrize("state", ["finished", "killed"])
def test_a_workers_state(server, worker, manner, state):
    end(worker(manner), state)
    wait_until(lambda: states(server) not in (["up"], ["no_answer"]))
    assert states(server) == [state]


@pytest.mark.parametrize(
    ("manner", "state", "listed"),
    [
        ("prompt", "finished", ["up"]),
        ("busy", "finished", ["up"]),
        ("prompt", "killed", ["killed", "up"]),
    ],
)
def test_a_worker_that_is_replaced_before_serve_looks(
    server, worker, python, manner, state, listed
):
    first = worker(manner)
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    end(first, state)
    later = python(WORKER, "prompt")
    later.says("publishing")
    server.process.send_signal(signal.SIGCONT)
    later.says("asked")
    assert states(server) == listed


@pytest.mark.parametrize("outcome", ["success", "failure"])
def test_the_outcome_is_a_metric_and_a_failure_outlasts_a_restart(server, worker, python, outcome):
    def outcomes():
        return [key for key in scrape(server.url) if "run_ended" in key]

    child = worker("prompt")
    assert outcomes() == []
    if outcome == "failure":
        child.tell("no data")
    child.wait()
    ended = [f"tfmetrics_run_ended{{how=exit,outcome={outcome},process=0}}"]
    wait_until(lambda: outcomes() == ended)
    python(WORKER, "prompt").says("asked")
    assert outcomes() == (ended if outcome == "failure" else [])


def test_the_socket_of_a_dying_worker_is_not_taken_for_a_new_worker(server, worker, tmp_path):
    end(worker("prompt"), "killed")
    wait_until(lambda: states(server) == ["killed"] and not (tmp_path / "run/0.lock").exists())
    with socket.socket(socket.AF_UNIX) as dying:
        dying.bind(str(tmp_path / "dying"))
        dying.listen()
        os.rename(tmp_path / "dying", tmp_path / "run/0.sock")
        dying.settimeout(60)
        for _ in range(2):  # the second shows that serve has dealt with the first
            dying.accept()[0].close()
    assert states(server) == ["killed"]
