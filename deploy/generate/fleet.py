"""The tables of the Fleet dashboard."""

from collections.abc import Callable
from dataclasses import dataclass, field

from deploy.generate.queries import (
    ACCURACY,
    CALL_BUCKETS,
    CALLS,
    CPU_WAIT,
    ENDED,
    FINDINGS,
    GPU_BUSY,
    HEARTBEAT,
    INFO,
    IS_LAST,
    KILLED,
    PORT,
    PROCESS,
    PROCESS_WITHOUT_RANK,
    REQUEST_BUCKETS,
    REQUESTS,
    RUN,
    TIME,
    WORKER,
    chosen,
    failing_share,
    gauge,
    over_elapsed,
    per_run,
    percentile,
    rate,
    run_rate,
    server_error_share,
    silent,
    while_alive,
    with_rank,
)

_STEPS, _TRAIN = "tfmetrics_model_steps_total", 'phase="train"'
_ANY_RUN = 'run=~".*"'

# Ordered from best to worst. A run takes the worst state of its workers.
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
    """A table column, filled by one instant query."""

    title: str
    query: str
    unit: str = "short"
    label: str = ""  # a label to show instead of the query's value
    # text and colour for the values 0, 1, ...
    meanings: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    """A table panel. `leads_to` names the dashboard that its rows link to."""

    title: str
    description: str
    columns: dict[str, Column]
    sorted_by: str
    more_labels: tuple[str, ...] = ()
    leads_to: str = "overview"


def _seconds(*matchers: str) -> str:
    return f"increase({chosen(TIME, *matchers)}[$__range])"


def _was_active(runs: str) -> str:
    """The processes that ran in the time range. This excludes old jobs left in a Pushgateway."""
    return f"(sum by ({PROCESS}) ({_seconds(runs)}) > 0)"


def _wasted(runs: str) -> str:
    seconds = _seconds(runs, 'activity!="compute"')
    return f"{seconds} and on ({PROCESS}) {_was_active(runs)}"


def findings(*matchers: str, severity: str = "critical|warning") -> str:
    """A finding about all workers has no `process`, so it is shown with the oldest live one."""
    selector = (FINDINGS, f'severity=~"{severity}"', *matchers)
    age = while_alive(f"sum by ({PROCESS}) ({chosen(TIME)})")
    oldest = f"group by ({PROCESS}) (topk by ({PORT}) (1, {age}))"
    of_all = chosen(*selector, 'process=""')
    active = f"{gauge(*selector)} or {of_all} * on ({PORT}) group_left (process) {oldest}"
    return f"(({active}) unless on ({PROCESS}) {chosen(IS_LAST)} == 1)"


def _state(runs: str) -> str:
    heartbeat, failed = chosen(HEARTBEAT, runs), chosen(ENDED, runs, 'outcome="failure"')
    down = f"{chosen('up', variables='job instance')} == 0"
    frozen = f"{chosen('tfmetrics_process_up', variables='job instance')} == 0"
    conditions = {
        "lost": f"{chosen(IS_LAST, runs)} == 0 and {silent(heartbeat)} or {chosen(KILLED, runs)}",
        # Prometheus treats an OTLP sample as current for only five minutes.
        "failed": f"{failed} or last_over_time({failed}[$__range])"
        f" unless on ({PROCESS}) ({heartbeat} or {chosen(ENDED, runs)})",
        "not answering": f"{_was_active(runs)} and on (job, instance) {down}"
        f" or {_was_active(runs)} and on (job, instance, process) {frozen}",
        "failing": findings(runs, severity="critical"),
        "losing time": findings(runs, severity="warning"),
        "running": f"{heartbeat} unless {chosen(IS_LAST)} == 1",
        "ended": _was_active(runs),
    }
    first = " or ".join(
        f"{list(STATES).index(state)} * group by ({PROCESS}) ({condition})"
        for state, condition in conditions.items()
    )
    return f"({first}) and {_was_active(runs)}"


def _step_rate(runs: str) -> str:
    return while_alive(rate(_STEPS, "", runs, _TRAIN))


def _idle_gpu_hours(runs: str) -> str:
    """A Pushgateway repeats a dead job's last reading, so only the minutes it was alive count."""
    return f"sum_over_time((1 - ({gauge(GPU_BUSY, runs)}))[$__range:1m]) / 60"


def _weighted(runs: str) -> str:
    return f"2 * {findings(runs, severity='critical')} or {findings(runs, severity='warning')}"


def _top(query: str) -> str:
    return f"topk by ({PROCESS}) (1, {query})"


def _services() -> str:
    """The processes that serve or call models and do not train, and a parent on the same port.

    An evaluator also calls a model, but is excluded because its run trains.
    """

    def seen(metric: str, *matchers: str) -> str:
        return f"last_over_time({chosen(metric, *matchers)}[$__range])"

    trains, trains_in_run = seen(_STEPS, _TRAIN), seen(_STEPS, _TRAIN, 'run!=""')
    others = f"unless on ({PROCESS}) {trains} unless on ({RUN}) {trains_in_run}"
    serves = f"({seen(CALLS)} or {seen(REQUESTS)})"
    return f"({seen(INFO)} and on ({PORT}) ({serves} {others}) {others})"


def _of_runs(combine: str, query: Callable[[str], str], by: str = "") -> str:
    return per_run(combine, lambda runs: f"({query(runs)}) unless on ({PROCESS}) {_services()}", by)


def _of_services(combine: str, query: Callable[[str], str], by: str = "") -> str:
    return per_run(combine, lambda runs: f"({query(runs)}) and on ({PROCESS}) {_services()}", by)


def _of_workers(query: str) -> str:
    """One row for each process that has trained, with the rank that it last reported."""
    reported = f"timestamp({chosen(WORKER)})"
    latest = (
        f"topk by ({PROCESS_WITHOUT_RANK}) (1, {reported} or max_over_time({reported}[$__range:]))"
    )
    unranked = "last_over_time({}[$__range])".format(chosen(INFO, 'rank=""'))
    ranks = f"(group by ({PROCESS}) ({latest}) and on ({PROCESS_WITHOUT_RANK}) {unranked})"
    trains = f"last_over_time({chosen(_STEPS, _TRAIN)}[$__range])"
    return with_rank(f"({query}) and on ({PROCESS}) {trains}", ranks)


def _workers_share(title: str, activities: str) -> Column:
    seconds = rate(TIME, "", f'activity=~"{activities}"')
    return Column(title, _of_workers(over_elapsed(seconds)), "percentunit")


def _service_column(title: str, query: str, unit: str) -> Column:
    return Column(title, f"{query} and {_of_services('group', _was_active)}", unit)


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
        "One row for each training run that was active in the time range. A process without a "
        "run label has its own row. Time outside compute is summed over the run's workers and "
        "the time range. State, steps/s and findings are the values at the end of the range. "
        "Click a run or an instance to open its overview. Normal: running, with compute near "
        "100% and no findings.",
        {
            "state": Column("State", _of_runs("max", _state), meanings=STATES),
            "wasted": Column("Time outside compute", _of_runs("sum", _wasted), "s"),
            "most": Column(
                "Largest overhead", _top(_of_runs("sum", _wasted, "activity")), label="activity"
            ),
            "compute": Column(
                "Compute share", f"{_COMPUTE} / {per_run('sum', _was_active)}", "percentunit"
            ),
            "steps": Column("Steps/s", per_run("avg", _step_rate), "ops"),
            "gpus": Column("Idle GPU-hours", _of_runs("sum", _idle_gpu_hours)),
            **_findings_columns(_of_runs),
        },
        sorted_by="wasted",
    ),
    Table(
        "Workers",
        "One row for each process that trained in the time range, with its values at the end of "
        "the range. Synchronous workers have the same step rate, and waiting for a peer counts "
        "as compute. To find the worker that slows down the others, look for the one with the "
        "most time in input and Python, or the most threads waiting for a core. Normal: the "
        "workers of a run have similar values.",
        {
            "state": Column("State", _of_workers(_state(_ANY_RUN)), meanings=STATES),
            "steps": Column("Steps/s", _of_workers(_step_rate(_ANY_RUN)), "ops"),
            "delay": _workers_share("Input and Python", "input|python"),
            "input": _workers_share("Input only", "input"),
            "cores": Column("Threads waiting for a core", _of_workers(while_alive(rate(CPU_WAIT)))),
        },
        sorted_by="delay",
        more_labels=("rank",),
    ),
    Table(
        "Services",
        "One row for each run or process that served a request or called a model, but ran no "
        "training step. The values cover all of its routes and models, at the end of the time "
        f"range. {ACCURACY} Click a run or an instance to see each route and model. Normal: "
        "running, with no errors and no findings.",
        {
            "state": Column("State", _of_services("max", _state), meanings=STATES),
            "requests": _service_column("Requests/s", run_rate(REQUESTS), "reqps"),
            "errors": _service_column("Request errors", server_error_share(), "percentunit"),
            "slowest": _service_column("Request p99", percentile(0.99, REQUEST_BUCKETS), "s"),
            "calls": _service_column("Calls/s", run_rate(CALLS), "ops"),
            "failing": _service_column("Call errors", failing_share(), "percentunit"),
            "median": _service_column("Call median", percentile(0.5, CALL_BUCKETS), "s"),
            "p99": _service_column("Call p99", percentile(0.99, CALL_BUCKETS), "s"),
            **_findings_columns(_of_services),
        },
        sorted_by="state",
        leads_to="inference",
    ),
    Table(
        "Findings",
        "The warning and critical findings that are active at the end of the time range. A job's "
        "status page shows the line of code to change. Normal: no data.",
        {"workers": Column("Workers", per_run("count", findings, "kind, severity, subject"))},
        sorted_by="workers",
        more_labels=("severity", "kind", "subject"),
    ),
]
