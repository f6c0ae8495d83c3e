"""A handler holds the thread of an asyncio event loop while other requests wait."""

from collections.abc import Iterator

from tfmetrics._diagnosis import _serving
from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._serving import Period
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import saturated
from tfmetrics._types._findings import LARGE_LOSS, Finding, Location
from tfmetrics._types._formatting import duration
from tfmetrics._types._requests import RouteCount

BLOCKING_SECONDS = 0.01  # a request, on average
# Short calls of a model cost less in the loop than in a thread, and delay nobody much.
WORKING_SECONDS = 0.1
_OTHERS_WAIT = 0.1  # of the time for which the loop is held
ADVICE_FOR_BLOCKING = (
    "Use an async client for this call and await it, or wrap it in asyncio.to_thread(). In "
    "FastAPI, a handler that is declared with def instead of async def also runs in a thread."
)
ADVICE_FOR_WORK = (
    "Run this work in a thread, with asyncio.to_thread(), so that the loop can answer other "
    "requests meanwhile. In FastAPI, declaring the handler with def does the same."
)


def _run(window: Window) -> Iterator[Finding]:
    if not (parts := _serving.halves(window)):
        return
    period = _serving.whole(parts)
    for route in period.routes():
        counts = [each.of(route.route) for each in parts]
        if _holds(window, parts, counts, list(map(_blocked, parts, counts)), BLOCKING_SECONDS):
            line = _serving.recent_line(period, route.route, "blocking")
            yield _finding(period, route, _blocked(period, route), "a blocking call", line)
            continue
        is_working = _holds(window, parts, counts, [n.on_loop for n in counts], WORKING_SECONDS)
        # Threads would not help a service that has more work than it can do.
        if is_working and not saturated.is_saturated(window):
            yield _work_finding(period, route)


def _blocked(period: Period, route: RouteCount) -> float:
    return period.wait_in(route, "blocking")


def _holds(
    window: Window, parts: list[Period], counts: list[RouteCount], held: list[float], least: float
) -> bool:
    return all(
        count.requests
        and window.exceeds(seconds / period.seconds, LARGE_LOSS)
        and window.exceeds(seconds / count.requests, least)
        and window.exceeds(_others_waited(period, count) / seconds, _OTHERS_WAIT)
        for period, count, seconds in zip(parts, counts, held, strict=True)
    )


def _others_waited(period: Period, route: RouteCount) -> float:
    """Without a view of the queue, a loop that is nearly always held must have one."""
    held = route.on_loop + _blocked(period, route)
    if "queue" in period.end.job.blind and held > period.seconds / 2:
        return held
    return period.total("queue")


def _work_finding(period: Period, route: RouteCount) -> Finding:
    part, what = ("python", "Python code") if route.python > route.model else ("model", "the model")
    line = _serving.line_of_part(period, route.route, part)
    return _finding(period, route, route.on_loop, what, line)


def _finding(
    period: Period, route: RouteCount, held: float, what: str, line: Location | None
) -> Finding:
    share = min(1.0, held / period.seconds)
    return Finding(
        CHECK.kind,
        "warning",
        route.route,
        f"Each request to {route.route} holds the event loop for "
        f"{duration(held / route.requests)}, in {what}. No other request could run for "
        f"{share:.0%} of the last {duration(period.seconds)}.",
        ADVICE_FOR_BLOCKING if what == "a blocking call" else ADVICE_FOR_WORK,
        line,
        {"share": share, "seconds": held / route.requests},
    )


CHECK = Check(
    "event_loop_blocked",
    "The event loop is blocked",
    "TensorFlowEventLoopBlocked",
    "A handler holds the event loop while other requests wait.",
    _run,
)
