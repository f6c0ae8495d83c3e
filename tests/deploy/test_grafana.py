"""The fleet's tables and links, from real jobs and a real Prometheus through Grafana's own code."""

import json
import re
import shutil
import subprocess
import time
import urllib.parse
from pathlib import Path

import pytest
from deployed import DASHBOARDS, PANELS, ask, query_of
from support import outside, wait_until

pytestmark = pytest.mark.slow

JOB = """
import itertools, sys, time, tfmetrics
run, wait, loss = sys.argv[1:]
print(tfmetrics.start(0, labels={"run": run} if run else {}).url)
def batches():
    while True:
        yield time.sleep(float(wait))
for _ in tfmetrics.steps(batches()):
    tfmetrics.record_values(loss=float(loss))
"""
SERVICE = """
import contextlib, sys, time, tensorflow as tf, tfmetrics
print(tfmetrics.start(0, labels={"run": sys.argv[1]}).url)
score = tf.function(tf.negative, input_signature=[tf.TensorSpec([None])])
while True:
    for request in ([1.0], [2.0], [3.0], "no number"):
        with contextlib.suppress(TypeError):
            score(tf.constant(request))
        time.sleep(0.01)
"""
SLURM, ODD = "4812345", "lr=1e+3 & wd #2"


@pytest.fixture(scope="module")
def grafana(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grafana")
    shutil.copytree(Path(__file__).with_name("grafana"), folder, dirs_exist_ok=True)
    install = [outside("npm"), "ci", "--ignore-scripts", "--no-audit", "--prefer-offline"]
    subprocess.run(install, cwd=folder, check=True)
    return [outside("node"), folder / "table.js"]


def rows_of(title, grafana, prometheus):
    panel, now = PANELS[title], time.time()
    answers = {
        target["refId"]: ask(prometheus, query_of(title, target["refId"], window="1m"), now)
        for target in panel["targets"]
    }
    given = json.dumps({"panel": panel, "answers": answers})
    [rows] = json.loads(subprocess.check_output(grafana, input=given, text=True))
    return rows


def texts(rows, *columns):
    return [tuple(row[column]["text"] for column in columns) for row in rows]


def instances_behind(cell, prometheus):
    """The instances that the linked dashboard shows. Grafana regex-escapes a variable's value."""
    [link] = map(urllib.parse.urlsplit, cell["links"])
    assert link.path == f"/d/{DASHBOARDS['overview']['uid']}"
    chosen = {
        name.removeprefix("var-"): re.sub(r"[+.]", r"\\\\\g<0>", value)
        for name, value in urllib.parse.parse_qsl(link.query, keep_blank_values=True)
    }
    found = ask(prometheus, query_of("Steps/s", window="1m", **chosen))
    return {labels["instance"] for labels, _ in found}


def test_the_fleets_rows_are_joined_sorted_and_formatted_and_link_to_their_run(
    grafana, python, watch
):
    loads = [(SLURM, 0.1, "nan"), (SLURM, 0.1, "nan"), (ODD, 0.01, 1), ("", 0.01, 1)]
    jobs = [
        python(JOB, *load, env={"SLURM_PROCID": str(number)} if load[0] == SLURM else {})
        for number, load in enumerate(loads)
    ]
    first, second, odd, unnamed = (job.url.split("/")[2] for job in jobs)
    prometheus = watch(*jobs)
    wait_until(lambda: len(ask(prometheus, "tfmetrics_model_steps_total offset 8s")) == len(jobs))
    wait_until(lambda: len(ask(prometheus, 'tfmetrics_finding_active{severity="critical"}')) == 2)

    rows = rows_of("Runs", grafana, prometheus)
    assert list(rows[0]) == [
        *("run", "State", "Time outside compute", "Largest overhead", "Compute share", "Steps/s"),
        *("Findings", "Worst finding", "job", "instance"),
    ]
    assert texts(rows[:1], "run", "State", "Largest overhead", "Worst finding") == [
        (SLURM, "failing", "input", "loss_not_finite")  # with two workers, it wastes most
    ]
    [figures] = texts(rows[:1], "Time outside compute", "Compute share", "Steps/s")
    assert re.fullmatch(r"[\d.]+ (s|mins?), [\d.]+%, [\d.]+ ops/s", ", ".join(figures))
    by_run = {row["run"]["text"]: row for row in rows}
    assert (len(rows), by_run.keys()) == (3, {SLURM, ODD, ""})
    assert instances_behind(by_run[SLURM]["run"], prometheus) == {first, second}
    assert instances_behind(by_run[ODD]["run"], prometheus) == {odd}
    assert instances_behind(by_run[""]["instance"], prometheus) == {unnamed}

    workers = texts(rows_of("Workers", grafana, prometheus), "run", "rank", "State", "instance")
    assert sorted(workers)[:3] == [
        ("", "", "running", unnamed),
        (SLURM, "0", "failing", first),
        (SLURM, "1", "failing", second),
    ]

    findings = rows_of("Findings", grafana, prometheus)
    assert texts(findings[:1], "run", "Workers") == [(SLURM, "2")]
    assert ("critical", "loss_not_finite", "loss") in texts(findings, "severity", "kind", "subject")
    assert instances_behind(findings[0]["run"], prometheus) == {first, second}


def test_a_services_row_has_its_errors_and_latency_and_links_to_its_models(grafana, python, watch):
    prometheus = watch(python(SERVICE, SLURM), python(SERVICE, SLURM), python(SERVICE, ODD))
    wait_until(lambda: len(ask(prometheus, 'tfmetrics_calls_total{status!="ok"} offset 8s')) == 3)

    rows = {row["run"]["text"]: row for row in rows_of("Services", grafana, prometheus)}
    assert rows.keys() == {SLURM, ODD}
    for run, row in rows.items():
        [figures] = texts([row], "Calls/s", "Call errors", "Call median", "Call p99")
        shown = re.fullmatch(r"[\d.]+ ops/s, ([\d.]+)%(, [\d.]+ [µm]s){2}", ", ".join(figures))
        assert float(shown[1]) == pytest.approx(25, abs=2)
        [link] = map(urllib.parse.urlsplit, row["run"]["links"])
        assert link.path == f"/d/{DASHBOARDS['inference']['uid']}"
        assert urllib.parse.parse_qs(link.query)["var-run"] == [run]
