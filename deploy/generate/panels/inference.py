from deploy.generate.panels import Panel
from deploy.generate.queries import (
    BUDGET,
    CALLS,
    PROCESS,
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

_MODEL, _CALLEE = "model, version", "model, version, function"
_MODEL_NAME = "{{model}} {{version}}"
_NAME = f"{_MODEL_NAME} {{{{function}}}}"
_ROWS, _LOADS = "tfmetrics_call_rows", "tfmetrics_model_load_duration_seconds"
_ESTIMATE = "It is estimated from buckets, and can be off by a factor of up to 2."


def _total(metric: str, by: str, *matchers: str) -> str:
    return per_run("sum", lambda runs: so_far(metric, by, runs, *matchers), by)


def _shares(runs: str) -> str:
    """Leaves out a parent that only loads the model for its workers."""
    return f"{over_elapsed(rate(BUDGET, 'activity', runs))} and on ({PROCESS}) {chosen(CALLS)}"


PANELS = [
    Panel(
        "Calls per second",
        "ops",
        "Calls that ended, by model, version and function, over all the workers of a run.",
        "follows the traffic, and moves to a new version when that is loaded.",
        {_NAME: run_rate(CALLS, _CALLEE)},
    ),
    Panel(
        "Share of calls that fail",
        "percentunit",
        "Calls that raised an exception. A worker's first of each class shows only in the next "
        "panel.",
        "zero. Over 1% is the finding calls_failing.",
        {_NAME: failing_share(_CALLEE)},
    ),
    Panel(
        "Failed calls so far",
        "short",
        "By the class of the exception, since the present workers started.",
        "no data.",
        {_NAME + " {{status}}": _total(CALLS, f"{_CALLEE}, status", 'status!="ok"')},
    ),
    Panel(
        "Median time of a call",
        "s",
        f"Until the call returns, without the rest of the request. {_ESTIMATE}",
        "level. If it rises with the calls in progress, they compete for the cores.",
        {_NAME: call_time(0.5, _CALLEE)},
    ),
    Panel(
        "99th percentile of a call",
        "s",
        f"One call in a hundred takes longer. {_ESTIMATE}",
        "within a few times the median. A peak after a load is a cold start.",
        {_NAME: call_time(0.99, _CALLEE)},
    ),
    Panel(
        "Rows in a call",
        "short",
        "The mean batch size.",
        "that of a request. At 1, a handler may be calling its model for each row.",
        {_NAME: f"{run_rate(f'{_ROWS}_sum', _CALLEE)} / {run_rate(f'{_ROWS}_count', _CALLEE)}"},
    ),
    Panel(
        "Calls in progress",
        "short",
        "The calls that were under way at each scrape.",
        "below the number of request threads. If it never falls back to zero, one may hang.",
        {_NAME: per_run("sum", lambda runs: gauge("tfmetrics_calls_in_progress", runs), _CALLEE)},
    ),
    Panel(
        "Loads so far",
        "short",
        "Times that each model was loaded, since the present workers started.",
        "one for each worker and version.",
        {_MODEL_NAME: _total(f"{_LOADS}_count", _MODEL)},
    ),
    Panel(
        "Time of a load",
        "s",
        "The mean of those loads.",
        "alike from one version to the next.",
        {_MODEL_NAME: f"{_total(f'{_LOADS}_sum', _MODEL)} / {_total(f'{_LOADS}_count', _MODEL)}"},
    ),
    Panel(
        "Where a service's time goes",
        "percentunit",
        "Each activity's share of the wall clock, as the mean over the workers that make calls.",
        "compute and idle, which is the wait for requests. With little idle, add workers.",
        {"{{activity}}": per_run("avg", _shares, "activity")},
        wide=True,
    ),
]
