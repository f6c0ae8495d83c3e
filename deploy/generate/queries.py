"""The PromQL that the dashboards are made of. None of it needs a recording rule."""

from collections.abc import Callable

# What tells runs apart, and processes, whether they are scraped, merged, pushed or written.
RUN = "job, namespace, run"
PROCESS = f"{RUN}, instance, rank, process, textfile"
PLACE = PROCESS.replace(" rank,", "")

BUDGET = "tfmetrics_time_seconds_total"
CALLS = "tfmetrics_calls_total"
CALL_BUCKETS = "tfmetrics_call_duration_seconds_bucket"
CPU_WAIT = "tfmetrics_cpu_wait_seconds_total"
ENDED = "tfmetrics_run_ended"
FINDINGS = "tfmetrics_finding_active"
GPU_BUSY = "tfmetrics_gpu_utilization_ratio"
INFO = "tfmetrics_build_info"
IS_LAST = "tfmetrics_delivery_is_last"
KILLED = "tfmetrics_process_killed"
WORKER = "tfmetrics_worker_info"
# A gateway or a text file repeats a dead job's last metrics. While the job lives, this one changes.
PULSE = "tfmetrics_scrape_duration_seconds"
# Deliveries may be a little over a minute apart, and scrapes a minute. Two scrapes can then find
# the same delivery, but three cannot.
SILENCE = "3m"

# Each with what All stands for. A series need not have a namespace or a run.
VARIABLES = {"job": ".+", "namespace": ".*", "run": ".*", "instance": ".+"}
RECENT = "$__rate_interval"


def chosen(metric: str, *matchers: str, variables: str = "job instance namespace run") -> str:
    selector = [*(f'{name}=~"${name}"' for name in variables.split()), *matchers]
    return f"{metric}{{{', '.join(selector)}}}"


def _by(label: str) -> str:
    return f"by ({PROCESS}, {label})" if label else f"by ({PROCESS})"


def silent(pulse: str) -> str:
    """Not true of a young job, whose pulse has had no time to change."""
    return f"({pulse} == {pulse} offset {SILENCE} unless changes({pulse}[{SILENCE}]) > 0)"


def with_rank(query: str, ranks: str) -> str:
    """Gives each series the rank that `ranks` has for its place, if any. Only what is pushed has
    that label from the start."""
    return (
        f"({query}) * on ({PLACE}) group_left (rank) {ranks}"
        f" or ({query}) unless on ({PLACE}) {ranks}"
    )


def while_alive(query: str) -> str:
    return f"({query}) and on ({PROCESS}) changes({chosen(PULSE)}[{SILENCE}]) > 0"


def gauge(metric: str, *matchers: str) -> str:
    return while_alive(chosen(metric, *matchers))


def so_far(metric: str, by: str = "", *matchers: str) -> str:
    """For rare events. A counter's cell appears with its first event, which a rate would miss."""
    return while_alive(f"sum {_by(by)} ({chosen(metric, *matchers)})")


def rate(metric: str, by: str = "", *matchers: str, window: str = RECENT) -> str:
    return f"sum {_by(by)} (rate({chosen(metric, *matchers)}[{window}]))"


def mean(histogram: str, by: str = "") -> str:
    """Of the recent samples; all of them are recent in a cell that has just appeared."""
    total, count = f"{histogram}_sum", f"{histogram}_count"
    new = f"sum {_by(by)} ({chosen(count)} unless {chosen(count)} offset {RECENT})"
    return (
        f"({rate(total, by)} / ({rate(count, by)} > 0)"
        f" or sum {_by(by)} ({chosen(total)}) / ({new} > 0))"
    )


def over_elapsed(query: str, window: str = RECENT) -> str:
    """The time budget adds up to the wall clock, so this is right for a young process too."""
    return f"{query} / on ({PROCESS}) group_left () ({rate(BUDGET, window=window)} > 0)"


def share(*activities: str) -> str:
    return over_elapsed(rate(BUDGET, "activity", f'activity=~"{"|".join(activities)}"'))


def per_run(combine: str, query: Callable[[str], str], by: str = "") -> str:
    """Combines the workers of each run. A process without a `run` label stays by itself."""
    named, unnamed = query('run!=""'), query('run=""')
    labels = f"{RUN}, {by}" if by else RUN
    return f"({combine} by ({labels}) ({named}) or {combine} {_by(by)} ({unnamed}))"


def run_rate(metric: str, by: str = "", *matchers: str) -> str:
    return per_run("sum", lambda runs: rate(metric, by, runs, *matchers), by)


def failing_share(by: str = "") -> str:
    """Counts from the calls that are ok, whose cell is always there, so that none reads as 0."""
    succeeding = run_rate(CALLS, by, 'status="ok"')
    return f"(1 - {succeeding} / ({run_rate(CALLS, by)} > 0))"


def call_time(quantile: float, by: str = "") -> str:
    """Without a recent call, the quantile is NaN, which the comparison drops."""
    buckets = run_rate(CALL_BUCKETS, f"{by}, le" if by else "le")
    return f"(histogram_quantile({quantile}, {buckets}) > 0)"


def of_process(query: Callable[[str], str], metric: str) -> str:
    """For prometheus_client's metrics, which lack the labels that a job gives itself."""
    anywhere = "job instance"
    alive = f"changes({chosen(PULSE)}[{SILENCE}]) > 0"
    others = f"({chosen(PULSE, variables=anywhere)} unless {alive})"
    return (
        f"{query(chosen(metric, variables=anywhere))}"
        f" and on (job, instance, process, textfile) {alive}"
        f" unless on ({PROCESS}) {others}"
    )
