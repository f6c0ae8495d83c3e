"""The panels of the "Inference" dashboard."""

from deploy.generate.panels import Panel
from deploy.generate.queries import (
    ACCURACY,
    CALL_BUCKETS,
    CALLS,
    PROCESS,
    REQUEST_BUCKETS,
    REQUESTS,
    RESIDENT,
    TIME,
    WORKER_EXITS,
    chosen,
    cores_in_use,
    failing_share,
    gauge,
    of_process,
    over_elapsed,
    per_run,
    percentile,
    rate,
    run_mean,
    run_rate,
    server_error_share,
    server_errors,
    so_far_on_port,
)
from tfmetrics._types._formatting import callee

_MODEL, _CALLEE = "model, version", "model, version, function"
_MODEL_NAME = callee("{{model}}", "{{version}}", "")
_NAME = callee("{{model}}", "{{version}}", "{{function}}")
_ROWS, _LOADS = "tfmetrics_call_rows", "tfmetrics_model_load_duration_seconds"
_PARTS = "tfmetrics_request_time_seconds_total"


def _total(metric: str, by: str, *matchers: str) -> str:
    return per_run("sum", lambda runs: so_far_on_port(metric, by, runs, *matchers), by)


def _shares(runs: str) -> str:
    """Excludes a parent process that only loads the model for its workers."""
    return f"{over_elapsed(rate(TIME, 'activity', runs))} and on ({PROCESS}) {chosen(CALLS)}"


def _in_progress(metric: str, by: str = "") -> str:
    return per_run("sum", lambda runs: gauge(metric, runs), by)


_OF_REQUESTS = [
    Panel(
        "Requests/s",
        "reqps",
        "Completed requests by route, summed over the workers of a run.",
        "follows what the clients send.",
        {"{{route}}": run_rate(REQUESTS, "route")},
    ),
    Panel(
        "Request error rate",
        "percentunit",
        "The share of requests that ended in a server error: a 5xx status, or a gRPC code such as "
        "INTERNAL. The first errors of a status may appear only in the next panel.",
        "zero.",
        {"{{route}}": server_error_share("route")},
    ),
    Panel(
        "Total failed requests",
        "short",
        "Server errors by route and status, since the current servers started.",
        "no data.",
        {"{{route}} {{status}}": server_errors(so_far_on_port, "route, status")},
    ),
    Panel(
        "Mean request latency",
        "s",
        "The mean duration of the whole request. It does not depend on histogram buckets.",
        "steady, and close to the median.",
        {"{{route}}": run_mean("tfmetrics_request_duration_seconds", "route")},
    ),
    Panel(
        "Median request latency",
        "s",
        f"The median duration of the whole request. {ACCURACY}",
        "steady. If it rises, the request time breakdown shows which part has grown.",
        {"{{route}}": percentile(0.5, REQUEST_BUCKETS, "route")},
    ),
    Panel(
        "p99 request latency",
        "s",
        f"The 99th percentile of the duration of the whole request. {ACCURACY}",
        "at most a few times the median, and below your latency objective.",
        {"{{route}}": percentile(0.99, REQUEST_BUCKETS, "route")},
    ),
    Panel(
        "Request time breakdown",
        "percentunit",
        "The share of each route's request time that is spent in the model, in Python and waiting.",
        "mostly model. The status page shows the lines behind python and waiting.",
        {
            "{{route}} {{part}}": f"{run_rate(_PARTS, 'route, part')}"
            f" / ignoring (part) group_left () ({run_rate(_PARTS, 'route')} > 0)"
        },
    ),
    Panel(
        "Requests in progress",
        "short",
        "The number of requests that were being handled at each scrape.",
        "steady. If it keeps rising, or stays at the number of request threads, requests arrive "
        "faster than they are served.",
        {"": _in_progress("tfmetrics_requests_in_progress")},
    ),
    Panel(
        "Responses by status",
        "reqps",
        "Completed requests by HTTP status or gRPC code, including the clients' own errors.",
        "nearly all are 200 or OK.",
        {"{{status}}": run_rate(REQUESTS, "status")},
    ),
]

_OF_WORKERS = [
    Panel(
        "Worker CPU cores",
        "short",
        "The CPU time that each process uses per second.",
        "follows the request rate. A worker that stays at one core while its requests are mostly "
        "in Python is limited by the GIL, and needs more processes beside it.",
        {"": cores_in_use()},
    ),
    Panel(
        "Worker memory",
        "bytes",
        "The resident memory of each process. The Overview dashboard divides it by kind.",
        "steady once the models are loaded.",
        {"": of_process(str, RESIDENT)},
    ),
    Panel(
        "Total worker exits",
        "short",
        "Workers that finished, failed or were killed since the current servers started.",
        "only finished, which rises if the server recycles its workers.",
        {"{{cause}}": per_run("sum", lambda runs: chosen(WORKER_EXITS, runs), "cause")},
    ),
]

_OF_MODELS = [
    Panel(
        "Calls/s",
        "ops",
        "Completed calls by model, version and function, summed over the workers of a run.",
        "follows the request rate, and shifts to a new version when one is loaded.",
        {_NAME: run_rate(CALLS, _CALLEE)},
    ),
    Panel(
        "Call error rate",
        "percentunit",
        "The share of calls that raised an exception. The first exceptions of a class may "
        "appear only in the next panel.",
        "zero. A rate above 1% is reported as the finding calls_failing.",
        {_NAME: failing_share(_CALLEE)},
    ),
    Panel(
        "Total failed calls",
        "short",
        "Failed calls by exception class, since the current servers started.",
        "no data.",
        {_NAME + " {{status}}": _total(CALLS, f"{_CALLEE}, status", 'status!="ok"')},
    ),
    Panel(
        "Mean call latency",
        "s",
        "The mean duration of the model call. It does not depend on histogram buckets, so it "
        "shows even a small difference between two versions.",
        "steady, and similar from one version to the next.",
        {_NAME: run_mean("tfmetrics_call_duration_seconds", _CALLEE)},
    ),
    Panel(
        "Median call latency",
        "s",
        f"The duration of the model call, excluding the rest of the request. {ACCURACY}",
        "steady. If it rises with the calls in progress, the calls are competing for CPU cores.",
        {_NAME: percentile(0.5, CALL_BUCKETS, _CALLEE)},
    ),
    Panel(
        "p99 call latency",
        "s",
        f"The 99th percentile of the duration of the model call. {ACCURACY}",
        "at most a few times the median. A peak just after a model is loaded is a cold start.",
        {_NAME: percentile(0.99, CALL_BUCKETS, _CALLEE)},
    ),
    Panel(
        "Batch size",
        "short",
        "The mean number of samples in a call.",
        "the number of samples in a request. If it is 1, a handler may be calling the model once "
        "for each sample.",
        {_NAME: run_mean(_ROWS, _CALLEE)},
    ),
    Panel(
        "Calls in progress",
        "short",
        "The number of calls that were running at each scrape.",
        "below the number of request threads. If it never returns to zero, a call may be hanging.",
        {_NAME: _in_progress("tfmetrics_calls_in_progress", _CALLEE)},
    ),
    Panel(
        "Total model loads",
        "short",
        "How often each model was loaded since the current servers started.",
        "one for each version and each worker that was started.",
        {_MODEL_NAME: _total(f"{_LOADS}_count", _MODEL)},
    ),
    Panel(
        "Model load duration",
        "s",
        "The mean duration of a model load since the current servers started.",
        "similar from one version to the next.",
        {_MODEL_NAME: f"{_total(f'{_LOADS}_sum', _MODEL)} / {_total(f'{_LOADS}_count', _MODEL)}"},
    ),
    Panel(
        "Service time breakdown",
        "percentunit",
        "Each activity's share of wall time, averaged over the workers that call a model.",
        "mostly compute and idle, which is time spent waiting for requests. If there is little "
        "idle time, add workers.",
        {"{{activity}}": per_run("avg", _shares, "activity")},
    ),
]

PANELS = [*_OF_REQUESTS, *_OF_WORKERS, *_OF_MODELS]
