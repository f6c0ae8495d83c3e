"""The PromQL that the dashboards are built from. None of it needs a recording rule."""

from collections.abc import Callable

from tfmetrics._types._requests import UNMATCHED

# The labels that identify a run and a process, whichever way their metrics reach Prometheus.
RUN = "job, namespace, run"
PROCESS = f"{RUN}, instance, rank, process, textfile"
PROCESS_WITHOUT_RANK = PROCESS.replace(" rank,", "")
PORT = PROCESS.replace(" process,", "")  # shared by the workers behind one server
NAMED, UNNAMED = 'run!=""', 'run=""'

TIME = "tfmetrics_time_seconds_total"
CALLS = "tfmetrics_calls_total"
CALL_BUCKETS = "tfmetrics_call_duration_seconds_bucket"
CPU_WAIT = "tfmetrics_cpu_wait_seconds_total"
ENDED = "tfmetrics_run_ended"
FINDINGS = "tfmetrics_finding_active"
GPU_BUSY = "tfmetrics_gpu_utilization_ratio"
INFO = "tfmetrics_build_info"
IS_LAST = "tfmetrics_delivery_is_last"
KILLED = "tfmetrics_process_killed"
REQUESTS = "tfmetrics_requests_total"
REQUEST_BUCKETS = "tfmetrics_request_duration_seconds_bucket"
RESIDENT = "process_resident_memory_bytes"
WORKER = "tfmetrics_worker_info"
WORKER_EXITS = "tfmetrics_worker_exits_total"
FROZEN = "tfmetrics:page:frozen"  # a recording rule, which only other rules may use
# A Pushgateway or a text file repeats a dead job's last metrics. This metric changes for as long as
# the job is alive.
HEARTBEAT = "tfmetrics_scrape_duration_seconds"
# Deliveries may be just over a minute apart, and scrapes a minute apart. Two consecutive scrapes
# can then see the same delivery, but three cannot.
SILENCE = "3m"

# The dashboard variables, each with its regex for "All". A series may have no namespace or run.
VARIABLES = {"job": ".+", "namespace": ".*", "run": ".*", "instance": ".+"}
RECENT = "$__rate_interval"
_SERVER_ERRORS = (
    "5..|UNKNOWN|INTERNAL|UNAVAILABLE|DATA_LOSS|UNIMPLEMENTED|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED"
)
ACCURACY = "Percentiles are estimated from histogram buckets, within 20% from 0.1 ms to 13 s."


def chosen(metric: str, *matchers: str, variables: str = "job instance namespace run") -> str:
    """A selector for the metric, filtered by the dashboard variables."""
    selector = [*(f'{name}=~"${name}"' for name in variables.split()), *matchers]
    return f"{metric}{{{', '.join(selector)}}}"


def _by(label: str) -> str:
    return f"by ({PROCESS}, {label})" if label else f"by ({PROCESS})"


def silent(heartbeat: str) -> str:
    """Matches a job whose heartbeat has stopped changing.

    A job that just started does not match.
    """
    return (
        f"({heartbeat} == {heartbeat} offset {SILENCE} unless changes({heartbeat}[{SILENCE}]) > 0)"
    )


def with_rank(query: str, ranks: str) -> str:
    """Adds the `rank` label from `ranks` to each series. Only pushed series already have it."""
    return (
        f"({query}) * on ({PROCESS_WITHOUT_RANK}) group_left (rank) {ranks}"
        f" or ({query}) unless on ({PROCESS_WITHOUT_RANK}) {ranks}"
    )


def while_alive(query: str, of: str = PROCESS) -> str:
    return f"({query}) and on ({of}) changes({chosen(HEARTBEAT)}[{SILENCE}]) > 0"


def gauge(metric: str, *matchers: str) -> str:
    return while_alive(chosen(metric, *matchers))


def so_far(metric: str, by: str = "", *matchers: str) -> str:
    """A counter's total, for rare events. rate() would miss the event that creates the series."""
    return while_alive(f"sum {_by(by)} ({chosen(metric, *matchers)})")


def so_far_on_port(metric: str, by: str = "", *matchers: str) -> str:
    """Like `so_far`, but with the last counts of workers that have exited from a live server."""
    return while_alive(f"sum {_by(by)} ({chosen(metric, *matchers)})", of=PORT)


def rate(metric: str, by: str = "", *matchers: str, window: str = RECENT) -> str:
    return f"sum {_by(by)} (rate({chosen(metric, *matchers)}[{window}]))"


def mean(histogram: str, by: str = "") -> str:
    """The mean of a histogram's recent samples. In a new series, all samples count as recent."""
    total, count = f"{histogram}_sum", f"{histogram}_count"
    new = f"sum {_by(by)} ({chosen(count)} unless {chosen(count)} offset {RECENT})"
    return (
        f"({rate(total, by)} / ({rate(count, by)} > 0)"
        f" or sum {_by(by)} ({chosen(total)}) / ({new} > 0))"
    )


def over_elapsed(query: str, window: str = RECENT) -> str:
    """Divides by elapsed time.

    The time breakdown sums to it, even for a process that just started.
    """
    return f"{query} / on ({PROCESS}) group_left () ({rate(TIME, window=window)} > 0)"


def share(*activities: str) -> str:
    return over_elapsed(rate(TIME, "activity", f'activity=~"{"|".join(activities)}"'))


def per_run(combine: str, query: Callable[[str], str], by: str = "") -> str:
    """Aggregates the workers of each run. A process without a `run` label is kept separate."""
    named, unnamed = query(NAMED), query(UNNAMED)
    labels = f"{RUN}, {by}" if by else RUN
    return f"({combine} by ({labels}) ({named}) or {combine} {_by(by)} ({unnamed}))"


def run_rate(metric: str, by: str = "", *matchers: str) -> str:
    return per_run("sum", lambda runs: rate(metric, by, runs, *matchers), by)


def failing_share(by: str = "") -> str:
    """The error rate.

    It is derived from the "ok" series, which always exists, so no errors is 0.
    """
    succeeding = run_rate(CALLS, by, 'status="ok"')
    return f"(1 - {succeeding} / ({run_rate(CALLS, by)} > 0))"


def server_errors(query: Callable[..., str], by: str) -> str:
    """Adds up a run's failed requests. `query` is a function such as `rate`.

    A call of a gRPC method that does not exist is the client's error.
    """

    def of_workers(runs: str) -> str:
        failed = query(REQUESTS, "route, status", runs, f'status=~"{_SERVER_ERRORS}"')
        unknown = chosen(REQUESTS, f'route="{UNMATCHED}"', 'status="UNIMPLEMENTED"')
        return f"({failed}) unless on (route, status) last_over_time({unknown}[{RECENT}])"

    return per_run("sum", of_workers, by)


def server_error_share(by: str = "") -> str:
    """The error rate of requests. It is 0 while no series of errors exists."""
    total = run_rate(REQUESTS, by)
    return f"(({server_errors(rate, by)} or 0 * {total}) / ({total} > 0))"


def percentile(quantile: float, buckets: str, by: str = "") -> str:
    """Without a recent sample, the quantile is NaN, which the comparison drops."""
    rates = run_rate(buckets, f"{by}, le" if by else "le")
    return f"(histogram_quantile({quantile}, {rates}) > 0)"


def run_mean(histogram: str, by: str) -> str:
    return f"{run_rate(f'{histogram}_sum', by)} / ({run_rate(f'{histogram}_count', by)} > 0)"


def of_process(query: Callable[[str], str], metric: str) -> str:
    """Queries one of prometheus_client's process metrics, which lack the job's own labels."""
    anywhere = "job instance"
    alive = f"changes({chosen(HEARTBEAT)}[{SILENCE}]) > 0"
    others = f"({chosen(HEARTBEAT, variables=anywhere)} unless {alive})"
    return (
        f"{query(chosen(metric, variables=anywhere))}"
        f" and on (job, instance, process, textfile) {alive}"
        f" unless on ({PROCESS}) {others}"
    )


def cores_in_use() -> str:
    return of_process(lambda series: f"rate({series}[{RECENT}])", "process_cpu_seconds_total")


def resident_by_run(runs: str) -> str:
    """Each process's resident memory, with the labels that the job gives its other metrics."""
    anywhere = "job instance"
    own = f"group by ({PROCESS}) ({gauge(HEARTBEAT, runs)})"
    heartbeat = chosen(HEARTBEAT, variables=anywhere)

    def matched(labels: str, *matchers: str) -> str:
        resident = chosen(RESIDENT, *matchers, variables=anywhere)
        mislabelled = f"({resident} unless on ({PROCESS}) {heartbeat})"
        return f"{mislabelled} * on ({labels}, instance, process, textfile) group_right () {own}"

    # The series has the right run, or none, or the one that the PodMonitor gives to its pod.
    labelled = f"{own} * on ({PROCESS}) {chosen(RESIDENT, variables=anywhere)}"
    in_no_namespace = matched("job", 'namespace=""')
    return f"({labelled} or {matched('job, namespace')} or {in_no_namespace})"
