"""Real jobs, Pushgateway, Prometheus and Alertmanager, with every wait in the files shortened."""

import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from deployed import DEPLOY, FASTER, RULES_FILE, STATES, ask, query_of, shortened
from support import TFMETRICS, by_the_clock, free_port, http, outside, wait_until

JOB = """
import itertools, signal, sys, time, tensorflow as tf, tfmetrics
run, rank, to = sys.argv[1:]
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)
@tf.function
def step():
    tf.numpy_function(time.sleep, [tf.constant(0.1, tf.float64)], [])
step()
if to == "serve":
    tfmetrics.start(directory="run", labels={"run": run})
elif to.endswith(".prom"):
    tfmetrics.start(textfile=to, labels={"run": run}, interval=0.5)
elif to:
    tfmetrics.start(push=to, push_group={"run": run, "rank": rank}, interval=0.5)
else:
    print(tfmetrics.start(0, labels={"run": run}).url)
print("training")
for number in tfmetrics.steps(itertools.count()):
    step()
    tfmetrics.record_values(loss=float("nan") if run == "nan" and number > 5 else 1.0)
"""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        alerts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]
        self.server.notifications.append(
            sorted((each["labels"].get("run", ""), each["labels"]["alertname"]) for each in alerts)
        )
        self.send_response(200)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def webhook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.notifications = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def alertmanager(serve, webhook, tmp_path):
    config = yaml.safe_load(shortened((DEPLOY / "alertmanager/alertmanager.yml").read_text()))
    config["receivers"][0]["webhook_configs"][0]["url"] = f"http://127.0.0.1:{webhook.server_port}"
    (tmp_path / "alertmanager.yml").write_text(json.dumps(config))
    return serve(
        "prometheus-alertmanager",
        *("--config.file=alertmanager.yml", "--storage.path=alerts", "--cluster.listen-address="),
    )


@pytest.mark.slow
@by_the_clock
def test_each_fault_is_one_notification_and_a_healthy_run_is_none(
    serve, launch, python, alertmanager, webhook, tmp_path
):
    gateway = serve("prometheus-pushgateway", "--persistence.file=")
    scraped = {run: python(JOB, run, "", "") for run in ("healthy", "nan", "killed")}
    workers = [("lost", "0"), ("lost", "1"), ("finished", "0")]
    pushing = [python(JOB, run, rank, gateway) for run, rank in workers]
    failing = [
        python(JOB, run, "0", to)
        for run, to in [("push raised", gateway), ("file raised", "a.prom"), ("raised", "serve")]
    ]
    node = f"127.0.0.1:{free_port()}"
    launch(outside("prometheus-node-exporter"), f"--web.listen-address={node}",
           "--collector.disable-defaults", "--collector.textfile",
           "--collector.textfile.directory=.")  # fmt: skip
    hub = launch(*TFMETRICS, "serve", "--directory=run", "--port=0")
    served = python(JOB, "served", "", "serve")
    for job in (*pushing, served, *failing):
        job.says("training")
    ports = [each.url.split("/")[2] for each in (*scraped.values(), hub)]
    targets = {"tensorflow": ports, "push": [gateway], "node": [node]}
    config = {
        "global": {"scrape_interval": "750ms", "evaluation_interval": "750ms"},
        "rule_files": ["rules.yml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        "scrape_configs": [
            {
                "job_name": name,
                "honor_labels": name == "push",
                "static_configs": [{"targets": all_}],
            }
            for name, all_ in targets.items()
        ],
    }
    (tmp_path / "rules.yml").write_text(shortened(RULES_FILE.read_text()))
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    prometheus = serve("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb")

    def count(query):
        return len(ask(prometheus, query))

    jobs = [*scraped, *pushing, served, *failing]
    wait_until(lambda: count("tfmetrics:steps:rate2m > 0") == len(jobs))
    for job in failing:
        job.process.send_signal(signal.SIGUSR1)
    scraped["killed"].process.kill()
    pushing[0].process.kill()
    served.process.kill()
    pushing[2].process.terminate()
    # Long enough for the slowest rule, and then for Alertmanager to have repeated itself.
    wait_until(lambda: count(f"time() - ALERTS_FOR_STATE > {(5 * 60 + 5 * 60) / FASTER}") >= 7, 120)
    assert sorted(webhook.notifications) == [
        [("file raised", "TensorFlowJobFailed")],
        [("killed", "TfmetricsDown")],
        [("lost", "TensorFlowJobLost")],
        [("nan", "TensorFlowLossNotFinite")],
        [("push raised", "TensorFlowJobFailed")],
        [("raised", "TensorFlowJobFailed")],
        [("served", "TensorFlowJobLost")],
    ]
    states = ask(prometheus, shortened(query_of("Runs", "state", window="1h")))
    assert {labels["run"]: STATES[value] for labels, value in states} == {
        "healthy": "running",
        "nan": "failing",
        "killed": "not answering",
        "lost": "lost",
        "served": "lost",
        "finished": "ended",
        **dict.fromkeys(["push raised", "file raised", "raised"], "failed"),
    }


def test_a_dead_worker_inhibits_its_own_alerts_and_its_peers_stall(alertmanager):
    arrives = {
        ("TensorFlowJobLost", "a", "dead"): True,
        ("TensorFlowInputBound", "a", "dead"): False,
        ("TensorFlowStalled", "a", "peer"): False,
        ("TensorFlowLossNotFinite", "a", "peer"): True,
        ("TfmetricsDown", "b", "dead"): True,
        ("TensorFlowRetracing", "b", "dead"): False,
        ("TensorFlowStalled", "c", "peer"): True,
        ("TensorFlowInputBound", "c", "slow"): True,
        ("TensorFlowStraggler", "c", "slow"): False,
        ("TensorFlowCpuStarved", "e", "slow"): True,
        ("TensorFlowStraggler", "e", "slow"): False,
        ("TensorFlowStraggler", "f", "frozen"): True,
        ("TfmetricsDown", "f", "frozen"): False,
        ("TensorFlowStalled", "f", "peer"): False,
        ("TensorFlowJobFailed", "d", "dead"): True,
        ("TensorFlowStalled", "d", "peer"): False,
        ("TensorFlowJobLost", "", "dead"): True,
        ("TensorFlowStalled", "", "unrelated"): True,
    }
    names, url = ("alertname", "run", "instance"), f"http://{alertmanager}/api/v2/alerts"
    alerts = [{"labels": dict(zip(names, each, strict=True))} for each in arrives]
    for labels in (each["labels"] for each in alerts):
        is_slow = labels["instance"] == "slow" or labels["alertname"] == "TfmetricsDown"
        labels["severity"] = "warning" if is_slow else "critical"
    http.post(url, json=alerts).raise_for_status()

    def states():
        return {
            tuple(each["labels"].get(name, "") for name in names): not each["status"]["inhibitedBy"]
            for each in http.get(url).json()
        }

    wait_until(lambda: states() == arrives, 10)
