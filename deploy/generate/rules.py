"""Recording rules and alerts. A finding's alert has no threshold: the job has applied it already.

The waits are ordered, so that the alert for a dead worker is there to inhibit those that follow
from its death.
"""

from typing import Any

from deploy.generate.queries import (
    BUDGET,
    CALL_BUCKETS,
    ENDED,
    FINDINGS,
    INFO,
    IS_LAST,
    KILLED,
    PLACE,
    PROCESS,
    PULSE,
    RUN,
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
_FROZEN = "tfmetrics:page:frozen"
_FAILED = "tfmetrics:run:failed"
_KNOWN = "tfmetrics:process:known"
_RANK = "tfmetrics:process:rank"
_OBJECTIVE = "tfmetrics:call_p99_objective:seconds"  # recorded by the user, for each model
_FIRST_BUCKET = 0.0001  # of a call's time; each further one is twice the last
_OF_FINDING = "kind, severity, subject"
_TARGET = "on (job, namespace, instance)"
_WORKER = "on (job, namespace, instance, process)"
_WHO = (
    "{{ with $labels.run }}{{ . }} on {{ end }}{{ $labels.instance }}"
    "{{ with $labels.rank }} rank {{ . }}{{ end }}"
    "{{ with $labels.process }} process {{ . }}{{ end }}"
    "{{ with $labels.textfile }} {{ . }}{{ end }}"
)


def _share(activities: str) -> str:
    return (
        f'sum without (activity) (rate({BUDGET}{{activity=~"{activities}"}}[2m]))'
        f" / (sum without (activity) (rate({BUDGET}[2m])) > 0)"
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
    _FROZEN: f"1 + 0 * {silent(PULSE)} or 0 * {PULSE}",
    # `up` lacks the labels that a job gives itself, such as run. This keeps them while it is down.
    _KNOWN: f"group without (version, tensorflow, python) ({INFO} unless ignoring"
    f" (version, tensorflow, python) {IS_LAST}) or {_UNANSWERED}",
    # Of the processes whose series lack that label. It is kept while one cannot tell it, and while
    # its failure is shown beside a successor, which may have another.
    _RANK: f"({_RANK} and on ({PLACE}) ({_UNANSWERED} or {KILLED} or {_FAILURE})) or on ({PLACE})"
    f" topk by ({PLACE}) (1, group by ({PROCESS})"
    f' ({WORKER} and on ({PLACE}) {INFO}{{rank=""}}))',
    # A gateway repeats a failure for ever. One that stood an hour ago is new only if a job has
    # lived in its place since then.
    _FAILED: with_rank(
        f"{_FAILURE} unless (last_over_time({_FAILURE}[1h] offset 1h)"
        f" unless ignoring (how, outcome) changes({PULSE}[1h]) > 0)",
        _RANK,
    ),
}


def _alert(name: str, expression: str, wait: str, severity: str, summary: str) -> dict[str, Any]:
    has_rank = _FAILED in expression
    return {
        "alert": name,
        "expr": expression if has_rank else with_rank(expression, _RANK),
        "for": wait,
        **({"labels": {"severity": severity}} if severity else {}),
        "annotations": {
            "summary": f"{_WHO}: {summary}",
            "runbook_url": f"runbook.md#{name.lower()}",
        },
    }


def _unless_over(labels: str) -> str:
    """Needs a `for` of at least SILENCE, the time until a killed job counts as frozen."""
    return f" unless ignoring ({labels}) ({_FROZEN} == 1 or {IS_LAST} == 1)"


def _holds(check: Check, severity: str = 'severity!="info"') -> str:
    # Or one failed scrape would end the alert, and it would be sent a second time. The range also
    # spans two deliveries by OTLP that are a little over a minute apart.
    return f'last_over_time({FINDINGS}{{kind="{check.kind}", {severity}}}[75s])'


def _finding_alert(check: Check) -> dict[str, Any]:
    summary = check.title + "{{ with $labels.subject }} ({{ . }}){{ end }}"
    # The severity is the finding's own label.
    alert = _alert(check.alert, _holds(check) + _unless_over(_OF_FINDING), "3m", "", summary)
    alert["annotations"]["description"] = check.means
    alert["annotations"]["runbook_url"] = f"findings.md#{check.kind}"
    return alert


def _workers_with(check: Check, severity: str = 'severity!="info"') -> str:
    return f"group without ({_OF_FINDING}) ({_holds(check, severity)})"


def _most_delayed(peers: str) -> str:
    """Waiting for a peer looks like compute, so the one that is waited for has less of it."""
    delay = f"({_DELAY} and ignoring (phase) {peers})"
    return f"{delay} - on ({RUN}) group_left () min by ({RUN}) {delay} > {straggler.GAP}"


def _unless_muted(found: str, severity: str) -> str:
    """`serve` compares the workers of one host. Only Prometheus sees those of several."""
    by_serve = _workers_with(straggler.CHECK, f'severity="{severity}"')
    muted = _workers_with(straggler.CHECK, 'severity="info"')
    return f"{by_serve} or (({found}) unless {muted})"


def _straggler() -> str:
    # A worker that makes no training steps, such as an evaluator, is nobody's peer.
    peers = f'({_STEPS}{{phase="train", run!=""}} > 0)'
    starved = _workers_with(cpu_starved.CHECK)
    alone = f"and on ({RUN}) ({peers} unless ignoring (phase) {starved})"
    found = f"{_most_delayed(peers)} or {starved} and ignoring (phase) {peers} {alone}"
    return _unless_muted(found, "warning")


def _stopper() -> str:
    """The one that a run which stands still waits for. One that has died has its own alert."""
    peers = 'tfmetrics_model_steps_total{phase="train", run!=""}'
    stalls = _workers_with(stalled.CHECK, 'severity!="info", run!=""')
    stands = f"({stalls} unless on ({RUN}) ({peers} unless ignoring (phase) {stalls}))"
    found = f"({_UNANSWERED} or {_most_delayed(peers)}) and on ({RUN}) {stands}"
    return f"({_unless_muted(found, 'critical')}) unless on ({PLACE}) ({KILLED} or {_FAILURE})"


def _over_objective() -> str:
    """Rounds the objective up to a bucket's limit, the only place where a quantile is exact."""
    # Without the 1e-6, a rounding error could push an objective that is a limit up to the next.
    doublings = f"ceil(log2(min by (model) ({_OBJECTIVE}) / {_FIRST_BUCKET}) - 1e-6)"
    return (
        f"histogram_quantile(0.99, rate({CALL_BUCKETS}[5m]))"
        f" > on (model) group_left () {_FIRST_BUCKET} * 2 ^ {doublings}"
    )


def _fleet_alerts() -> list[dict[str, Any]]:
    return [
        _alert(
            "TensorFlowJobLost",
            # Each half ends after an hour, or it would fire until someone cleaned up. The second
            # leaves a minute in which another worker can take the place.
            f"({IS_LAST} == 0 and {_FROZEN} == 1"
            f" unless {PULSE} == last_over_time({PULSE}[1h] offset 1h))"
            f" or ({KILLED} and {KILLED} offset 1m"
            f" unless last_over_time({KILLED}[5m] offset 1h))",
            "30s",
            "critical",
            "was killed, or has fallen silent without having ended",
        ),
        _alert(
            "TensorFlowJobFailed",
            # A restart may replace the failure at once, before Alertmanager has sent anything.
            f"last_over_time({_FAILED}[5m])",
            "0s",
            "critical",
            "has failed ({{ $labels.how }})",
        ),
        _alert(
            straggler.CHECK.alert,
            _straggler(),
            "5m",
            "warning",
            "lags behind its peers, or holds them up",
        ),
        _alert(
            straggler.CHECK.alert,
            _stopper(),
            "2m",
            "critical",
            "is frozen, gone or stuck, and its peers stand still",
        ),
        _alert(
            "TensorFlowCallsSlow",
            _over_objective(),
            "10m",  # longer than the rate's range, so that one burst of slow calls is not enough
            "warning",
            "over 1% of the calls of {{ $labels.model }} {{ $labels.version }}"
            " {{ $labels.function }} take longer than their objective",
        ),
        _alert(
            "TfmetricsDown",
            f'({_KNOWN}{{job="tensorflow"}} and {_TARGET} up == 0)'
            f' or {_TARGET} up{{job="tensorflow"}} == 0'
            f" or (({_KNOWN} and {_WORKER} tfmetrics_process_up == 0)"
            f" or {_WORKER} tfmetrics_process_up == 0)",
            "3m",
            "warning",
            "does not answer scrapes",
        ),
        _alert(
            "TfmetricsCannotRead",
            'tfmetrics_source_up{source="registry"} == 0' + _unless_over("source"),
            "5m",
            "warning",
            "cannot read TensorFlow's registry",
        ),
    ]


def groups(docs_url: str = DOCS) -> dict[str, Any]:
    records = [{"record": name, "expr": expression} for name, expression in _RECORDS.items()]
    alerts = [_finding_alert(each) for each in CHECKS if each is not straggler.CHECK]
    alerts += _fleet_alerts()
    for annotations in (alert["annotations"] for alert in alerts):
        annotations["runbook_url"] = f"{docs_url.rstrip('/')}/{annotations['runbook_url']}"
    return {"groups": [{"name": "tfmetrics", "rules": records + alerts}]}
