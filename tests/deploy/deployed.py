"""Loads the files under deploy/, and evaluates them with promtool on one sample per minute."""

import itertools
import json
import re
import subprocess

import yaml
from support import ROOT, http, outside

from tfmetrics._aggregation._distribution import Latencies

FASTER = 20
DEPLOY = ROOT / "deploy"
RULES_FILE = DEPLOY / "prometheus/rules.yml"
RULES = yaml.safe_load(RULES_FILE.read_text())
DASHBOARDS = {
    path.stem: json.loads(path.read_text()) for path in DEPLOY.glob("grafana/dashboards/*")
}
PANELS = {panel["title"]: panel for each in DASHBOARDS.values() for panel in each["panels"]}
HEARTBEAT, IS_LAST = "tfmetrics_scrape_duration_seconds", "tfmetrics_delivery_is_last"
KILLED = "tfmetrics_process_killed"
FAILED = 'tfmetrics_run_ended{how="exception",outcome="failure"}'
STATES = {
    int(number): meaning["text"]
    for column in PANELS["Runs"]["fieldConfig"]["overrides"]
    for setting in column["properties"]
    if setting["id"] == "mappings"
    for number, meaning in setting["value"][0]["options"].items()
}


def ask(prometheus, query, at=None):
    answer = http.post(f"http://{prometheus}/api/v1/query", {"query": query, "time": at}).json()
    assert answer["status"] == "success", (query, answer)
    return [(each["metric"], float(each["value"][1])) for each in answer["data"]["result"]]


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def shortened(text, faster=FASTER):
    """Divides every `for` duration and range in the text, to speed up a test."""

    def shorter(duration):
        seconds = int(duration[1]) * {"s": 1, "m": 60, "h": 3600}[duration[2]]
        return f"{seconds * 1000 // faster}ms"

    return re.sub(r"(?<=[ \[])(\d+)([smh])\b", shorter, text)


def filled(expression, window="4m", **variables):
    """The query as Grafana would send it, with All for each variable that is not given."""
    listed = DASHBOARDS["overview"]["templating"]["list"]
    values = {each["name"]: each.get("allValue") for each in listed} | variables
    values = {"__rate_interval": window, "__range": window} | values
    return re.sub(r"\$(\w+)", lambda name: values[name[1]], expression)


def query_of(title, ref="A", **settings):
    [expression] = [each["expr"] for each in PANELS[title]["targets"] if each["refId"] == ref]
    return filled(expression, **settings)


def breakdown(minutes=30, **seconds_a_minute):
    seconds = {"compute": 60 - sum(seconds_a_minute.values()), "input": 0, **seconds_a_minute}
    return {
        f'tfmetrics_time_seconds_total{{activity="{activity}"}}': f"0+{each}x{minutes}"
        f" {each * minutes}x{30 - minutes}"
        for activity, each in seconds.items()
    }


def finding(kind, severity, subject=""):
    return f'tfmetrics_finding_active{{kind="{kind}",severity="{severity}",subject="{subject}"}}'


def process(labels, changes=None):
    """The series of a healthy process over 30 minutes. Its target lacks the label run."""
    healthy = {
        "up": "1x30",
        'tfmetrics_build_info{version="1"}': "1x30",
        'tfmetrics_source_up{source="registry"}': "0 1x29",
        'tfmetrics_model_steps_total{phase="train"}': "0+600x30",
        HEARTBEAT: "0.01+0.0001x30",
        **breakdown(input=1),
    }
    return series_of(labels, healthy | (changes or {}))


def series_of(labels, values_by_name):
    found = []
    for name, values in values_by_name.items():
        metric, _, own = name.rstrip("}").partition("{")
        common = re.sub(r'run="\w*"', "", labels) if metric.endswith("up") and not own else labels
        matchers = filter(None, ['job="tensorflow"', *common.split(","), own])
        if values:
            found.append({"series": f"{metric}{{{','.join(matchers)}}}", "values": values})
    return found


def durations(name, labels, each_minute, seconds):
    """A histogram's series, with the real buckets. `seconds` is {latency: share}."""
    tally = Latencies()
    for time, share in seconds.items():
        for _ in range(round(share * each_minute)):
            tally.add(time)
    histogram = tally.histogram()
    limits = [*histogram.bucket_limit[:-1], "+Inf"]
    return {
        f"{name}_sum{{{labels}}}": f"0+{tally.sum}x30",
        f"{name}_count{{{labels}}}": f"0+{each_minute}x30",
        **{
            f'{name}_bucket{{{labels},le="{limit}"}}': f"0+{count}x30"
            for limit, count in zip(limits, itertools.accumulate(histogram.bucket), strict=True)
        },
    }


def calls(each_minute, seconds, errors=0, callee='model="ranker",version="3",function="serve"'):
    """The series that turn a healthy process into a service."""
    return {
        'tfmetrics_model_steps_total{phase="train"}': None,
        f'tfmetrics_calls_total{{{callee},status="ok"}}': f"0+{each_minute - errors}x30",
        f'tfmetrics_calls_total{{{callee},status="ValueError"}}': errors and f"0+{errors}x30",
        **durations("tfmetrics_call_duration_seconds", callee, each_minute, seconds),
        **breakdown(idle=45),
    }


def requests(each_minute, seconds, route="/rank", others=None):
    """The series of one route. `others` is {status: requests per minute} for all but 200."""
    statuses = {"200": each_minute - sum((others or {}).values()), **(others or {})}
    return {
        'tfmetrics_model_steps_total{phase="train"}': None,
        **{
            f'tfmetrics_requests_total{{route="{route}",status="{status}"}}': f"0+{count}x30"
            for status, count in statuses.items()
        },
        **durations("tfmetrics_request_duration_seconds", f'route="{route}"', each_minute, seconds),
    }


def killed(minute=10, is_last=0):
    """The series that a Pushgateway keeps serving for a dead job."""
    rest = 30 - minute
    return {
        "up": None,
        HEARTBEAT: f"0.01+0.001x{minute - 1} 0.5x{rest}",
        IS_LAST: f"0x{minute - 1} {is_last}x{rest}",
        'tfmetrics_model_steps_total{phase="train"}': f"0+600x{minute} {600 * minute}x{rest}",
        **breakdown(minute, input=1),
    }


def failed(minute=10):
    return killed(minute, is_last=1) | {FAILED: f"_x{minute} 1x{30 - minute}"}


def assert_gives(folder, processes, expected, at="30m", step="1m"):
    """`expected` is {expression: {labels: value}}."""
    tests = [
        {
            "expr": expression,
            "eval_time": at,
            "exp_samples": [{"labels": f"{{{k}}}", "value": v} for k, v in samples.items()],
        }
        for expression, samples in expected.items()
    ]
    series = [each for one in processes for each in one]
    suite = {
        "rule_files": [str(RULES_FILE)],
        "evaluation_interval": step,
        "tests": [{"interval": step, "input_series": series, "promql_expr_test": tests}],
    }
    (folder / "suite.yml").write_text(json.dumps(suite))
    run(outside("promtool"), "test", "rules", folder / "suite.yml")
