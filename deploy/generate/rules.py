"""Recording rules and alerts.

The alert for a finding has no threshold, because the job has already applied one. The `for`
durations are chosen so that the alert for a dead worker fires first and inhibits the alerts that
its death causes.
"""

from typing import Any

from deploy.generate import services
from deploy.generate.queries import (
    ENDED,
    FINDINGS,
    FROZEN,
    HEARTBEAT,
    INFO,
    IS_LAST,
    KILLED,
    PROCESS,
    PROCESS_WITHOUT_RANK,
    RUN,
    TIME,
    WORKER,
    silent,
    with_rank,
)
from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis.checks import CHECKS, cpu_starved, stalled, straggler

DOCS = "docs"

_INPUT_WAIT = "tfmetrics:input_wait:ratio_rate2m"
_DELAY = "tfmetrics:input_or_python:ratio_rate2m"
_STEPS = "tfmetrics:steps:rate2m"
_FAILED = "tfmetrics:run:failed"
_KNOWN = "tfmetrics:process:known"
_RANK = "tfmetrics:process:rank"
_OF_FINDING = "kind, severity, subject"
_TARGET = "on (job, namespace, instance)"
_WORKER = "on (job, namespace, instance, process)"
# Expands to text such as "resnet-7 on node1:10606, worker 1". A rank is "1" or "chief-0".
_WHO = (
    "{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance }}"
    '{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}'
    '{{ reReplaceAll "-([0-9]+)$" " $1" $labels.rank }}'
    "{{ else if $labels.process }}, process {{ $labels.process }}{{ end }}"
    "{{ with $labels.textfile }} ({{ . }}){{ end }}"
)
# The template form of tfmetrics._types._formatting.callee, as in "ranker/3.score".
_CALLEE = (
    "{{ $labels.model }}{{ with $labels.version }}/{{ . }}{{ end }}"
    "{{ if and $labels.model $labels.function }}.{{ end }}{{ $labels.function }}"
)


def _share(activities: str) -> str:
    return (
        f'sum without (activity) (rate({TIME}{{activity=~"{activities}"}}[2m]))'
        f" / (sum without (activity) (rate({TIME}[2m])) > 0)"
    )


_UNANSWERED = (
    f"({_KNOWN} and {_TARGET} up == 0) or ({_KNOWN} and {_WORKER} tfmetrics_process_up == 0)"
)
_FAILURE = f'{ENDED}{{outcome="failure"}}'
_RECORDS = {
    _INPUT_WAIT: _share("input"),
    _DELAY: _share("input|python"),
    "tfmetrics:evaluating:ratio_rate2m": _share("evaluation"),
    _STEPS: "rate(tfmetrics_model_steps_total[2m])",
    FROZEN: f"1 + 0 * {silent(HEARTBEAT)} or 0 * {HEARTBEAT}",
    # `up` lacks the job's own labels, such as run. This rule keeps them while the job is down.
    _KNOWN: f"group without (version, tensorflow, python) ({INFO} unless ignoring"
    f" (version, tensorflow, python) {IS_LAST}) or {_UNANSWERED}",
    # The rank of each process whose series lack that label. It is kept while the process is
    # unreachable, and while its failure is exported beside a replacement that may have another
    # rank.
    _RANK: f"({_RANK} and on ({PROCESS_WITHOUT_RANK}) ({_UNANSWERED} or {KILLED} or {_FAILURE}))"
    f" or on ({PROCESS_WITHOUT_RANK})"
    f" topk by ({PROCESS_WITHOUT_RANK}) (1, group by ({PROCESS})"
    f' ({WORKER} and on ({PROCESS_WITHOUT_RANK}) {INFO}{{rank=""}}))',
    # A Pushgateway repeats a failure forever. A failure that was already there an hour ago counts
    # as new only if another job has run under the same labels since then.
    _FAILED: with_rank(
        f"{_FAILURE} unless (last_over_time({_FAILURE}[1h] offset 1h)"
        f" unless ignoring (how, outcome) changes({HEARTBEAT}[1h]) > 0)",
        _RANK,
    ),
    **services.RECORDS,
}


def _alert(
    name: str, expression: str, wait: str, severity: str, summary: str, description: str
) -> dict[str, Any]:
    return {
        "alert": name,
        "expr": expression,
        "for": wait,
        **({"labels": {"severity": severity}} if severity else {}),
        "annotations": {
            "summary": f"{_WHO}: {summary}",
            "description": description,
            "runbook_url": f"runbook.md#{name.lower()}",
        },
    }


def _with_rank(alert: dict[str, Any]) -> dict[str, Any]:
    has_rank = _FAILED in alert["expr"]
    return alert if has_rank else alert | {"expr": with_rank(alert["expr"], _RANK)}


def _unless_over(labels: str) -> str:
    """Excludes jobs that have ended.

    The alert's `for` must be at least SILENCE, which is how long it takes to detect a killed job.
    """
    return f" unless ignoring ({labels}) ({FROZEN} == 1 or {IS_LAST} == 1)"


def _is_active(check: Check, severity: str = 'severity!="info"') -> str:
    # The range keeps one failed scrape from resolving the alert, which would then be sent again. It
    # also covers two OTLP deliveries that are just over a minute apart.
    return f'last_over_time({FINDINGS}{{kind="{check.kind}", {severity}}}[75s])'


def _finding_alert(check: Check) -> dict[str, Any]:
    summary = f"{check.title} ({check.kind})" + "{{ with $labels.subject }}: {{ . }}{{ end }}"
    expression = _is_active(check) + _unless_over(_OF_FINDING)
    # The severity comes from the finding's own label.
    alert = _alert(check.alert, expression, "3m", "", summary, check.means)
    alert["annotations"]["runbook_url"] = f"findings.md#{check.kind}"
    return alert


def _workers_with(check: Check, severity: str = 'severity!="info"') -> str:
    return f"group without ({_OF_FINDING}) ({_is_active(check, severity)})"


def _most_delayed(peers: str) -> str:
    """Waiting for a peer counts as compute, so the straggler has the most input and Python time."""
    delay = f"({_DELAY} and ignoring (phase) {peers})"
    return f"{delay} - on ({RUN}) group_left () min by ({RUN}) {delay} > {straggler.GAP}"


def _unless_muted(found: str, severity: str) -> str:
    """`serve` compares the workers of one machine. Only Prometheus sees those of several."""
    by_serve = _workers_with(straggler.CHECK, f'severity="{severity}"')
    muted = _workers_with(straggler.CHECK, 'severity="info"')
    return f"{by_serve} or (({found}) unless {muted})"


def _straggler() -> str:
    # A worker that runs no training steps, such as an evaluator, is not a peer.
    peers = f'({_STEPS}{{phase="train", run!=""}} > 0)'
    starved = _workers_with(cpu_starved.CHECK)
    alone = f"and on ({RUN}) ({peers} unless ignoring (phase) {starved})"
    found = f"{_most_delayed(peers)} or {starved} and ignoring (phase) {peers} {alone}"
    return _unless_muted(found, "warning")


def _stalling_worker() -> str:
    """The worker that a stalled run is waiting for. A dead worker has its own alert."""
    steps = 'tfmetrics_model_steps_total{phase="train", run!=""}'
    peers = f"({steps} and ignoring (phase) {HEARTBEAT})"  # counters outlive their worker
    stalls = _workers_with(stalled.CHECK, 'severity!="info", run!=""')
    stalled_runs = f"({stalls} unless on ({RUN}) ({peers} unless ignoring (phase) {stalls}))"
    found = f"({_UNANSWERED} or {_most_delayed(peers)}) and on ({RUN}) {stalled_runs}"
    dead = f"({KILLED} or {_FAILURE})"
    return f"({_unless_muted(found, 'critical')}) unless on ({PROCESS_WITHOUT_RANK}) {dead}"


def _fleet_alerts() -> list[dict[str, Any]]:
    return [
        _alert(
            "TensorFlowJobLost",
            # Both conditions expire after an hour; otherwise the alert would fire until someone
            # cleaned up. The second allows a minute for a new worker to replace the killed one.
            f"({IS_LAST} == 0 and {FROZEN} == 1"
            f" unless {HEARTBEAT} == last_over_time({HEARTBEAT}[1h] offset 1h))"
            f" or ({KILLED} and {KILLED} offset 1m"
            f" unless last_over_time({KILLED}[5m] offset 1h))",
            "30s",
            "critical",
            "Job was killed or stopped reporting",
            "The process stopped sending metrics without reporting an exit. Check the scheduler "
            "or dmesg for an out-of-memory kill, a preemption or a lost machine.",
        ),
        _alert(
            "TensorFlowJobFailed",
            # A restart may replace the failure at once, before Alertmanager has sent anything.
            f"last_over_time({_FAILED}[5m])",
            "0s",
            "critical",
            "Job failed ({{ $labels.how }})",
            "The process ended with an exception, a non-zero exit status or SIGTERM. Its report "
            "and the end of its log give the cause.",
        ),
        _alert(
            straggler.CHECK.alert,
            _straggler(),
            "5m",
            "warning",
            "Slower than the other workers (straggler)",
            "This worker lags behind the other workers of its run, or makes them wait. Compare "
            "them in the Workers table of the Fleet dashboard.",
        ),
        _alert(
            straggler.CHECK.alert,
            _stalling_worker(),
            "2m",
            "critical",
            "Stalling the other workers (straggler)",
            "The other workers of the run have stalled, and this one is unreachable or stuck "
            "outside its step. Check its log and its machine.",
        ),
        _alert(
            "TfmetricsDown",
            f'({_KNOWN}{{job="tensorflow"}} and {_TARGET} up == 0)'
            f' or {_TARGET} up{{job="tensorflow"}} == 0'
            f" or (({_KNOWN} and {_WORKER} tfmetrics_process_up == 0)"
            f" or {_WORKER} tfmetrics_process_up == 0)",
            "3m",
            "warning",
            "Not answering scrapes",
            "Scrapes have failed for 3 minutes. The job has ended, is unreachable, or is stuck in "
            "a call that holds the GIL.",
        ),
        _alert(
            "TfmetricsCannotRead",
            'tfmetrics_source_up{source="registry"} == 0' + _unless_over("source"),
            "5m",
            "warning",
            "Cannot read TensorFlow's metrics",
            "The job has not imported TensorFlow, or its TensorFlow build is not supported. Run "
            "`tfmetrics doctor` in the job's environment.",
        ),
    ]


def _service_alerts() -> list[dict[str, Any]]:
    slow_for = "10m"  # longer than the rate's range, so that one slow burst is not enough
    return [
        _alert(
            "TensorFlowRequestsSlow",
            services.requests_slow(),
            slow_for,
            "warning",
            "Requests{{ with $labels.route }} to {{ . }}{{ end }} exceed their latency objective",
            "For 10 minutes, more than 1% of this route's requests over all workers have taken "
            "longer than its objective. See the Inference dashboard.",
        ),
        _alert(
            "TensorFlowCallsSlow",
            services.calls_slow(),
            slow_for,
            "warning",
            f"Calls to {_CALLEE} exceed their latency objective",
            "For 10 minutes, more than 1% of this function's calls over all workers have taken "
            "longer than the model's objective. See the Inference dashboard.",
        ),
        _alert(
            "TensorFlowTrafficLost",
            services.traffic_lost(),
            "2m",
            "warning",
            "Service has lost its traffic",
            "The service is running, but its requests have fallen by more than 90%, or its model "
            "is no longer called. Check its clients, its load balancer and its readiness probe.",
        ),
        _alert(
            "TensorFlowWorkersDying",
            services.workers_dying(),
            "0s",
            "critical",
            "Workers keep dying",
            "Workers have failed or been killed at least 3 times in 15 minutes. Check the "
            "server's log for exceptions and timeouts, and dmesg for out-of-memory kills.",
        ),
    ]


def groups(docs_url: str = DOCS) -> dict[str, Any]:
    records = [{"record": name, "expr": expression} for name, expression in _RECORDS.items()]
    alerts = [_finding_alert(each) for each in CHECKS if each is not straggler.CHECK]
    alerts = [*map(_with_rank, alerts + _fleet_alerts()), *_service_alerts()]
    for annotations in (alert["annotations"] for alert in alerts):
        annotations["runbook_url"] = f"{docs_url.rstrip('/')}/{annotations['runbook_url']}"
    return {"groups": [{"name": "tfmetrics", "rules": records + alerts}]}
