"""Runs examples/ranker.py under load, and compares the panels with its clients' own counts."""

import shutil
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from deployed import ask, query_of
from support import ROOT, TFMETRICS, free_port, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("services")]

CLIENTS, REQUESTS, WORKERS = 16, 800, 2
ASGI = """
import asyncio, fastapi, ranker
app = fastapi.FastAPI()

@app.post("/")
async def rank(request: fastapi.Request):
    scores, timing = await asyncio.to_thread(ranker.answer, await request.body())
    return fastapi.responses.JSONResponse(scores, 400 if scores is None else 200, timing)
"""
SERVERS = {
    "gunicorn": "--threads=8 --timeout=200 --bind=127.0.0.1:{} ranker:app",
    "uvicorn": "--timeout-worker-healthcheck=200 --no-access-log --port={} asgi:app",
}


@pytest.fixture(scope="module")
def models(launch_for_module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    launch_for_module("env", "-C", folder, sys.executable, ROOT / "examples/ranker.py").succeeds()
    return folder / "models"


def post(port, number):
    """The status, and the model's seconds by the handler's own timer."""
    rows = ", ".join(["[1, 2, 3, 4]"] * 7 + ["[1, 2, 3, NaN]" if number % 13 == 0 else "[0,0,0,0]"])
    with requests.Session() as client:
        client.trust_env = False
        response = client.post(f"http://127.0.0.1:{port}", f"[{rows}]", timeout=60)
    return response.status_code, float(response.headers["Server-Timing"].split("=")[1]) / 1000


@pytest.mark.parametrize("server", SERVERS)
def test_counts_and_errors_are_the_clients_and_latency_is_the_handlers(
    launch, watch, models, tmp_path, server
):
    shutil.copy(ROOT / "examples/ranker.py", tmp_path)
    shutil.copytree(models, tmp_path / "models")
    (tmp_path / "asgi.py").write_text(ASGI)
    port = free_port()
    command = [server, f"--workers={WORKERS}", *SERVERS[server].format(port).split()]
    options = ["--children", "--catch-sigterm", "--port=0", "--label=run=ranker"]
    job = launch(*TFMETRICS, "run", *options, "-m", *command, env={"HOME": str(tmp_path)})
    prometheus = watch(job)
    calls = 'tfmetrics_calls_total{model="ranker",version="1",function="score"}'

    def values(query):
        return [value for _, value in ask(prometheus, query)]

    # Each worker warms up with one call. The rates start from there, as the client does.
    wait_until(lambda: values(calls) == [1] * WORKERS, 180, every=0.5)
    with ThreadPoolExecutor(CLIENTS) as clients:
        answers = list(clients.map(lambda number: post(port, number), range(REQUESTS)))
    statuses, seconds = zip(*answers, strict=True)
    assert (statuses.count(200), statuses.count(400)) == (738, 62)
    wait_until(lambda: values(f"sum({calls})") == [WORKERS + REQUESTS], every=0.5)
    assert min(values(f"sum by (process) ({calls})")) > 1  # both have answered

    def panel(title):
        [(labels, value)] = ask(prometheus, query_of(title, window="10m"))
        assert (labels["run"], labels["model"], labels["version"]) == ("ranker", "ranker", "1")
        return value

    assert panel("Total failed calls") == statuses.count(400)
    assert panel("Batch size") == pytest.approx(8, rel=0.02)  # a rate extrapolates
    assert panel("Calls in progress") == 0
    assert panel("Total model loads") == WORKERS
    percentiles = statistics.quantiles(seconds, n=100)
    own = {"Median call latency": percentiles[49], "p99 call latency": percentiles[98]}
    tolerances = {"Median call latency": 0.2, "p99 call latency": 0.5}  # few calls decide the p99
    for title, truth in own.items():
        print(f"{server}: {title}: {panel(title):.5f} s, and by the handler {truth:.5f} s")
        assert panel(title) == pytest.approx(truth, rel=tolerances[title])

    job.process.terminate()
    job.wait()
    assert f"tfmetrics: {WORKERS} workers handled {REQUESTS} requests, " in job.stderr
    assert f": {WORKERS + REQUESTS} calls, 62 errors, " in job.stderr
    assert " calls/s, median " in job.stderr
