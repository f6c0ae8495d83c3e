"""What the fleet dashboard's tables show."""

from collections.abc import Callable
from dataclasses import dataclass, field

from deploy.generate.queries import (
    BUDGET,
    CALLS,
    CPU_WAIT,
    ENDED,
    FINDINGS,
    GPU_BUSY,
    INFO,
    IS_LAST,
    KILLED,
    PLACE,
    PROCESS,
    PULSE,
    RUN,
    WORKER,
    call_time,
    chosen,
    failing_share,
    gauge,
    over_elapsed,
    per_run,
    rate,
    run_rate,
    silent,
    while_alive,
    with_rank,
)

_STEPS, _TRAIN = "tfmetrics_model_steps_total", 'phase="train"'
_ANY_RUN = 'run=~".*"'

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
    leads_to: str = "overview"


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
    return while_alive(rate(_STEPS, "", runs, _TRAIN))


def _idle_gpu_hours(runs: str) -> str:
    """A gateway repeats a dead job's last reading, so only the minutes of its life count."""
    return f"sum_over_time((1 - ({gauge(GPU_BUSY, runs)}))[$__range:1m]) / 60"


def _weighted(runs: str) -> str:
    return f"2 * {findings(runs, severity='critical')} or {findings(runs, severity='warning')}"


def _top(query: str) -> str:
    return f"topk by ({PROCESS}) (1, {query})"


def _services() -> str:
    """The processes that make calls and do not train, and a parent on the same port.

    An evaluator makes calls too, but it belongs to a run that trains.
    """

    def seen(metric: str, *matchers: str) -> str:
        return f"last_over_time({chosen(metric, *matchers)}[$__range])"

    trains, trains_in_run = seen(_STEPS, _TRAIN), seen(_STEPS, _TRAIN, 'run!=""')
    others = f"unless on ({PROCESS}) {trains} unless on ({RUN}) {trains_in_run}"
    port = f"{RUN}, instance, rank, textfile"
    return f"({seen(INFO)} and on ({port}) ({seen(CALLS)} {others}) {others})"


def _of_runs(combine: str, query: Callable[[str], str], by: str = "") -> str:
    return per_run(combine, lambda runs: f"({query(runs)}) unless on ({PROCESS}) {_services()}", by)


def _of_services(combine: str, query: Callable[[str], str], by: str = "") -> str:
    return per_run(combine, lambda runs: f"({query(runs)}) and on ({PROCESS}) {_services()}", by)


def _of_workers(query: str) -> str:
    """A row for each process that has trained, with the rank that it told last."""
    told = f"timestamp({chosen(WORKER)})"
    latest = f"topk by ({PLACE}) (1, {told} or max_over_time({told}[$__range:]))"
    unranked = "last_over_time({}[$__range])".format(chosen(INFO, 'rank=""'))
    ranks = f"(group by ({PROCESS}) ({latest}) and on ({PLACE}) {unranked})"
    trains = f"last_over_time({chosen(_STEPS, _TRAIN)}[$__range])"
    return with_rank(f"({query}) and on ({PROCESS}) {trains}", ranks)


def _workers_share(title: str, activities: str) -> Column:
    seconds = rate(BUDGET, "", f'activity=~"{activities}"')
    return Column(title, _of_workers(over_elapsed(seconds)), "percentunit")


def _calls_column(title: str, query: str, unit: str) -> Column:
    return Column(title, f"{query} and {_of_services('group', _lived)}", unit)


def _findings_columns(of: Callable[[str, Callable[[str], str], str], str]) -> dict[str, Column]:
    count = f"count by ({PROCESS}) ({of('group', findings, 'kind, subject')})"
    return {
        "findings": Column("Findings", count),
        "worst": Column("Worst finding", _top(of("max", _weighted, "kind")), label="kind"),
    }


_COMPUTE = _of_runs("sum", lambda runs: _seconds(runs, 'activity="compute"'))

TABLES = [
    Table(
        "Runs",
        "One row for each run that lived in the time range, and for each process without a run "
        "label, apart from services. Wasted time is all but compute, added over the run's workers "
        "and the time range. "
        "State, step rate and findings are those at the end of the range. Click a run or an "
        "instance for its overview. Normal: running, with compute near 100% and no findings.",
        {
            "state": Column("State", _of_runs("max", _state), meanings=STATES),
            "wasted": Column("Time wasted", _of_runs("sum", _wasted), "s"),
            "most": Column(
                "Wasted most on", _top(_of_runs("sum", _wasted, "activity")), label="activity"
            ),
            "compute": Column(
                "In compute", f"{_COMPUTE} / {per_run('sum', _lived)}", "percentunit"
            ),
            "steps": Column("Steps per second", per_run("avg", _step_rate), "ops"),
            "gpus": Column("Idle GPU-hours", _of_runs("sum", _idle_gpu_hours)),
            **_findings_columns(_of_runs),
        },
        sorted_by="wasted",
    ),
    Table(
        "Workers",
        "One row for each process that has trained in the time range, with the figures at its "
        "end. Synchronous workers make the same steps, and waiting for a peer counts as compute. "
        "So the one that holds up the rest is the one with more input, Python or threads that wait "
        "for a core. Normal: the workers of a run are alike.",
        {
            "state": Column("State", _of_workers(_state(_ANY_RUN)), meanings=STATES),
            "steps": Column("Steps per second", _of_workers(_step_rate(_ANY_RUN)), "ops"),
            "delay": _workers_share("Input and Python", "input|python"),
            "input": _workers_share("Input alone", "input"),
            "cores": Column("Threads waiting for a core", _of_workers(while_alive(rate(CPU_WAIT)))),
        },
        sorted_by="delay",
        more_labels=("rank",),
    ),
    Table(
        "Services",
        "The runs and processes that have made calls and no training step. Waiting for requests "
        "is no waste, so none is counted. The figures are of all models together, at the end of "
        "the time range, and the times are right within a factor of 2. Click a run or an instance "
        "for each model. Normal: running, with no failing calls and no findings.",
        {
            "state": Column("State", _of_services("max", _state), meanings=STATES),
            "calls": _calls_column("Calls per second", run_rate(CALLS), "ops"),
            "failing": _calls_column("Calls that fail", failing_share(), "percentunit"),
            "median": _calls_column("Median", call_time(0.5), "s"),
            "p99": _calls_column("99th percentile", call_time(0.99), "s"),
            **_findings_columns(_of_services),
        },
        sorted_by="state",
        leads_to="inference",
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
