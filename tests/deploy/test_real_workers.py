"""Real synchronous workers, behind `serve`, and each scraped by itself as on two machines."""

import json
import re
import signal
from pathlib import Path

import pytest
from deployed import RULES_FILE, ask, query_of, shortened
from support import TFMETRICS, by_the_clock, free_port, status_of, wait_until

pytestmark = [pytest.mark.slow, by_the_clock]

JOB = Path(__file__).with_name("synchronous_worker.py")
HOLDS_UP = "Worker 1 is delaying 1 other worker"
FROZEN = "Worker 1 is not responding, which has stalled .*"
SAID = {
    "loader": rf"{HOLDS_UP}\. It waits \d+ ms per step for input .*LOADER_SECONDS\)",
    "callback": rf"{HOLDS_UP}\. It spends \d+ ms per step in Python .*CALLBACK_SECONDS\)",
    "core": rf"{HOLDS_UP}\. It waits .* per step for a core .*",
}


@pytest.fixture
def workers(launch):
    """Worker 1 starts first, so it is process 0."""
    cluster = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}
    flags = ["--port=0", "--directory=run", "--label=run=a"]
    started = []
    for index in (1, 0):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        started.append(launch(*TFMETRICS, "run", *flags, JOB, env={"TF_CONFIG": config}))
        assert started[-1].url
    return started


@pytest.fixture
def prometheus(serve, workers, tmp_path):
    targets = [{"targets": [each.url.split("/")[2] for each in workers]}]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "tensorflow", "static_configs": targets}],
    }
    (tmp_path / "rules.yml").write_text(shortened(RULES_FILE.read_text(), faster=10))
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    return serve("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb")


def test_the_worker_that_holds_up_the_other_is_named_by_its_rank(launch, workers, prometheus):
    hub = launch(*TFMETRICS, "serve", "--directory=run", "--port=0").url

    def said():
        findings = [each for each in status_of(hub)["findings"] if each["kind"] == "straggler"]
        return "\n".join(f"{each['summary']} {each['code']}" for each in findings)

    def alerted():
        alerts = ask(prometheus, 'ALERTS{alertname="TensorFlowStraggler"}')
        return [(labels.get("rank"), labels["severity"]) for labels, _ in alerts]

    def steps():
        return [each.get("steps", {}).get("train", 0) for each in status_of(hub)["processes"]]

    wait_until(lambda: len(made := steps()) == 2 and min(made) > 160, 240, every=1)
    assert (said(), alerted()) == ("", [])
    rows = ask(prometheus, query_of("Workers", "steps", window="10s"))
    assert sorted(labels["rank"] for labels, _ in rows) == ["worker-0", "worker-1"]

    for fault, pattern in SAID.items():
        if fault == "core" and not Path("/proc/self/schedstat").exists():
            continue
        for each in workers:
            each.tell(fault)
        wait_until(lambda pattern=pattern: re.fullmatch(pattern, said()), 180, every=1)
        wait_until(lambda: alerted() == [("worker-1", "warning")], 180, every=1)
        print(fault, said())

    workers[0].process.send_signal(signal.SIGSTOP)
    wait_until(lambda: re.fullmatch(FROZEN, said()), 180, every=1)
    wait_until(lambda: ("worker-1", "critical") in alerted(), 180, every=1)
    assert {rank for rank, _ in alerted()} == {"worker-1"}
