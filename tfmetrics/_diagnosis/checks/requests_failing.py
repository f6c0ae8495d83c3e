"""A route answers with server errors."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._recurrence import recurs
from tfmetrics._diagnosis._serving import Period, count_at
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import Observation
from tfmetrics._types._requests import RouteCount

SPANS = (10, 60, 290)  # the longer ones are for few requests or a low share of errors
ERRORS = 5
SHARE, CRITICAL_SHARE = 0.01, 0.5  # of the requests
ADVICE_FOR_EXCEPTION = (
    "The server's log has the traceback. If the client's input is at fault, check it first and "
    "answer with a client error, such as 422."
)
ADVICE = "This handler or its middleware returns that status itself. Look at when it does so."


def _run(window: Window) -> Iterator[Finding]:
    for now in window.now.job.requests:
        if now.errors and (found := _failures(window, now)):
            yield found


def _failures(window: Window, now: RouteCount) -> Finding | None:
    def failed(start: Observation, end: Observation) -> bool:
        return count_at(end, now.route).errors > count_at(start, now.route).errors

    for span in SPANS:
        period = Period(window.last(span)[0], window.now)
        count = period.of(now.route)
        if count.errors < ERRORS or not recurs(window.observations, span, failed, parts=2):
            continue
        share = count.errors / count.requests
        has_stopped = share * _requests_since_error(window, now) > ERRORS
        if window.exceeds(share, SHARE) and not has_stopped and (latest := now.latest_error):
            cause = f", after {latest.exception} was raised" if latest.exception else ""
            return Finding(
                CHECK.kind,
                "critical" if window.exceeds(share, CRITICAL_SHARE) else "warning",
                now.route,
                f"{count.errors:,} of {count.requests:,} requests to {now.route} failed in the "
                f"last {duration(period.seconds)}. The latest had the status {latest.status}"
                f"{cause}.",
                ADVICE_FOR_EXCEPTION if latest.exception else ADVICE,
                latest.raised_at or latest.handler,
                {"share": share, "errors": count.errors, "requests": count.requests},
            )
    return None


def _requests_since_error(window: Window, now: RouteCount) -> int:
    counts = (count_at(each, now.route) for each in window.observations)
    return now.requests - next(each for each in counts if each.errors == now.errors).requests


CHECK = Check(
    "requests_failing",
    "Requests are failing",
    "TensorFlowRequestsFailing",
    "A route keeps answering with server errors.",
    _run,
)
