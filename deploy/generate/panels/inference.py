"""The panels of the "Inference" dashboard."""

from deploy.generate.panels import Panel
from deploy.generate.queries import (
    CALLS,
    PROCESS,
    TIME,
    call_time,
    chosen,
    failing_share,
    gauge,
    over_elapsed,
    per_run,
    rate,
    run_rate,
    so_far,
)
from tfmetrics._types._formatting import callee

_MODEL, _CALLEE = "model, version", "model, version, function"
_MODEL_NAME = callee("{{model}}", "{{version}}", "")
_NAME = callee("{{model}}", "{{version}}", "{{function}}")
_ROWS, _LOADS = "tfmetrics_call_rows", "tfmetrics_model_load_duration_seconds"
_ESTIMATE = "The value is estimated from histogram buckets and can be off by a factor of 2."


def _total(metric: str, by: str, *matchers: str) -> str:
    return per_run("sum", lambda runs: so_far(metric, by, runs, *matchers), by)


def _shares(runs: str) -> str:
    """Excludes a parent process that only loads the model for its workers."""
    return f"{over_elapsed(rate(TIME, 'activity', runs))} and on ({PROCESS}) {chosen(CALLS)}"


PANELS = [
    Panel(
        "Calls/s",
        "ops",
        "Completed calls by model, version and function, summed over the workers of a run.",
        "follows the request rate, and shifts to a new version when one is loaded.",
        {_NAME: run_rate(CALLS, _CALLEE)},
    ),
    Panel(
        "Error rate",
        "percentunit",
        "The share of calls that raised an exception. A worker's first exception of each class "
        "appears only in the next panel.",
        "zero. A rate above 1% is reported as the finding calls_failing.",
        {_NAME: failing_share(_CALLEE)},
    ),
    Panel(
        "Total failed calls",
        "short",
        "Failed calls by exception class, since the current workers started.",
        "no data.",
        {_NAME + " {{status}}": _total(CALLS, f"{_CALLEE}, status", 'status!="ok"')},
    ),
    Panel(
        "Median call latency",
        "s",
        f"The duration of the model call, excluding the rest of the request. {_ESTIMATE}",
        "steady. If it rises with the calls in progress, the calls are competing for CPU cores.",
        {_NAME: call_time(0.5, _CALLEE)},
    ),
    Panel(
        "p99 call latency",
        "s",
        f"The 99th percentile of the duration of the model call. {_ESTIMATE}",
        "at most a few times the median. A peak just after a model is loaded is a cold start.",
        {_NAME: call_time(0.99, _CALLEE)},
    ),
    Panel(
        "Batch size",
        "short",
        "The mean number of samples in a call.",
        "the number of samples in a request. If it is 1, a handler may be calling the model once "
        "for each sample.",
        {_NAME: f"{run_rate(f'{_ROWS}_sum', _CALLEE)} / {run_rate(f'{_ROWS}_count', _CALLEE)}"},
    ),
    Panel(
        "Calls in progress",
        "short",
        "The number of calls that were running at each scrape.",
        "below the number of request threads. If it never returns to zero, a call may be hanging.",
        {_NAME: per_run("sum", lambda runs: gauge("tfmetrics_calls_in_progress", runs), _CALLEE)},
    ),
    Panel(
        "Total model loads",
        "short",
        "How often each model was loaded since the current workers started.",
        "one for each worker and version.",
        {_MODEL_NAME: _total(f"{_LOADS}_count", _MODEL)},
    ),
    Panel(
        "Model load duration",
        "s",
        "The mean duration of a model load since the current workers started.",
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
        wide=True,
    ),
]
