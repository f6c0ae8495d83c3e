"""Compares the dashboards' queries in a real Prometheus with what real jobs measure themselves."""

import json
import math
import re
import sys
import time
from pathlib import Path

import pytest
from deployed import DASHBOARDS, PANELS, ask, query_of
from support import TFMETRICS, by_the_clock, status_of, wait_until

pytestmark = pytest.mark.slow

SECONDS = 20
LOADS = {"starved": (0.18, 0.1, 0, 2), "chatty": (0.04, 0.15, 0.15, 5)}
ACTIVITIES = ("input", "compute", "python")


def measured(log, end):
    """What each panel should show, by its title, its query and the activity or function."""
    lines = [json.loads(line) for line in log.read_text().splitlines()[:-1]]
    first, *_, last = (each for each in lines if end - SECONDS <= each["time"] <= end)
    rate = {key: (last[key] - first[key]) / (last["time"] - first["time"]) for key in last}
    most = max(("input", "python"), key=rate.get)
    return {
        # The time breakdown is sampled, so a small share has too large a relative error.
        **{("Time breakdown", "A", e): rate[e] for e in ACTIVITIES if rate[e] > 0.1},
        ("Steps/s", "A", ""): rate["steps"],
        ("Loss", "A", ""): last["loss"],
        ("Input wait", "A", "input"): rate["input"],
        ("Step time", "A", ""): 1 / rate["steps"],
        ("Learning rate", "A", ""): last["learning_rate"],
        ("Total traces", "A", "compiled"): last["traces"],
        ("Total XLA compilations", "A", ""): last["traces"],
        ("Process memory", "A", ""): last["memory"],
        ("CPU cores in use", "A", ""): rate["cpu"],
        ("Record bytes from file sources", "A", ""): rate["bytes"],
        ("Bytes from iterators", "A", ""): rate["bytes"],
        ("Iterator wait and time between fetches", "B", ""): 1 / rate["steps"],
        ("Total checkpoints", "A", ""): last["checkpoints"],
        ("Batches/s", "A", ""): rate["steps"],
        ("Batching delay", "A", ""): rate["delay"] / rate["steps"],
        ("Runs", "steps", ""): rate["steps"],
        ("Runs", "compute", ""): rate["compute"],
        ("Runs", "wasted", ""): (1 - rate["compute"]) * SECONDS,
        ("Runs", "most", most): rate[most] * SECONDS,
    }


@by_the_clock
def test_the_panels_show_what_each_of_two_runs_measures_itself(launch, watch, tmp_path):
    job = Path(__file__).with_name("timed_job.py")
    prometheus = watch(*[launch(sys.executable, job, run, *load) for run, load in LOADS.items()])
    whole = f"tfmetrics_model_steps_total offset {SECONDS + 2}s"
    wait_until(lambda: len(ask(prometheus, whole)) == len(LOADS), every=1)
    end = time.time() - 1

    def shown(run, title, ref, part=""):
        answer = ask(prometheus, query_of(title, ref, window=f"{SECONDS}s", run=run), end)
        [value] = [
            value
            for labels, value in answer
            if labels.get("activity", labels.get("function", "")) == part
        ]
        return value

    for run, (_, timeout, *_) in LOADS.items():
        truth = measured(tmp_path / f"{run}.jsonl", end)
        panels = {key: shown(run, *key) for key in truth}
        print(*(f"{run} {key}: {panels[key] / truth[key] - 1:+.1%}" for key in truth), sep="\n")
        assert panels == pytest.approx(truth, rel=0.1)
        assert shown(run, "Batching delay", "B") < 0.1 * timeout  # idle, so not overloaded


# These need a server with workers, as in test_real_rollout.py.
OF_SERVERS = {
    title
    for title, panel in PANELS.items()
    if re.search("tfmetrics_(request|worker_exits)", panel["targets"][0]["expr"])
}
WITHOUT_DATA = OF_SERVERS | {
    "Device memory",
    "Total TensorFlow errors",
    "Total failed calls",
    "Total failed deliveries",
    "Total tfmetrics errors",
    "Findings",
    "GPU power",
    "GPU temperature",
    "GPU utilization",
    "Services",
}


def test_the_other_panels_have_data_from_the_healthy_demo(launch, watch):
    prometheus = watch(launch(*TFMETRICS, "demo", "--port=0"))
    reads = "rate(tensorflow_core_checkpoint_read_read_durations_seconds_count[1m]) > 0"
    wait_until(lambda: ask(prometheus, reads), 120, every=1)

    def has_data(title):
        queries = [query_of(title, each["refId"], window="1m") for each in PANELS[title]["targets"]]
        return any(math.isfinite(value) for each in queries for _, value in ask(prometheus, each))

    without = WITHOUT_DATA | {"Time in the prefetch buffer"}  # needs TensorFlow 2.22
    wait_until(lambda: {title for title in PANELS if not has_data(title)} <= without, every=1)


def test_the_demos_service_fills_the_inference_dashboard_and_is_no_run(launch, watch):
    demo = launch(*TFMETRICS, "demo", "--port=0", "--scenario=service")
    prometheus = watch(demo)

    def answers(title):
        refs = (each["refId"] for each in PANELS[title]["targets"])
        return {ref for ref in refs if ask(prometheus, query_of(title, ref, window="1m"))}

    titles = {each["title"] for each in DASHBOARDS["inference"]["panels"]} - WITHOUT_DATA
    wait_until(lambda: all(map(answers, titles)), 120, every=1)
    assert answers("Services") >= {"state", "calls", "failing", "median", "p99"}
    assert answers("Runs") == set()
    assert status_of(demo.url)["workload"] == "inference"
    demo.process.terminate()
    demo.succeeds()
