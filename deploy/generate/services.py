"""The PromQL of the rules that judge a service as a whole, over all of its workers."""

from deploy.generate.queries import (
    CALL_BUCKETS,
    CALLS,
    FROZEN,
    IS_LAST,
    NAMED,
    PORT,
    REQUEST_BUCKETS,
    REQUESTS,
    RUN,
    SILENCE,
    UNNAMED,
    WORKER_EXITS,
)

# The user records these two.
_CALL_OBJECTIVE = "tfmetrics:call_p99_objective:seconds"
_REQUEST_OBJECTIVE = "tfmetrics:request_p99_objective:seconds"

_CALL_P99 = "tfmetrics:call_p99_at_least:seconds"
_REQUEST_P99 = "tfmetrics:request_p99_at_least:seconds"
_CALL_RATE = f"tfmetrics:service_calls:rate{SILENCE}"
_REQUEST_RATE = f"tfmetrics:service_requests:rate{SILENCE}"

_STEADY_RATE = 0.1  # per second; at a lower rate, a pause of minutes can be chance


def _sum(query: str, by: str = "") -> str:
    """Adds up the workers of a run. Without a `run` label, it adds up those behind one port.

    `query` has the placeholder RUNS among the matchers of a selector.
    """
    more = f", {by}" if by else ""
    named, unnamed = query.replace("RUNS", NAMED), query.replace("RUNS", UNNAMED)
    return f"(sum by ({RUN}{more}) ({named}) or sum by ({PORT}{more}) ({unnamed}))"


def _p99_at_least(buckets: str, by: str) -> str:
    """The lower limit of the bucket that holds the 99th percentile.

    An estimate within that bucket could exceed an objective that every request meets.
    """
    total = f'rate({buckets}{{RUNS, le="+Inf"}}[5m])'
    # Subtracting within each worker keeps a worker with fewer buckets from looking slow.
    slower = f"{total} - ignoring (le) group_right () rate({buckets}{{RUNS}}[5m])"
    share = f"{_sum(slower, f'{by}, le')} / ignoring (le) group_left () ({_sum(total, by)} > 0)"
    # The comparison leaves a histogram with one sample, in the bucket of the percentile.
    return f"histogram_quantile(1e-9, {share} <= bool 0.01)"


def _traffic(rate: str) -> str:
    """A new worker has no series until its first request, so a live service defaults to zero."""
    alive = _sum(f"{FROZEN}{{RUNS}} == 0 unless {IS_LAST} == 1")
    return f"({_sum(rate)} or 0 * {alive}) and {alive}"


_CALLED = f"rate({CALLS}{{RUNS}}[{SILENCE}])"

RECORDS = {
    _CALL_P99: _p99_at_least(CALL_BUCKETS, "model, version, function"),
    _REQUEST_P99: _p99_at_least(REQUEST_BUCKETS, "route"),
    _REQUEST_RATE: _traffic(f"rate({REQUESTS}{{RUNS}}[{SILENCE}])"),
    # A training or batch job may stop calling its model, so there must be a sign of a service.
    _CALL_RATE: _traffic(
        f"{_CALLED} and on ({PORT}) last_over_time({REQUESTS}[{SILENCE}])"
        f' or {_CALLED} and on (model) {_CALL_OBJECTIVE}{{model!=""}}'
    ),
}


def calls_slow() -> str:
    return f"{_CALL_P99} > on (model) group_left () min by (model) ({_CALL_OBJECTIVE})"


def requests_slow() -> str:
    """Of the objectives that match a route, the first in this order applies."""
    matchers = {
        "run, route": 'run!="", route!=""',
        "route": 'run="", route!=""',
        "run": 'run!="", route=""',
        "": 'run="", route=""',
    }
    excess = " or ".join(
        f"{_REQUEST_P99} - on ({by}) group_left () min by ({by}) ({_REQUEST_OBJECTIVE}{{{each}}})"
        for by, each in matchers.items()
    )
    return f"({excess}) > 0"


def _steady(rate: str) -> str:
    """The highest rate that was kept up for 30 minutes, ending within the last hour."""
    kept_up = f"min_over_time({rate}[30m]) >= {_STEADY_RATE} and {rate} offset 30m"
    return f"max_over_time(({kept_up})[1h:1m])"


def traffic_lost() -> str:
    """Health checks can keep up the requests of a quiet service, but they call no model."""
    return (
        f"{_REQUEST_RATE} < 0.1 * {_steady(_REQUEST_RATE)}"
        f" or {_CALL_RATE} == 0 and {_steady(_CALL_RATE)}"
    )


def workers_dying() -> str:
    """Counts the scrapes that saw a death, so that workers that die together count once.

    A death counts only if its server is still there 2 minutes later. That excludes a shutdown.
    """
    deaths = f'{WORKER_EXITS}{{RUNS, cause=~"failed|killed"}}'
    earlier = f"{deaths}[15m] offset 2m"
    return f"{_sum(f'changes({earlier}) - resets({earlier}) and {deaths}')} >= 3"
