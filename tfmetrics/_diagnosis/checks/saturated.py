"""Requests arrive faster than they are served, so most of their time is a wait for their turn."""

from collections.abc import Iterator

from tfmetrics._diagnosis import _serving
from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._serving import Period
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import cores, duration, rate
from tfmetrics._types._requests import RouteCount

# A few clients that keep a service busy also wait for each other, but only briefly.
WAIT_SECONDS, CRITICAL_WAIT_SECONDS = 0.25, 2.0  # of a request, on average
WAITING_REQUESTS = 4  # at a time, on average
LONG_WAIT_SECONDS = 1.0  # is enough by itself, since each of many workers sees few requests
SHARE = 0.5  # of the requests' time
_FULL = 0.8  # of the cores, or of the one thread that can run Python at a time
_SPARE_CORES = 0.2
ADVICE = {
    "model": "Most of their own time is in the model. Add workers or replicas, with cores for "
    "them, or run several requests as one batch, or use a smaller model.",
    "python": "Most of their own time is Python, which runs in one thread of a process at a time. "
    "Make this line do less, or add worker processes, with cores for them.",
    "waiting": "Most of their own time is a wait at this line, which holds a worker. Add threads "
    "or workers, or shorten the wait.",
}


def is_saturated(window: Window) -> bool:
    parts = _serving.halves(window)
    return bool(parts) and all(_has_long_queue(window, each) for each in parts)


def is_python_full(period: Period) -> bool:
    """Whether requests must be waiting for the GIL, or for the thread of the event loop."""
    return max(period.total("python"), period.total("on_loop")) > _FULL * period.seconds


def _run(window: Window) -> Iterator[Finding]:
    if not is_saturated(window):
        return
    period = _serving.whole(_serving.halves(window))
    requests, seconds = period.total("requests"), period.total("seconds")
    queued = _queued_seconds(period)
    busiest = max(period.routes(), key=lambda each: each.seconds - each.queue)
    part = _largest_part(period, busiest)
    evidence = {"wait_seconds": queued / requests, "requests_waiting": queued / period.seconds}
    yield Finding(
        CHECK.kind,
        "critical" if queued / requests > CRITICAL_WAIT_SECONDS else "warning",
        busiest.route,
        f"Requests took {duration(seconds / requests)} on average in the last "
        f"{duration(period.seconds)}, and waited for their turn for {duration(queued / requests)} "
        f"of that. This process serves {rate(requests / period.seconds)} requests/s on "
        f"{cores(_cpu_seconds(period) / period.seconds)}, and about "
        f"{queued / period.seconds:.0f} more are waiting at any time.",
        ADVICE[part],
        _serving.line_of_part(period, busiest.route, part),
        evidence,
    )


def _has_long_queue(window: Window, period: Period) -> bool:
    queued = _queued_seconds(period)
    wait = queued / period.total("requests")
    are_many_waiting = window.exceeds(queued / period.seconds, WAITING_REQUESTS)
    is_long = window.exceeds(wait, WAIT_SECONDS if are_many_waiting else LONG_WAIT_SECONDS)
    return is_long and window.exceeds(queued / period.total("seconds"), SHARE)


def _queued_seconds(period: Period) -> float:
    """A server that starts every request at once has no queue. Its requests share the CPU."""
    queue, working = period.total("queue"), period.total("model") + period.total("python")
    if is_python_full(period):
        return period.total("seconds") - min(working, _cpu_seconds(period))
    return queue + max(0.0, working - _cpu_seconds(period)) if _are_cores_full(period) else queue


def _cpu_seconds(period: Period) -> float:
    return period.end.usage.cpu_seconds - period.start.usage.cpu_seconds


def _are_cores_full(period: Period) -> bool:
    first, last, used = period.start.usage, period.end.usage, _cpu_seconds(period) / period.seconds
    has_no_spare = last.spare_seconds - first.spare_seconds < _SPARE_CORES * period.seconds
    return used > _FULL * last.cores or (has_no_spare and used > _SPARE_CORES)


def _largest_part(period: Period, route: RouteCount) -> str:
    if period.total("python") > _FULL * period.seconds:
        return "python"
    waiting = 0.0 if is_python_full(period) else route.waiting - route.queue
    parts = {"model": route.model, "python": route.python, "waiting": waiting}
    return max(parts, key=parts.__getitem__)


CHECK = Check(
    "saturated",
    "The service is overloaded",
    "TensorFlowSaturated",
    "Requests arrive faster than they are served, and wait for their turn.",
    _run,
)
