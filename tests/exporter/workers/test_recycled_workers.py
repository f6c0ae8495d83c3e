"""Real servers that recycle their workers, scraped by a real Prometheus."""

import collections
import os
import re
import signal
import sys
import textwrap
import time

import pytest
from support import TFMETRICS, free_port, http, scrape, status_of, wait_until

MODEL = """
    import os, tensorflow as tf

    @tf.function(autograph=False)
    def score(x):
        return tf.debugging.check_numerics(x, "bad input")

    def answer(is_bad):
        try:
            score(tf.constant(float("nan") if is_bad else 1.0))
        except tf.errors.InvalidArgumentError:
            return 500
        return 200
"""
WSGI = """
    import flask

    app = flask.Flask("app")

    @app.get("/")
    def home():
        return str(os.getpid()), answer("bad" in flask.request.args)
"""
CELERY = """
    import celery

    app = celery.Celery(broker="filesystem://")
    folders = dict.fromkeys(["data_folder_in", "data_folder_out"], "queue")
    app.conf.broker_transport_options = {**folders, "polling_interval": 0.05}
    app.conf.worker_prefetch_multiplier = 0

    @app.task(name="work")
    def work(is_bad):
        with open("done", "a") as done:
            print(os.getpid(), answer(is_bad), file=done)
"""
SEND = """
    import sys, celery
    app = celery.Celery(broker="filesystem://")
    app.conf.broker_transport_options = {"data_folder_in": "queue", "data_folder_out": "queue"}
    for number in range(int(sys.argv[1])):
        app.send_task("work", [number % 10 == 9])
"""


@pytest.fixture
def start(launch, tmp_path):
    def run(code, *command):
        (tmp_path / "app.py").write_text(textwrap.dedent(code))
        return launch(*command, env={"HOME": str(tmp_path), "TMPDIR": str(tmp_path)})

    return run


@pytest.fixture
def increase(prometheus):
    """Scrapes an address. Returns a function that gives a counter's increase by one label."""

    def watch(address):
        query = prometheus(
            {"job_name": "app", "scrape_interval": "3s", "static_configs": [{"targets": [address]}]}
        )
        wait_until(lambda: query("up == 1"), 120)

        def since_the_start(metric, label):
            # At the time of a scrape, since increase() extrapolates beyond the last one.
            ((_, at),) = query("timestamp(up)")
            found = query(f"sum by ({label}) (increase({metric}[1h] @ {at:.3f}))")
            return {labels[label]: round(value, 3) for labels, value in found if value}

        return since_the_start

    return watch


def address_of(url):
    return url.split("/")[2]


def total(url, name):
    return sum(value for key, value in scrape(url).items() if key.startswith(name + "{"))


@pytest.mark.slow
def test_gunicorn(start, increase):
    port = free_port()
    flags = f"--preload --workers=2 --timeout=200 --max-requests=10 --bind=127.0.0.1:{port}"
    command = ["run", "--children", "--port=0", "--label=run=a", "gunicorn", *flags.split()]
    job = start(MODEL + WSGI, *TFMETRICS, *command, "app:app")
    counted, codes = increase(address_of(job.url)), collections.Counter()

    def ask(path):
        codes[wait_until(lambda: http.get(f"http://127.0.0.1:{port}{path}").status_code, 120)] += 1

    def failing_over_all_workers():
        for path in ["/"] * 7 + ["/?bad"] * 3:  # too few for a worker's own finding
            ask(path)
        time.sleep(0.5)  # the client's pace
        return [each for each in status_of(job.url)["findings"] if each["kind"] == "calls_failing"]

    (finding,) = wait_until(failing_over_all_workers, 120)
    assert finding["location"]["function"] == "answer"
    active = "tfmetrics_finding_active{kind=calls_failing,run=a,severity=warning,subject=score}"
    wait_until(lambda: failing_over_all_workers() and active in scrape(job.url))
    expected = {"ok": codes[200], "InvalidArgumentError": codes[500]}
    wait_until(lambda: counted("tfmetrics_calls_total", "status") == expected)
    wait_until(
        lambda: (
            counted("tfmetrics_requests_total", "status") == {"200": codes[200], "500": codes[500]}
        )
    )
    assert counted("tfmetrics_call_duration_seconds_count", "run") == {"a": codes.total()}
    assert counted("tfmetrics_worker_exits_total", "cause").keys() == {"finished"}

    status = status_of(job.url)
    for key in ("calls", "requests"):
        assert [(e["count"], e["errors"]) for e in status[key]] == [(codes.total(), codes[500])]
    assert "requests_failing" in [e["kind"] for e in status["findings"] + status["past_findings"]]
    assert status["run"]["pid"] != job.process.pid
    assert status["recent"]["calls"][0]["count"] > 0 and any(status["traffic"]["call_rate"])
    job.process.terminate()
    assert re.search(rf"workers (made|handled) .*\b{codes.total()} calls", job.succeeds().stderr)


@pytest.mark.slow
def test_celery(start, increase, python, tmp_path):
    (tmp_path / "queue").mkdir()
    flags = "-A app worker --concurrency=2 --max-tasks-per-child=7 --without-mingle"
    job = start(
        MODEL + CELERY, *TFMETRICS, "run", "--children", "--port=0", "celery", *flags.split()
    )
    counted = increase(address_of(job.url))
    python(SEND, 40).succeeds()
    expected = {"ok": 36, "InvalidArgumentError": 4}
    wait_until(lambda: counted("tfmetrics_calls_total", "status") == expected, 180)
    tasks = collections.Counter(line.split()[0] for line in (tmp_path / "done").open())
    recycled = {"finished": list(tasks.values()).count(7)}
    wait_until(lambda: counted("tfmetrics_worker_exits_total", "cause") == recycled)
    assert not [key for key in scrape(job.url) if re.search("_killed|outcome=failure", key)]
    assert status_of(job.url)["calls"][0]["count"] == 40
    job.process.terminate()  # Celery may end its last workers with SIGKILL
    assert "workers made 40 calls" in job.succeeds().stderr


ROUTED = """
    import os, fastapi, prometheus_client, tfmetrics
    served = prometheus_client.Counter("served", "Requests.", ["kind"])
    app = fastapi.FastAPI(on_startup=[lambda: print("own startup")])
    app.include_router(tfmetrics.router(status_path="/status"))

    @app.get("/")
    def answer():
        served.labels("any").inc()
        return os.getpid()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "uvicorn --timeout-worker-healthcheck=200 --port=PORT",
        "gunicorn --preload -k uvicorn.workers.UvicornWorker --timeout=200 --bind=127.0.0.1:PORT",
    ],
    ids=["uvicorn", "gunicorn"],
)
def test_a_router_answers_for_all_workers(start, increase, command):
    address = f"127.0.0.1:{(port := free_port())}"
    words = command.replace("PORT", str(port)).split()
    job = start(ROUTED, sys.executable, "-m", *words, "--workers=2", "app:app")
    url, pids = f"http://{address}/metrics", []

    def has_started(workers):
        wait_until(lambda: job.stderr.count("startup complete") == workers, 120)

    def requests_in_status():
        routes = http.get(f"http://{address}/status/api/status").json()["requests"]
        return sum(each["count"] for each in routes if each["route"].split()[-1] == "/")

    has_started(2)
    counted = increase(address)
    for workers, ending in (3, signal.SIGTERM), (4, signal.SIGKILL):
        pids += [http.get(f"http://{address}").json() for _ in range(10)]
        if ending == signal.SIGKILL:  # which loses what has not been scraped
            assert total(url, "served_total") == len(pids)
            assert [requests_in_status() for _ in range(4)] == [len(pids)] * 4
        os.kill(pids[-1], ending)  # a worker of the server that we started
        has_started(workers)
        assert [total(url, "served_total") for _ in range(4)] == [len(pids)] * 4
    wait_until(lambda: counted("served_total", "kind") == {"any": 20})
    exits = {"finished": 1, "killed": 1}
    wait_until(lambda: counted("tfmetrics_worker_exits_total", "cause") == exits)
    status = http.get(f"http://{address}/status/api/status").json()
    assert sum(each["up"] for each in status["processes"]) == 2
    assert job.stdout.count("own startup") == 4
    assert "tfmetrics" not in job.stderr
