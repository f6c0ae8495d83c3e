"""The deployment files and the chart."""

import json
import re
import subprocess
import sys

import pytest
import yaml
from deployed import DASHBOARDS, DEPLOY, RULES, RULES_FILE, run
from support import ROOT, http, outside, wait_until

import tfmetrics

MONITOR = yaml.safe_load((DEPLOY / "kubernetes/pod-monitor.yaml").read_text())["spec"]
DOCS = "https://wiki.test/tf"


def with_address(rules):
    return yaml.safe_load(rules.replace("runbook_url: docs/", f"runbook_url: {DOCS}/"))


def test_generated_files_have_not_drifted_and_take_an_address(tmp_path):
    pytest.importorskip("grafana_foundation_sdk", reason="needs Python 3.11")
    run(sys.executable, "-m", "deploy.generate", tmp_path)
    generated = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.*")]
    assert len(generated) == len(DASHBOARDS) + 2 == 8
    for name in generated:
        assert (DEPLOY / name).read_text() == (tmp_path / name).read_text(), "run make generate"
    run(sys.executable, "-m", "deploy.generate", tmp_path, f"--docs-url={DOCS}/")
    rules = yaml.safe_load((tmp_path / "prometheus/rules.yml").read_text())
    assert rules == with_address(RULES_FILE.read_text()) != RULES


def test_promtool_accepts_the_configuration():
    said = run(outside("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    assert f"SUCCESS: {len(RULES['groups'][0]['rules'])} rules" in said


def test_compose_accepts_its_file_and_all_that_it_mounts_exists():
    text = run(outside("docker-compose"), "-f", DEPLOY / "compose.yaml", "config")
    services = yaml.safe_load(text)["services"]
    assert sorted(services) == ["demo", "grafana", "prometheus"]
    assert (ROOT / services["demo"]["build"]["dockerfile"]).is_file()
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert all((ROOT / volume["source"]).exists() for volume in service.get("volumes", []))
    provider = yaml.safe_load(
        (DEPLOY / "grafana/provisioning/dashboards/tfmetrics.yml").read_text()
    )
    mounts = {volume["target"]: volume["source"] for volume in services["grafana"]["volumes"]}
    assert mounts[provider["providers"][0]["options"]["path"]] == str(DEPLOY / "grafana/dashboards")


def test_kustomize_builds_the_same_rules_and_a_monitor_that_finds_the_pod():
    built = yaml.safe_load_all(run(outside("kustomize"), "build", DEPLOY / "kubernetes"))
    specs = {resource["kind"]: resource["spec"] for resource in built}
    pod, monitor = specs["Deployment"]["template"], specs["PodMonitor"]
    assert specs["PrometheusRule"] == RULES
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert (
        monitor["podMetricsEndpoints"][0]["port"]
        == pod["spec"]["containers"][0]["ports"][0]["name"]
    )


def rendered(*settings):
    flags = [f"--set={each}" for each in settings]
    return list(yaml.safe_load_all(run(outside("helm"), "template", "tf", DEPLOY, *flags)))


def test_the_chart_installs_what_the_plain_files_hold():
    run(outside("helm"), "lint", "--strict", DEPLOY)
    *boards, monitor, rules = rendered()
    assert (monitor["kind"], monitor["spec"]) == ("PodMonitor", MONITOR)
    assert (rules["kind"], rules["spec"]) == ("PrometheusRule", RULES)
    files = {name: json.loads(text) for each in boards for name, text in each["data"].items()}
    assert files == {f"tfmetrics-{name}.json": each for name, each in DASHBOARDS.items()}
    assert {each["metadata"]["labels"]["grafana_dashboard"] for each in boards} == {"1"}


def test_the_chart_records_each_latency_objective():
    *_, rules = rendered("rules.latencyObjectives.ranker=0.05", "rules.latencyObjectives.asr=2")
    [group], [plain] = rules["spec"]["groups"], RULES["groups"]
    name = "tfmetrics:call_p99_objective:seconds"
    assert group["rules"] == [
        {"record": name, "expr": "vector(0.05)", "labels": {"model": "ranker"}},
        {"record": name, "expr": "vector(2)", "labels": {"model": "asr"}},
        *plain["rules"],
    ]


def test_the_chart_records_each_objective_for_requests(tmp_path):
    objectives = [{"run": 7, "route": "/items/{id}", "seconds": 0.06}, {"seconds": 2}]
    (tmp_path / "values.yml").write_text(json.dumps({"rules": {"requestObjectives": objectives}}))
    text = run(outside("helm"), "template", DEPLOY, "--values", tmp_path / "values.yml")
    *_, rules = yaml.safe_load_all(text)
    name = "tfmetrics:request_p99_objective:seconds"
    assert rules["spec"]["groups"][0]["rules"][:2] == [
        {"record": name, "expr": "vector(2)", "labels": {}},
        {"record": name, "expr": "vector(0.06)", "labels": {"run": "7", "route": "/items/{id}"}},
    ]


@pytest.mark.parametrize(
    ("setting", "said"),
    [("route=/a", "needs seconds"), ("seconds=60ms", "needs seconds"), ("path=/a", "not path")],
)
def test_the_chart_refuses_a_mistaken_objective(setting, said):
    command = [outside("helm"), "template", DEPLOY, f"--set=rules.requestObjectives[0].{setting}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode and said in result.stderr


def test_the_charts_values():
    monitor, rules = rendered(
        "dashboards.enabled=false",
        "labels.release=7",
        f"rules.docsUrl={DOCS}/",
        "podMonitor.namespaces={a,b}",
        "podMonitor.endpoint.scheme=https",
    )
    assert [each["metadata"]["labels"]["release"] for each in (monitor, rules)] == ["7", "7"]
    assert monitor["spec"]["namespaceSelector"] == {"matchNames": ["a", "b"]}
    [endpoint] = MONITOR["podMetricsEndpoints"]
    assert monitor["spec"]["podMetricsEndpoints"] == [{**endpoint, "scheme": "https"}]
    assert rules["spec"] == with_address(RULES_FILE.read_text())
    without = rendered("rules.enabled=false", "podMonitor.enabled=false")
    assert {each["kind"] for each in without} == {"ConfigMap"}


@pytest.mark.slow
def test_the_monitor_keeps_a_jobs_own_run_and_otherwise_names_it_after_the_controller(prometheus):
    def as_the_operator_writes(steps):
        return [{re.sub("[A-Z]", r"_\g<0>", k).lower(): v for k, v in s.items()} for s in steps]

    deployed = {
        "controller_kind": "ReplicaSet",
        "controller_name": "my-api-5d9c7b6f4",
        "label_pod_template_hash": "5d9c7b6f4",
    }

    def pod(name, server, **more):
        found = {"name": name, "node_name": "gpu7", "controller_name": "resnet-job", **more}
        labels = {f"__meta_kubernetes_pod_{key}": value for key, value in found.items()}
        return {"targets": [f"127.0.0.1:{server.port}"], "labels": labels}

    [endpoint] = MONITOR["podMetricsEndpoints"]
    with tfmetrics.start(0) as plain, tfmetrics.start(0, labels={"run": "mine"}) as named:
        query = prometheus(
            {
                "job_name": "podMonitor/default/tfmetrics/0",
                "static_configs": [
                    pod("plain", plain),
                    pod("named", named),
                    pod("deployed", plain, **deployed),
                ],
                "relabel_configs": as_the_operator_writes(endpoint["relabelings"]),
                "metric_relabel_configs": as_the_operator_writes(endpoint["metricRelabelings"]),
            }
        )
        labelled = "group without (version, tensorflow, python) (tfmetrics_build_info)"
        wait_until(lambda: len(query(labelled)) == 3)
        found = {labels.pop("instance"): labels for labels, _ in query(labelled)}
    common = {"job": "tensorflow", "node": "gpu7"}
    runs = {"plain": "resnet-job", "named": "mine", "deployed": "my-api"}
    assert found == {name: {**common, "run": run} for name, run in runs.items()}


def test_old_groups_of_one_job_are_deleted(serve):
    gateway = f"http://{serve('prometheus-pushgateway', '--persistence.file=')}"
    for job, group in [("tensorflow", {"run": "a/b é c", "instance": ""}), ("other", {})]:
        tfmetrics.start(push=gateway, push_job=job, push_group=group).close()

    def jobs():
        groups = http.get(f"{gateway}/api/v1/metrics").json()["data"]
        return sorted(group["labels"]["job"] for group in groups)

    script = [sys.executable, DEPLOY / "pushgateway/delete_old_groups.py", gateway]
    assert run(*script) == ""
    assert jobs() == ["other", "tensorflow"]
    assert "a/b é c" in run(*script, "--hours=0")
    wait_until(lambda: jobs() == ["other"], 10)
