"""Runs the pods of kubernetes/gunicorn.yaml as processes, under the rules of a real Prometheus."""

import collections
import json
import os
import signal
import statistics

import pytest
import yaml
from deployed import DASHBOARDS, DEPLOY, PANELS, RULES_FILE, ask, query_of
from support import TFMETRICS, by_the_clock, free_port, http, wait_until

DEPLOYMENT, SERVICE = yaml.safe_load_all((DEPLOY / "kubernetes/gunicorn.yaml").read_text())
POD = DEPLOYMENT["spec"]["template"]
[CONTAINER] = POD["spec"]["containers"]
WORKERS = 2
APP = """
import os, time, flask, tensorflow as tf
app = flask.Flask(__name__)
score = tf.function(tf.negative)
score(tf.zeros([1, 4]))

@app.get("/healthz")
def health():
    return str(os.getpid())

@app.get("/rank/<int:item>")
def rank(item):
    began = time.perf_counter()
    time.sleep(0.056)
    score(tf.zeros([1, 4]))
    return str(time.perf_counter() - began), 200 if item % 10 else 503
"""
ROUTE = "/rank/<int:item>"


def test_the_monitor_and_the_service_find_the_ports_of_the_pod():
    monitor = yaml.safe_load((DEPLOY / "kubernetes/pod-monitor.yaml").read_text())["spec"]
    ports = {each["name"]: each["containerPort"] for each in CONTAINER["ports"]}
    for selector in (monitor["selector"]["matchLabels"], SERVICE["spec"]["selector"]):
        assert selector.items() <= POD["metadata"]["labels"].items()
    assert ports[monitor["podMetricsEndpoints"][0]["port"]] == 10606
    [port] = SERVICE["spec"]["ports"]
    assert f"--bind=0.0.0.0:{ports[port['targetPort']]}" in CONTAINER["command"]
    assert CONTAINER["env"] == [{"name": "TFMETRICS_HOST", "value": "0.0.0.0"}]


class Cluster:
    """Does what Kubernetes does in a rollout, on the loopback address."""

    def __init__(self, launch, serve, folder):
        self._launch, self._folder, self._pods = launch, folder, {}
        (folder / "app.py").write_text(APP)
        self._discover()
        scrapes = [{"job_name": "tensorflow", "file_sd_configs": [{"files": ["pods.json"]}]}]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES_FILE)],
            "scrape_configs": scrapes,
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
        self.prometheus = serve("prometheus", *flags)

    def _discover(self):
        groups = [
            {"targets": [pod.url.split("/")[2]], "labels": {"instance": name}}
            for name, pod in self._pods.items()
        ]
        (self._folder / "next").write_text(json.dumps(groups))
        (self._folder / "next").replace(self._folder / "pods.json")

    def values(self, query):
        return [value for _, value in ask(self.prometheus, query)]

    def start(self, name):
        """Returns the app's URL once all the pod's workers are ready."""
        address = f"127.0.0.1:{free_port()}"
        _, *command = (each.replace("0.0.0.0:8000", address) for each in CONTAINER["command"])
        env = {"TFMETRICS_PORT": "0", "HOME": str(self._folder)}
        self._pods[name] = self._launch(*TFMETRICS, *command, env=env)
        self._discover()
        warmed_up = f'tfmetrics_calls_total{{instance="{name}"}}'
        wait_until(lambda: len(self.values(warmed_up)) == WORKERS, 180, every=0.5)
        return f"http://{address}"

    def stop(self, name):
        self._pods[name].process.terminate()
        self._pods.pop(name).succeeds()
        # Kubernetes removes a target some time after its process has gone.
        wait_until(lambda: self.values(f'up{{instance="{name}"}} == 0'), every=0.5)
        self._discover()
        wait_until(lambda: not self.values(f'up{{instance="{name}"}}'), every=0.5)


@pytest.mark.slow
@by_the_clock
def test_a_rollout_keeps_the_run_and_fires_no_alert_and_the_panels_agree_with_the_client(
    launch, serve, tmp_path
):
    cluster = Cluster(launch, serve, tmp_path)
    old, new = cluster.start("old"), cluster.start("new")
    responses = [http.get(f"{url}/rank/{n}", timeout=60) for url in (old, new) for n in range(50)]
    statuses = collections.Counter(each.status_code for each in responses)
    assert statuses == {200: 90, 503: 10}
    wait_until(lambda: cluster.values("sum(tfmetrics_requests_total)") == [100], every=0.5)

    def panel(title):
        return {
            labels.get("part") or labels.get("route") or labels.get("cause"): value
            for labels, value in ask(
                cluster.prometheus, query_of(title, window="10m", run="ranker")
            )
        }

    median = statistics.median(float(each.text) for each in responses)
    assert panel("Total failed requests") == {ROUTE: 10}
    assert panel("Median request latency") == {ROUTE: pytest.approx(median, rel=0.2)}
    parts = panel("Request time breakdown")
    assert max(parts, key=parts.get) == "waiting"
    assert sum(parts.values()) == pytest.approx(1)
    titles = {each["title"] for each in DASHBOARDS["inference"]["panels"]}
    unused = {"Total failed calls", "Total model loads", "Model load duration"}
    assert {each for each in titles - unused - {"Total worker exits"} if not panel(each)} == set()
    for target in PANELS["Memory by kind"]["targets"]:
        assert min(cluster.values(query_of("Memory by kind", target["refId"], run="ranker"))) >= 0

    cluster.stop("old")
    # A finding may be pending, since the app does sleep and fail. No other alert may be.
    wait_until(lambda: not cluster.values('ALERTS{kind=""}'), every=0.5)
    assert ask(cluster.prometheus, 'last_over_time(ALERTS{alertstate="firing",kind=""}[1h])') == []
    [(labels, _)] = ask(cluster.prometheus, "tfmetrics:service_requests:rate3m > 0")
    assert labels["run"] == "ranker"

    os.kill(int(http.get(f"{new}/healthz", timeout=60).text), signal.SIGKILL)
    wait_until(lambda: panel("Total worker exits").get("killed") == 1, every=0.5)
