import concurrent.futures
import os
import re
import signal
import socket
import sys
import textwrap
import threading
from pathlib import Path

import pytest
from support import (
    OPENMETRICS,
    free_port,
    http,
    promtool_remarks,
    scrape,
    status_of,
    wait_until,
)

import tfmetrics

WORKER = """
    import sys, prometheus_client, tfmetrics
    getattr(prometheus_client, sys.argv[2])("mine", "Help.", ["process"]).labels("theirs").inc()
    tfmetrics.record_step(steps=int(sys.argv[1]), loss=float(sys.argv[3]))
    server = tfmetrics.start(directory="run")
    assert (server.url, server.port, "fastapi" in sys.modules) == (None, None, False)
    print("publishing")
    sys.stdin.read()
"""


@pytest.fixture
def worker(python):
    def start(steps, kind="Gauge", loss="1"):
        child = python(WORKER, steps, kind, loss)
        child.says("publishing")
        return child

    return start


def by_process(url, name="tfmetrics_model_steps_total", **settings):
    found = scrape(url, **settings).items()
    return {
        int(re.search(r"[{,]process=(\d+)", key)[1]): n
        for key, n in found
        if key.startswith(name + "{")
    }


def test_workers_may_start_before_or_after_and_their_slots_are_reused(serve, worker, tmp_path):
    first = worker(10)
    hub = serve()
    second, _ = worker(20), worker(30)
    assert by_process(hub.url) == by_process(hub.url, headers=OPENMETRICS) == {0: 10, 1: 20, 2: 30}
    assert scrape(hub.url)["mine{exported_process=theirs,process=1}"] == 1
    assert promtool_remarks(http.get(hub.url).content) == ""

    first.succeeds()
    second.process.kill()
    second.wait()
    assert by_process(hub.url, "tfmetrics_process_up") == {2: 1}
    assert sorted(each.name for each in tmp_path.glob("run/?.*")) == ["2.lock", "2.sock"]
    worker(40)
    assert by_process(hub.url) == {0: 10 + 40, 1: 20, 2: 30}
    assert "tensorflow" not in Path(f"/proc/{hub.process.pid}/maps").read_text()


def test_a_killed_worker_shows_until_it_is_replaced_and_one_that_ended_does_not(serve, worker):
    hub, killed, ending, _ = serve(), worker(1), worker(2), worker(3)
    assert len(status_of(hub.url)["processes"]) == 3
    ending.succeeds()
    killed.process.kill()
    wait_until(lambda: by_process(hub.url, "tfmetrics_process_killed") == {0: 1})
    worker(4)
    wait_until(lambda: by_process(hub.url, "tfmetrics_process_killed") == {})


@pytest.mark.slow
def test_a_frozen_worker_is_passed_over_within_the_timeout_and_shown_as_down(serve, worker):
    hub, frozen, _ = serve(), worker(1), worker(2, loss="nan")
    frozen.process.send_signal(signal.SIGSTOP)
    response = http.get(hub.url, headers={"X-Prometheus-Scrape-Timeout-Seconds": "2.0"}, timeout=2)
    assert (
        'tfmetrics_process_up{process="0"} 0\ntfmetrics_process_up{process="1"} 1' in response.text
    )
    with concurrent.futures.ThreadPoolExecutor(8) as pool:  # nor do they queue behind each other
        headers = {"X-Prometheus-Scrape-Timeout-Seconds": "3"}
        assert all(pool.map(lambda _: http.get(hub.url, headers=headers, timeout=3).ok, range(8)))
    status = status_of(hub.url)
    assert [each["up"] for each in status["processes"]] == [False, True]
    assert [(each["process"], each["kind"]) for each in status["findings"]] == [
        ("1", "loss_not_finite")
    ]
    frozen.process.send_signal(signal.SIGCONT)
    assert by_process(hub.url) == {0: 1, 1: 2}
    assert frozen.succeeds().stderr == ""


def test_workers_that_disagree_on_a_type_merge_into_a_valid_page(serve, worker):
    hub = serve()
    worker(1, "Gauge"), worker(1, "Counter")
    for headers in ({}, OPENMETRICS):
        mine = [
            key for key in scrape(hub.url, headers=headers) if re.match("mine(?!.*created)", key)
        ]
        assert len(mine) == 2
    assert promtool_remarks(http.get(hub.url).content) == ""


def test_a_worker_of_another_protocol_version_is_shown_as_down(serve, tmp_path):
    hub = serve()
    assert scrape(hub.url) == {}
    with socket.socket(socket.AF_UNIX) as future:
        future.bind(str(tmp_path / "run/0.sock"))
        future.listen()

        def answer():
            with future.accept()[0] as connection:
                connection.recv(100)
                connection.sendall(b"tfmetrics 1 4\na 1\n")

        threading.Thread(target=answer, daemon=True).start()
        assert scrape(hub.url) == {"tfmetrics_process_up{process=0}": 0}
    assert "another version of the protocol" in hub.stderr


@pytest.mark.parametrize("mode", [0o777, 0o770, 0o1777])
def test_a_directory_that_others_can_write_to_is_refused(serve, tmp_path, mode):
    (tmp_path / "run").mkdir()
    (tmp_path / "run").chmod(mode)
    with pytest.raises(tfmetrics.ConfigError, match="other users can write"):
        tfmetrics.start(directory=tmp_path / "run")
    assert serve().wait() == 2


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as another user")
def test_another_users_socket_adds_nothing_to_the_page(serve, python):
    hub = serve()
    assert scrape(hub.url) == {}
    python(
        """
        import os, socket
        listener = socket.socket(socket.AF_UNIX)
        listener.bind("run/0.sock")
        os.setuid(65534)
        listener.listen()
        print("listening")
        page = b"# HELP a A.\\n# TYPE a gauge\\na 1\\n"
        connection = listener.accept()[0]
        connection.sendall(b"tfmetrics 1 %d\\n%s" % (len(page), page))
        input()
        """
    ).says("listening")
    assert scrape(hub.url) == {"tfmetrics_process_up{process=0}": 0}
    assert "another user" in hub.stderr


def test_a_directory_may_be_longer_than_a_sockets_address(serve, tmp_path):
    directory = tmp_path / ("long" * 40)
    with tfmetrics.start(directory=directory):
        assert by_process(serve(directory).url, "tfmetrics_process_up") == {0: 1}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_children_that_start_at_once_each_get_a_slot(
    serve, launch, tmp_path, method
):
    script = """
        import multiprocessing, sys, tfmetrics

        def work(barrier):
            barrier.wait()
            tfmetrics.start(directory="run")
            tfmetrics.record_step(steps=2)
            barrier.wait()
            barrier.wait()

        if __name__ == "__main__":
            tfmetrics.start(directory="run")
            tfmetrics.record_step(steps=100)
            context = multiprocessing.get_context(sys.argv[1])
            barrier = context.Barrier(7)
            for round in range(int(sys.argv[2])):
                children = [context.Process(target=work, args=[barrier]) for _ in range(6)]
                for child in children:
                    child.start()
                barrier.wait(), barrier.wait()
                print("round", round)
                input()
                barrier.wait()
                for child in children:
                    child.join()
        """
    (tmp_path / "job.py").write_text(textwrap.dedent(script))
    rounds = 10 if method == "fork" else 1
    assert scrape((hub := serve()).url) == {}
    job = launch(sys.executable, "job.py", method, rounds)
    for number in range(rounds):
        job.says(f"round {number}")
        assert by_process(hub.url) == {0: 100, **dict.fromkeys(range(1, 7), 2 * (number + 1))}
        job.tell()
    job.succeeds()
    wait_until(lambda: sorted(os.listdir(tmp_path / "run")) == ["counters.json", "traffic.json"])


@pytest.mark.parametrize("preload", [[], ["--preload"]])
@pytest.mark.slow
def test_gunicorn(serve, launch, tmp_path, preload):
    (tmp_path / "gunicorn.conf.py").write_text(
        "def post_fork(server, worker):\n    import tfmetrics\n    tfmetrics.start(directory='run')"
    )
    app = """
        import os, tfmetrics
        served = tfmetrics.Counter("/app/requests", "Requests.").get_cell()

        def app(environ, start_response):
            served.increase_by(1)
            start_response("200 OK", [])
            return [str(os.getpid()).encode()]
        """
    (tmp_path / "app.py").write_text(textwrap.dedent(app))
    address, hub = f"127.0.0.1:{free_port()}", serve()
    launch(sys.executable, "-m", "gunicorn", "-w2", "-b", address, *preload, "app:app",
           env={"HOME": str(tmp_path)})  # fmt: skip

    def counts():
        return by_process(hub.url, "app_requests_total")

    wait_until(lambda: counts() == {0: 0, 1: 0})
    pids = [int(http.get(f"http://{address}").text) for _ in range(10)]
    assert sum(counts().values()) == 10
    os.kill(pids[0], signal.SIGKILL)  # a worker of the gunicorn that we started
    wait_until(lambda: scrape(hub.url)["tfmetrics_worker_exits_total{cause=killed}"] == 1)
    wait_until(lambda: by_process(hub.url, "tfmetrics_process_up") == {0: 1, 1: 1})
    http.get(f"http://{address}")
    assert (counts().keys(), sum(counts().values())) == ({0, 1}, 11)
