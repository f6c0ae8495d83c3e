"""What the fleet dashboard's tables show."""

from dataclasses import dataclass, field

from deploy.generate.queries import (
    BUDGET,
    ENDED,
    FINDINGS,
    IS_LAST,
    KILLED,
    PROCESS,
    PULSE,
    chosen,
    gauge,
    per_run,
    rate,
    silent,
    while_alive,
)

# A run has the last of these that any of its workers has.
STATES = {
    "ended": "text",
    "running": "green",
    "losing time": "orange",
    "not answering": "orange",
    "failing": "red",
    "failed": "red",
    "lost": "red",
}


@dataclass(frozen=True)
class Column:
    title: str
    query: str
    unit: str = "short"
    label: str = ""  # shown in place of the value
    meanings: dict[str, str] = field(default_factory=dict)  # of 0, 1, ...: text and colour


@dataclass(frozen=True)
class Table:
    title: str
    description: str
    columns: dict[str, Column]
    sorted_by: str
    more_labels: tuple[str, ...] = ()


def _seconds(*matchers: str) -> str:
    return f"increase({chosen(BUDGET, *matchers)}[$__range])"


def _lived(runs: str) -> str:
    """Leaves out what a gateway still holds of older jobs."""
    return f"(sum by ({PROCESS}) ({_seconds(runs)}) > 0)"


def _wasted(runs: str) -> str:
    seconds = _seconds(runs, 'activity!="compute"')
    return f"{seconds} and on ({PROCESS}) {_lived(runs)}"


def findings(*matchers: str, severity: str = "critical|warning") -> str:
    holding = gauge(FINDINGS, f'severity=~"{severity}"', *matchers)
    return f"({holding} unless on ({PROCESS}) {chosen(IS_LAST)} == 1)"


def _state(runs: str) -> str:
    pulse, failed = chosen(PULSE, runs), chosen(ENDED, runs, 'outcome="failure"')
    down = f"{chosen('up', variables='job instance')} == 0"
    frozen = f"{chosen('tfmetrics_process_up', variables='job instance')} == 0"
    signs = {
        "lost": f"{chosen(IS_LAST, runs)} == 0 and {silent(pulse)} or {chosen(KILLED, runs)}",
        # What OTLP has sent is current for only five minutes.
        "failed": f"{failed} or last_over_time({failed}[$__range])"
        f" unless on ({PROCESS}) ({pulse} or {chosen(ENDED, runs)})",
        "not answering": f"{_lived(runs)} and on (job, instance) {down}"
        f" or {_lived(runs)} and on (job, instance, process) {frozen}",
        "failing": findings(runs, severity="critical"),
        "losing time": findings(runs, severity="warning"),
        "running": f"{pulse} unless {chosen(IS_LAST)} == 1",
        "ended": _lived(runs),
    }
    first = " or ".join(
        f"{list(STATES).index(state)} * group by ({PROCESS}) ({sign})"
        for state, sign in signs.items()
    )
    return f"({first}) and {_lived(runs)}"


def _step_rate(runs: str) -> str:
    return while_alive(rate("tfmetrics_model_steps_total", "", runs, 'phase="train"'))


def _weighted(runs: str) -> str:
    return f"2 * {findings(runs, severity='critical')} or {findings(runs, severity='warning')}"


def _top(query: str) -> str:
    return f"topk by ({PROCESS}) (1, {query})"


_COMPUTE = per_run("sum", lambda runs: _seconds(runs, 'activity="compute"'))

TABLES = [
    Table(
        "Runs",
        "One row for each run that lived in the time range, and for each process without a run "
        "label. Wasted time is all but compute, added over the run's workers and the time range. "
        "State, step rate and findings are those at the end of the range. Click a run or an "
        "instance for its overview. Normal: running, with compute near 100% and no findings.",
        {
            "state": Column("State", per_run("max", _state), meanings=STATES),
            "wasted": Column("Time wasted", per_run("sum", _wasted), "s"),
            "most": Column(
                "Wasted most on", _top(per_run("sum", _wasted, "activity")), label="activity"
            ),
            "compute": Column(
                "In compute", f"{_COMPUTE} / {per_run('sum', _lived)}", "percentunit"
            ),
            "steps": Column("Steps per second", per_run("avg", _step_rate), "ops"),
            "findings": Column(
                "Findings",
                f"count by ({PROCESS}) ({per_run('group', findings, 'kind, subject')})",
            ),
            "worst": Column("Worst finding", _top(per_run("max", _weighted, "kind")), label="kind"),
        },
        sorted_by="wasted",
    ),
    Table(
        "Findings",
        "The findings that hold at the end of the time range, without those that are only "
        "information. A job's status page has the line to change. Normal: no data.",
        {"workers": Column("Workers", per_run("count", findings, "kind, severity, subject"))},
        sorted_by="workers",
        more_labels=("severity", "kind", "subject"),
    ),
]
