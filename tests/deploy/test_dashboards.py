"""The structure of the dashboards, and the results of their queries on known series."""

import json
import re

import grpc
import pytest
from deployed import (
    DASHBOARDS,
    DEPLOY,
    FAILED,
    HEARTBEAT,
    IS_LAST,
    KILLED,
    PANELS,
    RULES,
    STATES,
    assert_gives,
    breakdown,
    calls,
    failed,
    filled,
    finding,
    killed,
    process,
    query_of,
    requests,
    series_of,
)
from support import ROOT, page_of

from tfmetrics._aggregation._distribution import Latencies
from tfmetrics._types._gpus import Gpu, GpuReading, Gpus
from tfmetrics._types._requests import UNMATCHED, is_server_error
from tfmetrics.reader.gpus import _poller as gpu_metrics

A_GPU = Gpus((Gpu(0, GpuReading("GPU-0", "", {}, utilization=1, watts=1, celsius=1), {}),))
A = 'run="a",instance="host0"'


def shown(title, by="run", ref="A", **settings):
    # Not sum(), which would hide a run that has two lines.
    query = query_of(title, ref, **settings)
    return f"round(avg by ({by}) ({query}) * count by ({by}) ({query}) ^ 2, 0.01)"


@pytest.mark.parametrize("name", sorted(DASHBOARDS))
def test_a_dashboard_keeps_the_linters_rules(name):
    units = pytest.importorskip("grafana_foundation_sdk.models.units", reason="needs Python 3.11")
    dashboard = DASHBOARDS[name]
    variables = {each["name"]: each for each in dashboard["templating"]["list"]}
    assert dashboard["editable"] is False
    assert [variables["datasource"][key] for key in ("type", "query")] == [
        "datasource",
        "prometheus",
    ]
    for label, everything in {
        "job": ".+",
        "instance": ".+",
        "namespace": ".*",
        "run": ".*",
    }.items():
        settings = [variables[label][key] for key in ("type", "multi", "allValue", "refresh")]
        assert settings == ["query", True, everything, 2]
        assert variables[label]["datasource"]["uid"] == "$datasource"
    for panel in dashboard["panels"]:
        assert panel["title"] and panel["targets"]
        assert re.search(r"\S\. Normal: \w", panel["description"])
        assert panel["datasource"]["uid"] == "$datasource"
        assert panel["fieldConfig"]["defaults"]["unit"] in vars(units).values()
        for query in (target["expr"] for target in panel["targets"]):
            selectors = re.findall(r"\b(?:tensorflow|tfmetrics|process)_\w+({.*?})?", query)
            assert {each[:34] for each in selectors} == {'{job=~"$job", instance=~"$instance'}


def test_the_dashboards_have_the_schema_of_the_grafana_that_compose_runs():
    [version] = re.findall(r"grafana/grafana:(\S+)", (DEPLOY / "compose.yaml").read_text())
    assert {each["schemaVersion"] for each in DASHBOARDS.values()} == {{"12.1.0": 41}[version]}


def test_no_query_or_rule_names_a_metric_that_is_not_exported():
    exported = {
        IS_LAST,
        KILLED,
        "tfmetrics_process_up",
        "tfmetrics_run_ended",
        "tfmetrics_worker_exits_total",
        "tfmetrics_delivery_failures_total",
        "process_cpu_seconds_total",
        "process_resident_memory_bytes",
    }
    exported |= set(
        re.findall(r"# TYPE (\w+)", page_of(gpu_metrics.metrics(A_GPU)).render().decode())
    )
    for line in (ROOT / "tests/pinned/tensorflow-cpu-2.22.txt").read_text().splitlines():
        _, kind, name, *off = re.sub("{.*}", "", line).split()
        suffixes = {"histogram": ["_bucket", "_sum", "_count"], "summary": ["", "_sum", "_count"]}
        exported |= {name + suffix for suffix in suffixes.get(kind, [""]) if not off}
    texts = [json.dumps(DASHBOARDS), *(rule["expr"] for rule in RULES["groups"][0]["rules"])]
    named = set(re.findall(r"\b(?:tensorflow|tfmetrics|process)_\w+", " ".join(texts)))
    assert len(named) > 40
    assert named - exported == set()


def test_every_sum_keeps_runs_and_namespaces_apart():
    for title, panel in PANELS.items():
        for query in (target["expr"] for target in panel["targets"]):
            pattern = r"\b(?:sum|avg|max|min|count|group|topk)\b ?(.{23})"
            assert set(re.findall(pattern, query)) <= {"by (job, namespace, run"}, title


def test_the_variables_choose_among_runs_that_share_a_host(tmp_path):
    memory = "process_resident_memory_bytes"
    processes = [
        process(f'namespace="x",{A}', breakdown(input=6) | {memory: "1x30"}),
        process(f'namespace="y",{A}', breakdown(input=12) | {memory: "2x30"}),
        process(
            'namespace="y",run="b",instance="host0"',
            breakdown(input=30) | {memory: "3x30", "up": ""},
        ),
        process('namespace="y",run="old",instance="host0"', killed() | {memory: "4x30"}),
    ]
    by, xa, ya = "namespace, run", 'namespace="x",run="a"', 'namespace="y",run="a"'
    expected = {
        shown("Input wait", by, run="a"): {xa: 0.1, ya: 0.2},
        shown("Input wait", by, run="a", namespace="y"): {ya: 0.2},
        shown("Process memory", by, run="a", namespace="y"): {ya: 2},
        shown("Process memory", "run", namespace="y"): {'run="a"': 2, 'run="b"': 3},
    }
    assert_gives(tmp_path, processes, expected)


def test_a_first_event_shows(tmp_path):
    writes = "tensorflow_core_checkpoint_write_write_durations_seconds"
    first = {
        'tensorflow_data_error_total{error_type="x",status_code="y"}': "_x29 1 1",
        f'{writes}_count{{api_label="x"}}': "_x29 1 1",
        f'{writes}_sum{{api_label="x"}}': "_x29 7 7",
    }
    values = {"Total TensorFlow errors": 1, "Total checkpoints": 1, "Checkpoint duration": 7}
    expected = {shown(title): {'run="a"': value} for title, value in values.items()}
    assert_gives(tmp_path, [process(A, first)], expected)


def test_graph_optimisation_is_counted_once(tmp_path):
    seconds = {"*": 10, "OptimizeMainGraph": 9, "constant_folding": 8}
    name = 'tensorflow_core_graph_optimization_seconds_total{{kind="Grappler",name="{}"}}'
    passes = {name.format(each): f"{value}x30" for each, value in seconds.items()}
    expected = {shown("Total graph optimization time"): {'run="a"': 10}}
    assert_gives(tmp_path, [process(A, passes)], expected)


def test_a_stage_stays_level_between_its_updates(tmp_path):
    every_other_minute = " ".join(str(minute // 2 * 12_000) for minute in range(31))
    stage = {'tensorflow_data_elements_total{name="Map"}': every_other_minute}
    level = f"({query_of('Elements by stage', window='1m')})[10m:1m]"
    expected = {f"sum(min_over_time({level})) > bool 85": {"": 1}}
    expected |= {f"sum(max_over_time({level})) < bool 115": {"": 1}}
    assert_gives(tmp_path, [process(A, stage)], expected)


SLOW, NAN = finding("input_bound", "warning", "map"), finding("loss_not_finite", "critical")
FLEET = [
    process('run="fine",instance="a"', {finding("retracing", "info"): "1x30"}),
    process('run="slow",instance="b"', breakdown(input=30, python=6) | {SLOW: "1x30"}),
    process('run="slow",instance="c"', breakdown(input=12, python=6) | {SLOW: "1x30"}),
    process(
        'run="nan",instance="d"', breakdown(input=1, checkpoint=5) | {SLOW: "1x30", NAN: "1x30"}
    ),
    process('run="lost",instance="e"', killed(25) | {SLOW: "1x30"}),
    process('run="lost",instance="f"'),
    process('run="shot",instance="l",process="0"', {KILLED: "_x28 1 1"}),
    process('run="done",instance="g"', killed(29, is_last=1) | {SLOW: "1x30"}),
    process('run="raised",instance="m"', failed(29)),
    process('run="sent",instance="n"', failed(23) | {HEARTBEAT: "1+1x23", FAILED: "_x23 1"}),
    process('run="retried",instance="o"', {FAILED: "_x23 1 stale"}),
    process('run="down",instance="h"', {"up": "1x28 0 0"}),
    process('run="older",instance="i"', killed(5)),
    process('instance="j"'),
    process('instance="k"', breakdown(input=3)),
]


def test_the_fleet_has_a_row_for_each_run_and_for_each_process_without_one(tmp_path):
    def column(ref, by="run, instance", only=""):
        return shown("Runs", by, ref, window="10m", **({"run": only} if only else {}))

    number = {text: each for each, text in STATES.items()}
    states = {
        'run="fine"': "running",
        'run="slow"': "losing time",
        'run="nan"': "failing",
        'run="lost"': "lost",
        'run="shot"': "lost",
        'run="done"': "ended",
        'run="raised"': "failed",
        'run="sent"': "failed",
        'run="retried"': "running",
        'run="down"': "not answering",
        'instance="j"': "running",
        'instance="k"': "running",
    }
    slow, nan = 'run="slow"', 'run="nan"'
    expected = {
        column("state"): {row: number[state] for row, state in states.items()},
        column("wasted", only="slow|older|"): {slow: 540, 'instance="j"': 10, 'instance="k"': 30},
        column("compute", only="slow|older|nan"): {slow: 0.55, nan: 0.9},
        column("steps", only="slow|lost"): {slow: 10, 'run="lost"': 10},
        column("most", "run, activity", "slow|nan|older"): {
            f'{slow},activity="input"': 420,
            f'{nan},activity="checkpoint"': 50,
        },
        column("findings"): {slow: 1, nan: 2},
        column("worst", "run, kind"): {
            f'{slow},kind="input_bound"': 1,
            f'{nan},kind="loss_not_finite"': 2,
        },
        shown("Findings", "run, kind", "workers", run="slow"): {f'{slow},kind="input_bound"': 2},
    }
    assert_gives(tmp_path, FLEET, expected)


def test_each_worker_has_a_row_with_the_rank_that_it_last_reported(tmp_path):
    def reported(rank):
        return f'tfmetrics_worker_info{{rank="{rank}"}}'

    waits = {"tfmetrics_cpu_wait_seconds_total": "0+30x30"}
    processes = [
        process(
            'run="a",instance="a"', {reported(0): "1x30"} | breakdown(input=30, python=6) | waits
        ),
        process('run="a",instance="b"', {reported(0): "1x22 stale", reported(1): "_x23 1x3 stale"}),
        process('run="a",instance="c",rank="2"', {"tfmetrics_worker_info": "1x30"} | breakdown()),
        process('run="a",instance="evaluator"', {'tfmetrics_model_steps_total{phase="train"}': ""}),
    ]
    a, b, c = (f'instance="{name}",rank="{rank}"' for rank, name in enumerate("abc"))
    expected = {"delay": {a: 0.6, b: 0.02, c: 0}, "cores": {a: 0.5}, "steps": {a: 10, b: 10, c: 10}}
    columns = {shown("Workers", "instance, rank", k, window="10m"): v for k, v in expected.items()}
    assert_gives(tmp_path, processes, columns)


def test_the_fleet_adds_up_the_idle_hours_of_a_runs_gpus_while_it_lives(tmp_path):
    def busy(*shares):
        return {
            f'tfmetrics_gpu_utilization_ratio{{gpu="{n}"}}': f"{each}x30"
            for n, each in enumerate(shares)
        }

    processes = [
        process('run="half",instance="a"', busy(1, 0)),
        process('run="half",instance="b"', busy(0.5, 0.5)),
        process('run="gone",instance="c"', killed(10) | busy(0)),
        process('run="cpu",instance="d"'),
    ]
    hours = f"round({shown('Runs', 'run', 'gpus', window='24m')}, 0.1)"
    assert_gives(tmp_path, processes, {hours: {'run="half"': 0.8, 'run="gone"': 0.1}})


SERVING = calls(600, {0.001: 0.9, 0.02: 0.1}, errors=60)
WITHOUT_STEPS = {'tfmetrics_model_steps_total{phase="train"}': None, **breakdown(idle=60)}
TRAINING = {'tfmetrics_calls_total{function="step",status="ok"}': "0+600x30"}
MIXED = [
    # a parent that loads the model for its workers
    process('run="api",instance="a",process="0"', WITHOUT_STEPS),
    process('run="api",instance="a",process="1"', SERVING),
    process(
        'run="api",instance="a",process="2"',
        calls(1800, {0.001: 1}) | {finding("cold_start", "warning"): "1x30"},
    ),
    process('run="train",instance="b"', TRAINING),
    process('run="train",instance="evaluator"', SERVING),
    process('instance="c",process="0"', TRAINING),
    process('instance="c",process="1"', SERVING),
    process('instance="starting"', WITHOUT_STEPS),
    process('run="proxy",instance="e"', requests(600, {0.1: 1}, others={"500": 60})),
]


def test_the_fleet_lists_services_apart_and_counts_none_of_their_time_as_waste(tmp_path):
    def column(title, ref):
        return shown(title, "run, instance, process", ref, window="10m")

    api, proxy, unnamed = 'run="api"', 'run="proxy"', 'instance="c",process="1"'
    runs = {'run="train"': 460, 'instance="c",process="0"': 10, 'instance="starting"': 600}
    expected = {
        column("Runs", "wasted"): runs,
        column("Runs", "state"): dict.fromkeys(runs, 1),
        column("Runs", "findings"): {},
        column("Services", "state"): {api: 2, unnamed: 1, proxy: 1},
        column("Services", "requests"): {proxy: 10},
        column("Services", "errors"): {proxy: 0.1},
        column("Services", "slowest"): {proxy: 0.1},
        column("Services", "calls"): {api: 40, unnamed: 10},
        column("Services", "failing"): {api: 0.03, unnamed: 0.1},
        column("Services", "p99"): {api: 0.02, unnamed: 0.02},
        column("Services", "findings"): {api: 1},
    }
    assert_gives(tmp_path, MIXED, expected)


def test_a_finding_about_all_workers_is_shown_once_and_alerts_once(tmp_path):
    workers = [process(f'{A},process="{number}"', SERVING) for number in "01"]
    of_all = series_of(A, {finding("requests_failing", "critical"): "1x30"})
    [marks] = DASHBOARDS["inference"]["annotations"]["list"]
    expected = {
        shown("Services", ref="state"): {'run="a"': list(STATES.values()).index("failing")},
        shown("Services", ref="findings"): {'run="a"': 1},
        shown("Findings", ref="workers"): {'run="a"': 1},
        f"count({filled(marks['expr'])})": {"": 1},
        'count(ALERTS{alertstate="firing"})': {"": 1},
    }
    assert_gives(tmp_path, [*workers, of_all], expected)


def test_inference_adds_up_the_workers_and_keeps_the_versions_apart(tmp_path):
    newer = calls(60, {0.3: 1}, callee='model="ranker",version="4",function="serve"')
    processes = [*MIXED, process('run="api",instance="d"', newer)]
    values = {
        "Calls/s": (40, 1),
        "Call error rate": (0.03, 0),
        "Mean call latency": (0, 0.3),
        "Median call latency": (0, 0.32),
        "p99 call latency": (0.02, 0.34),
    }
    expected = {
        shown(title, "version", run="api"): {'version="3"': old, 'version="4"': new}
        for title, (old, new) in values.items()
    }
    expected[shown("Service time breakdown", "activity", run="api")] = {
        'activity="compute"': 0.25,
        'activity="idle"': 0.75,
        'activity="input"': 0,
    }
    assert_gives(tmp_path, processes, expected)


def test_inference_adds_up_the_requests_of_all_workers_by_route(tmp_path):
    def worker(**parts):
        name = 'tfmetrics_request_time_seconds_total{{route="/rank",part="{}"}}'
        seconds = {name.format(part): f"0+{each}x30" for part, each in parts.items()}
        return seconds | {"tfmetrics_requests_in_progress": "3x30"}

    failing = requests(600, {0.1: 1}, others={"503": 60, "404": 120})
    by_grpc = requests(60, {1: 1}, "/Ranker/Rank", {"INTERNAL": 6, "NOT_FOUND": 30})
    healthy = requests(1800, {0.3: 1}) | requests(60, {0.01: 1}, "/healthz")
    exits = {'tfmetrics_worker_exits_total{cause="killed"}': "_x29 2 2"}
    processes = [
        process('run="a",instance="a",process="1"', failing | by_grpc | worker(model=60)),
        process('run="a",instance="b",process="1"', healthy | worker(python=180, waiting=360)),
        *(series_of(f'run="a",instance="{each}"', exits) for each in "ab"),
    ]
    rank, grpc, health = (f'route="{each}"' for each in ("/rank", "/Ranker/Rank", "/healthz"))
    expected = {
        shown("Requests/s", "route"): {rank: 40, grpc: 1, health: 1},
        shown("Request error rate", "route"): {rank: 0.03, grpc: 0.1, health: 0},
        shown("Total failed requests", "status"): {'status="503"': 1800, 'status="INTERNAL"': 180},
        shown("Mean request latency", "route"): {rank: 0.25, grpc: 1, health: 0.01},
        shown("Request time breakdown", "part"): {
            'part="model"': 0.1,
            'part="python"': 0.3,
            'part="waiting"': 0.6,
        },
        shown("Requests in progress"): {'run="a"': 6},
        shown("Total worker exits", "cause"): {'cause="killed"': 4},
    }
    assert_gives(tmp_path, processes, expected)


def test_failed_requests_are_those_of_the_status_page_even_if_their_worker_has_exited(tmp_path):
    statuses = ["200", "404", "499", "500", "503", *(each.name for each in grpc.StatusCode)]
    labels = {
        f'route="{route}",status="{status}"': is_server_error(route, status)
        for route in ("/rank", UNMATCHED)
        for status in statuses
    }
    counts = {f"tfmetrics_requests_total{{{each}}}": "1x30" for each in labels}
    processes = [process(f'{A},process="0"'), series_of(f'{A},process="1"', counts)]
    errors = {each: 1 for each, is_error in labels.items() if is_error}
    assert_gives(tmp_path, processes, {shown("Total failed requests", "route, status"): errors})


LIMITS = [each for each in Latencies().histogram().bucket_limit if each < 13.2]
BUCKET_ENDS = [*LIMITS[1:], *(each * 1.000001 for each in LIMITS[:-1])]


@pytest.mark.parametrize("part", range(6))  # promtool loads at most 10,000 samples
def test_a_percentile_is_within_a_fifth_of_the_truth_at_both_ends_of_each_bucket(tmp_path, part):
    times, served, expected = BUCKET_ENDS[part::6], {}, {}
    for time in times:
        served |= requests(1, {time: 1}, route=time) | {f'truth{{route="{time}"}}': f"{time}x30"}
    for title in ("Median request latency", "p99 request latency"):
        expected[f"count(abs({query_of(title)} / on (route) truth - 1) <= 0.2)"] = {"": len(times)}
    assert_gives(tmp_path, [process(A, served)], expected, at="2m")


def test_a_canary_of_78_ms_stands_apart_from_a_version_of_56_ms(tmp_path):
    served = calls(600, {0.056: 1}, callee='version="1"')
    served |= calls(60, {0.078: 1}, callee='version="2"')
    milliseconds = {"Mean": (56, 78), "Median": (56, 79), "p99": (61, 86)}
    expected = {
        f"round(1000 * sum by (version) ({query_of(f'{name} call latency')}))": {
            'version="1"': old,
            'version="2"': new,
        }
        for name, (old, new) in milliseconds.items()
    }
    assert_gives(tmp_path, [process(A, served)], expected)


def test_memory_by_kind_adds_up_to_that_of_the_largest_process_and_its_children(tmp_path):
    def worker(labels, resident, target, **kinds):
        """prometheus_client's own metrics have only the labels of the target."""
        memory = {f'tfmetrics_memory_bytes{{kind="{k}"}}': f"{v}x30" for k, v in kinds.items()}
        own = series_of(target, {"process_resident_memory_bytes": f"{resident}x30"})
        return process(labels, memory) + own

    glibc = {"heap_in_use": 50, "heap_free": 20, "children": 7}
    pod, pushed = 'instance="pod",namespace="x"', 'instance="host",process="0"'
    processes = [
        worker('run="a",instance="a",process="0"', 9, 'instance="a",process="0"', children=100),
        worker('run="a",instance="a",process="1"', 100, 'instance="a",process="1"', **glibc),
        worker(f'run="pod",{pod}', 90, f'run="controller",{pod}', **glibc),
        worker(f'run="first",{pushed}', 80, f'run="first",{pushed}', **glibc),
        worker(f'run="second",{pushed}', 60, f'run="second",{pushed}', **glibc),
        worker('run="own",namespace="own",instance="b"', 75, 'instance="b"', **glibc),
        worker('instance="jemalloc"', 40, 'instance="jemalloc"', children=0),
        worker('instance="smaller"', 30, 'instance="smaller"'),
    ]
    other = {"a": 30, "pod": 20, "first": 10, "second": 0, "own": 5}
    expected = {
        shown("Memory by kind", "kind", run="a"): {f'kind="{k}"': v for k, v in glibc.items()},
        shown("Memory by kind", "run, instance", "B"): {
            **{f'run="{run}"': value for run, value in other.items()},
            'instance="jemalloc"': 40,
            'instance="smaller"': 30,
        },
    }
    assert_gives(tmp_path, processes, expected)
    style = PANELS["Memory by kind"]["fieldConfig"]["defaults"]["custom"]
    assert style["stacking"]["mode"] == "normal"


def test_the_overview_leads_with_the_time_breakdown_and_marks_the_findings_that_hold(tmp_path):
    assert DASHBOARDS["overview"]["panels"][0]["title"] == "Time breakdown"
    [marks] = DASHBOARDS["overview"]["annotations"]["list"]
    shares = {"compute": 0.55, "input": 0.35, "python": 0.1}
    expected = {
        f"count by (run) ({filled(marks['expr'])})": {'run="slow"': 2, 'run="nan"': 2},
        shown("Time breakdown", "activity", run="slow"): {
            f'activity="{activity}"': share for activity, share in shares.items()
        },
    }
    assert_gives(tmp_path, FLEET, expected)
