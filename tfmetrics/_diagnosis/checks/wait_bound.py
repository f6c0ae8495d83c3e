"""Most of a request is a wait: for a store, a lock or a batch to fill."""

from collections.abc import Iterator

from tfmetrics._diagnosis import _serving
from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import _batching, saturated
from tfmetrics._types import _durations
from tfmetrics._types._findings import LARGE_LOSS, Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._requests import RouteCount

WAIT_SECONDS = 0.02  # a request, on average; a quick store takes less
SERIOUS_SHARE = 0.5
HUNG_SECONDS, HUNG_FACTOR = 20, 10  # the factor applies to the route's slowest request so far
ADVICE = (
    "If this line asks another service or a store, look at that one's latency, cache its answers "
    "or make several requests at once. If it waits for a lock or a batch, hold the lock for less "
    "time or shorten the batch's timeout."
)
ADVICE_FOR_HANG = "Give this wait a timeout, and look at why what it waits for does not answer."


def _run(window: Window) -> Iterator[Finding]:
    yield from _batching.unfilled(window, CHECK.kind)
    for route in window.now.job.requests:
        # A route that never runs a model may well be meant to wait, as in long polling.
        if route.model and (found := _hang(route) or _long_wait(window, route.route)):
            yield found


def _hang(route: RouteCount) -> Finding | None:
    slowest = _durations.quantile(route.durations, 1) or 0
    if route.oldest_seconds < max(HUNG_SECONDS, HUNG_FACTOR * slowest):
        return None
    return Finding(
        CHECK.kind,
        "critical",
        route.route,
        f"A request to {route.route} has had no answer for {duration(route.oldest_seconds)}, and "
        f"is not in the model. The slowest one before it took {duration(slowest)}.",
        ADVICE_FOR_HANG,
        route.oldest_at or route.handler,
        {"seconds": route.oldest_seconds},
    )


def _long_wait(window: Window, route: str) -> Finding | None:
    parts = _serving.halves(window, route)
    if not parts or any(map(saturated.is_python_full, parts)):
        return None
    counts = [each.of(route) for each in parts]
    waits = [
        (part.wait_in(count, "waiting", "blocking"), count)
        for part, count in zip(parts, counts, strict=True)
    ]
    share = min(wait / (count.seconds - count.queue) for wait, count in waits)
    is_long = all(window.exceeds(wait / count.requests, WAIT_SECONDS) for wait, count in waits)
    if not is_long or not window.exceeds(share, LARGE_LOSS):
        return None
    period = _serving.whole(parts)
    count = period.of(route)
    wait = count.waiting - count.queue
    return Finding(
        CHECK.kind,
        "warning" if share > SERIOUS_SHARE else "info",
        route,
        f"Requests to {route} took {duration(count.seconds / count.requests)} on average in the "
        f"last {duration(period.seconds)}, and waited for "
        f"{duration(wait / count.requests)} of that. The model took "
        f"{duration(count.model / count.requests)}.",
        ADVICE,
        _serving.line_of_part(period, route, "waiting"),
        {"share": wait / count.seconds, "wait_seconds": wait / count.requests},
    )


CHECK = Check(
    "wait_bound",
    "Requests are waiting",
    "TensorFlowWaitBound",
    "Most of a request is a wait, such as for a store, a lock or a batch to fill.",
    _run,
    reads=_batching.READS,
    yields_to=("event_loop_blocked",),
)
