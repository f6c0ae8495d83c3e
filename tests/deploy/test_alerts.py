"""The rules under `promtool test rules`."""

import json
import re

import pytest
from deployed import (
    FAILED,
    HEARTBEAT,
    IS_LAST,
    KILLED,
    RULES,
    STATES,
    assert_gives,
    breakdown,
    failed,
    finding,
    killed,
    process,
    query_of,
    run,
    series_of,
)
from support import ROOT, outside

from tfmetrics._diagnosis.checks import CHECKS

pytestmark = pytest.mark.prometheus

ALERTS = {rule["alert"]: rule for rule in RULES["groups"][0]["rules"] if "alert" in rule}
READABLE = 'tfmetrics_source_up{source="registry"}'
INFO = 'tfmetrics_build_info{version="1"}'
OF_ONE_JOB = [each for each in CHECKS if each.kind != "straggler"]
FIRST = 'run="a",instance="host0"'
FIRING = 'ALERTS{alertstate="firing"}'


def check(tmp_path, firing, *workers):
    """Asserts that exactly these alerts fire, all for the first worker.

    Each worker of run "a" is given as its differences from a healthy process.
    """
    processes = [process(f'run="a",instance="host{n}"', each) for n, each in enumerate(workers)]
    fired = f"count by (alertname, run, instance) (max_over_time({FIRING}[30m]))"
    assert_gives(tmp_path, processes, {fired: {f'alertname="{n}",{FIRST}': 1 for n in firing}})


def test_each_finding_raises_its_own_alert_with_its_severity_unless_that_is_info(tmp_path):
    processes = [
        process(f'instance="{each.kind}-{severity}"', {finding(each.kind, severity, "f"): "1x30"})
        for each in OF_ONE_JOB
        for severity in ("critical", "warning", "info")
    ]
    expected = {
        f'alertname="{each.alert}",instance="{each.kind}-{severity}",severity="{severity}"': 1
        for each in OF_ONE_JOB
        for severity in ("critical", "warning")
    }
    assert_gives(
        tmp_path, processes, {f"sum by (alertname, instance, severity) ({FIRING})": expected}
    )


@pytest.mark.parametrize(
    ("labels", "worker"),
    [
        ({}, "a on node1"),
        ({"instance": ""}, "a"),
        ({"run": ""}, "node1"),
        ({"process": "0"}, "a on node1, process 0"),
        ({"process": "0", "rank": "1"}, "a on node1, worker 1"),
        ({"rank": "worker-1"}, "a on node1, worker 1"),
        ({"rank": "chief-0"}, "a on node1, chief 0"),
    ],
)
def test_a_summary_names_the_worker_and_the_function(tmp_path, labels, worker):
    callee = {"model": "ranker", "version": "3", "function": "score"}
    labels = {"run": "a", "instance": "node1", **callee, **labels}
    labels = {name: value for name, value in labels.items() if value}
    annotations = {"summary": ALERTS["TensorFlowCallsSlow"]["annotations"]["summary"]}
    rule = {"alert": "Example", "expr": "vector(1)"}
    for name, value in labels.items():
        rule["expr"] = f'label_replace({rule["expr"]}, "{name}", "{value}", "", "")'
    rules = {"groups": [{"name": "example", "rules": [rule | {"annotations": annotations}]}]}
    (tmp_path / "rules.yml").write_text(json.dumps(rules))

    summary = f"{worker}: Calls to ranker/3.score exceed their latency objective"
    alert = {"exp_labels": labels, "exp_annotations": {"summary": summary}}
    test = {"eval_time": "1m", "alertname": "Example", "exp_alerts": [alert]}
    suite = {"rule_files": ["rules.yml"], "tests": [{"interval": "1m", "alert_rule_test": [test]}]}
    (tmp_path / "suite.yml").write_text(json.dumps(suite))
    run(outside("promtool"), "test", "rules", tmp_path / "suite.yml")


def test_a_failed_scrape_does_not_end_a_findings_alert(tmp_path):
    gap = {finding("stalled", "critical"): "1x20 stale 1x8", "up": "1x20 0 1x8"}
    assert_gives(tmp_path, [process(FIRST, gap)], {f"count({FIRING})": {"": 1}}, at="23m")


GONE = "1x9 stale"
FAULTS = {
    "a target that is down": ("TfmetricsDown", {"up": "1x9 0x20", INFO: GONE}),
    "a frozen worker behind serve": (
        "TfmetricsDown",
        {"tfmetrics_process_up": "1x9 0x20", INFO: GONE},
    ),
    "a killed worker behind serve": ("TensorFlowJobLost", {KILLED: "_x10 1x20", INFO: GONE}),
    "an unreadable registry": ("TfmetricsCannotRead", {READABLE: "0x30"}),
    "a killed job in a gateway": (
        "TensorFlowJobLost",
        killed() | {finding("stalled", "critical"): "_x10 1x20", READABLE: "1x9 0x20"},
    ),
    "a job killed after one push": ("TensorFlowJobLost", killed() | {HEARTBEAT: "0.5x30"}),
    "a killed job whose samples end, as over OTLP": (
        "TensorFlowJobLost",
        killed() | {HEARTBEAT: "0.01+0.001x9", IS_LAST: "0x9"},
    ),
    "a failed job in a gateway": (
        "TensorFlowJobFailed",
        failed() | {finding("stalled", "critical"): "_x10 1x20"},
    ),
    "a failed job whose samples end, as over OTLP": (
        "TensorFlowJobFailed",
        failed() | {HEARTBEAT: "0.01+0.001x10", IS_LAST: "0x9 1", FAILED: "_x10 1"},
    ),
    "a failed worker that is replaced at once": ("TensorFlowJobFailed", {FAILED: "_x10 1 stale"}),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_raises_one_alert_which_names_the_run(tmp_path, case):
    alert, changes = FAULTS[case]
    check(tmp_path, [alert], changes, {})


def test_a_target_that_has_never_answered_is_down(tmp_path):
    target = [{"series": 'up{job="tensorflow",instance="host0"}', "values": "0x30"}]
    assert_gives(
        tmp_path, [target], {f"sum by (alertname) ({FIRING})": {'alertname="TfmetricsDown"': 1}}
    )


@pytest.mark.parametrize(
    "changes",
    [
        killed() | {HEARTBEAT: "0.01+0.001x9 0.5x200", IS_LAST: "0x200"},
        {KILLED: "_x10 1x200"},
        # Neither a failed scrape nor the next run brings an old failure back.
        {HEARTBEAT: "0.01+0.001x9 0.5x160 1+1x30", FAILED: "_x10 1x80 stale 1x77 stale"},
    ],
)
def test_a_lost_or_failed_job_stops_alerting_after_an_hour(tmp_path, changes):
    lost = process(FIRST, changes)
    assert_gives(tmp_path, [lost], {f"count({FIRING})": {"": 1}}, at="65m")
    assert_gives(tmp_path, [lost], {f"count(max_over_time({FIRING}[2h]))": {}}, at="200m")


def test_a_job_that_fails_again_in_the_same_place_alerts_again(tmp_path):
    twice = {HEARTBEAT: "0.01+0.001x9 0.5x99 1+1x9 0.7x9", FAILED: "_x10 1x99 stale _x9 1x9"}
    for at, firing in [("115m", {}), ("121m", {"": 1})]:
        assert_gives(tmp_path, [process(FIRST, twice)], {f"count({FIRING})": firing}, at=at)


def each_minute(value_at, every):
    """30 minutes in steps of 5 s, with a sample at each `every` seconds."""
    return " ".join("_" if time % every else str(value_at(time)) for time in range(0, 1805, 5))


@pytest.mark.parametrize("every", [60, 65], ids=["scraped from a gateway", "sent by OTLP"])
def test_a_job_that_delivers_each_minute_is_alive_and_its_finding_alerts(tmp_path, every):
    """A delivery takes time, so deliveries are just over a minute apart."""
    values = {
        HEARTBEAT: lambda time: time // 65,
        IS_LAST: lambda time: 0,
        finding("stalled", "critical"): lambda time: 1,
        'tfmetrics_time_seconds_total{activity="input"}': lambda time: time // 65 * 65,
    }
    job = series_of(FIRST, {name: each_minute(each, every) for name, each in values.items()})
    state = query_of("Runs", "state", window="10m")
    expected = {
        "sum(max_over_time(tfmetrics:page:frozen[30m]))": {"": 0},
        "group by (alertname) (max_over_time(ALERTS[30m]))": {'alertname="TensorFlowStalled"': 1},
        f"sum(count_over_time({FIRING}[1497s]))": {"": 300},  # without a gap
        f"sum(max_over_time(({state})[25m:5s]))": {"": list(STATES.values()).index("failing")},
    }
    assert_gives(tmp_path, [job], expected, step="5s")


def test_a_straggler_waits_more_than_the_training_workers_of_its_own_run(tmp_path):
    slow = breakdown(input=30)
    check(tmp_path, ["TensorFlowStraggler"], slow, {}, {})
    evaluator = {'tfmetrics_model_steps_total{phase="train"}': None, **breakdown(evaluation=60)}
    check(tmp_path, [], slow, slow, evaluator, killed(1, is_last=1))
    unrelated = [
        process(FIRST, slow),
        process('run="b",instance="host1"'),
        process('instance="host2"', slow),
        process('instance="host3"'),
    ]
    assert_gives(tmp_path, unrelated, {FIRING: {}})


def ranked(number):
    return {f'tfmetrics_worker_info{{rank="worker-{number}"}}': "1x30"}


def gone(changes):
    """The series of a worker that stops answering in the tenth minute."""
    names = [INFO, HEARTBEAT, READABLE, 'tfmetrics_model_steps_total{phase="train"}', *breakdown()]
    return dict.fromkeys([*names, *ranked(1)], GONE) | changes


STANDS = {
    finding("stalled", "critical", "a step"): "_x10 1x20",
    'tfmetrics_model_steps_total{phase="train"}': "0+600x9 5400x20",
}
STARVED = {finding("cpu_starved", "warning", "neighbours"): "1x30"}
HANGS = {
    'tfmetrics_time_seconds_total{activity="input"}': "0+1x9 69+60x20",
    'tfmetrics_time_seconds_total{activity="compute"}': "0+59x9 531x20",
}


@pytest.mark.parametrize(
    ("culprit", "peers", "severity"),
    [
        pytest.param(breakdown(input=30), {}, "warning", id="a slow loader"),
        pytest.param(breakdown(python=30), {}, "warning", id="a slow callback"),
        pytest.param(STARVED, {}, "warning", id="a starved core"),
        pytest.param(STARVED, STARVED, None, id="all are starved"),
        pytest.param(gone({"up": "1x9 0x20"}), STANDS, "critical", id="frozen"),
        pytest.param(gone({"up": "1x9 0x20"}), {}, None, id="frozen, and not waited for"),
        pytest.param(gone({KILLED: "_x10 1x20"}), STANDS, None, id="lost, which has its own alert"),
        pytest.param(STANDS | HANGS, STANDS, "critical", id="its loader hangs"),
        pytest.param(STANDS, STANDS, None, id="all wait in a step"),
    ],
)
def test_the_worker_that_holds_up_its_run_is_named_by_its_rank(tmp_path, culprit, peers, severity):
    processes = [
        process(f'run="a",instance="host{n}"', ranked(n) | (culprit if n == 1 else peers))
        for n in range(3)
    ]
    fired = 'max_over_time(ALERTS{alertstate="firing",alertname="TensorFlowStraggler"}[30m])'
    expected = {f'rank="worker-1",severity="{severity}"': 1} if severity else {}
    assert_gives(tmp_path, processes, {f"count by (rank, severity) ({fired})": expected})


def test_the_counters_of_a_finished_worker_do_not_hide_the_one_that_stalls_the_others(tmp_path):
    finished = series_of(
        FIRST + ',process="2"', {'tfmetrics_model_steps_total{phase="train"}': "9x30"}
    )
    processes = [
        process(f'{FIRST},process="{n}"', e) for n, e in enumerate([STANDS, STANDS | HANGS])
    ]
    fired = 'ALERTS{alertstate="firing",alertname="TensorFlowStraggler",severity="critical"}'
    expected = {f"count by (process) ({fired})": {'process="1"': 1}}
    assert_gives(tmp_path, [*processes, finished], expected)


@pytest.mark.parametrize(
    "changes",
    [
        {finding("input_bound", "warning"): "1x30"},
        gone({"up": "1x9 0x20"}),
        gone({KILLED: "_x10 1x20"}),
        {FAILED: "_x10 1 stale", **dict.fromkeys(ranked(1), GONE)}
        | dict.fromkeys(ranked(2), "_x10 1x20"),
    ],
    ids=["a finding", "down", "killed", "failed, and replaced by another rank"],
)
def test_an_alert_has_the_rank_of_its_worker_even_when_that_is_gone(tmp_path, changes):
    fired = f"count by (rank) (max_over_time({FIRING}[30m]))"
    assert_gives(tmp_path, [process(FIRST, ranked(1) | changes)], {fired: {'rank="worker-1"': 1}})


def test_workers_that_push_from_one_host_keep_their_own_ranks(tmp_path):
    slow = {finding("input_bound", "warning"): "1x30", "tfmetrics_worker_info": "1x30", "up": None}
    processes = [process(f'{FIRST},process="0",rank="{rank}"', slow) for rank in "01"]
    assert_gives(
        tmp_path, processes, {f"count by (rank) ({FIRING})": {'rank="0"': 1, 'rank="1"': 1}}
    )


def test_a_straggler_that_serve_finds_raises_the_same_alert_once_unless_it_is_muted(tmp_path):
    found, muted = ({finding("straggler", each, "0"): "1x30"} for each in ("warning", "info"))
    check(tmp_path, ["TensorFlowStraggler"], found, {})
    check(tmp_path, ["TensorFlowStraggler"], found | breakdown(input=30), {})
    check(tmp_path, [], muted | breakdown(input=30), {})


QUIET = {
    "healthy": {},
    "healthy, and pushing": {IS_LAST: "0x30", "up": None},
    "a restart": {"up": "1x13 0 0 1x14", READABLE: "1x13 stale _ 0 1x13"},
    "a finding that passes": {finding("input_bound", "warning"): "_x10 1 1 stale"},
    "a job that was interrupted": (
        killed(is_last=1) | {'tfmetrics_run_ended{how="interrupt",outcome="unknown"}': "_x10 1x20"}
    ),
    "a job that has ended with a finding": (
        killed(is_last=1) | {finding("input_bound", "warning"): "_x8 1x22"}
    ),
}


@pytest.mark.parametrize("case", QUIET)
def test_no_alert_fires(tmp_path, case):
    check(tmp_path, [], QUIET[case], {})


def test_the_recording_rules_give_shares_of_the_wall_clock(tmp_path):
    expected = {
        "tfmetrics:input_wait:ratio_rate2m": 0.25,
        "tfmetrics:evaluating:ratio_rate2m": 0.1,
        "tfmetrics:steps:rate2m": 10,
        "tfmetrics:page:frozen": 0,
    }
    assert_gives(
        tmp_path,
        [process(FIRST, breakdown(input=15, evaluation=6))],
        {f"round(sum({name}), 0.01)": {"": value} for name, value in expected.items()},
    )


def test_each_alert_links_to_its_finding_or_to_its_entry_in_the_runbook():
    links = {name: rule["annotations"]["runbook_url"] for name, rule in ALERTS.items()}
    runbook = (ROOT / "docs/runbook.md").read_text()
    entries = re.findall(r"(?m)^## (\w+)$", runbook)
    expected = {name: f"docs/runbook.md#{name.lower()}" for name in entries}
    assert links == expected | {each.alert: f"docs/findings.md#{each.kind}" for each in OF_ONE_JOB}
    listed = re.findall(r"(?m)^\| `(\w+)` \| .*\(findings.md#(\w+)\)", runbook)
    assert sorted(listed) == sorted((each.alert, each.kind) for each in OF_ONE_JOB)
