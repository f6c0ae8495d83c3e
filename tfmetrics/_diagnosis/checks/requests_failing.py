"""A route answers with server errors."""

from collections.abc import Iterator, Sequence

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._serving import count_at
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks._failures import RecentFailures, recent_failures
from tfmetrics._types._error_counts import ErrorCount
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import Observation
from tfmetrics._types._requests import ServerError
from tfmetrics._types._status import CallTotal, RequestTotal

ADVICE_FOR_EXCEPTION = (
    "The server's log has the traceback. If the client's input is at fault, check it first and "
    "answer with a client error, such as 422."
)
ADVICE = "This handler or its middleware returns that status itself. Look at when it does so."


def _run(window: Window) -> Iterator[Finding]:
    for now in window.now.job.requests:
        if latest := now.latest_error:
            counts = [_own_count(each, now.route) for each in window.observations]
            if found := recent_failures(counts, window.hysteresis):
                yield _finding(now.route, found, latest, "")


def _over_workers(
    now: CallTotal | RequestTotal, counts: Sequence[ErrorCount], hysteresis: float
) -> Finding | None:
    if not isinstance(now, RequestTotal) or now.latest_error is None:
        return None
    found = recent_failures(counts, hysteresis)
    return _finding(now.route, found, now.latest_error, ", over all workers") if found else None


def _own_count(observation: Observation, route: str) -> ErrorCount:
    count = count_at(observation, route)
    return ErrorCount(observation.time, count.requests, count.errors)


def _finding(route: str, found: RecentFailures, latest: ServerError, scope: str) -> Finding:
    cause = f", after {latest.exception} was raised" if latest.exception else ""
    return Finding(
        CHECK.kind,
        found.severity,
        route,
        f"{found.errors:,} of {found.total:,} requests to {route} failed in the last "
        f"{duration(found.seconds)}{scope}. The latest had the status {latest.status}{cause}.",
        ADVICE_FOR_EXCEPTION if latest.exception else ADVICE,
        latest.location,
        {"share": found.share, "errors": found.errors, "requests": found.total},
    )


CHECK = Check(
    "requests_failing",
    "Requests are failing",
    "TensorFlowRequestsFailing",
    "A route keeps answering with server errors.",
    _run,
    over_workers=_over_workers,
)
