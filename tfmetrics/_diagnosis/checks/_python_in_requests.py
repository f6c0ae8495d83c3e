"""`python_bound` for a service: the handler's own code takes much of each request."""

from collections.abc import Iterator, Sequence

from tfmetrics._diagnosis import _serving
from tfmetrics._diagnosis._serving import Period
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import LARGE_LOSS, Finding, Location
from tfmetrics._types._formatting import duration
from tfmetrics._types._requests import RequestState

PYTHON_SECONDS = 0.005  # a request, on average; a web framework itself takes less
SERIOUS_SHARE = 0.5
# While Python holds the GIL for this share of the time, calls in other threads wait for it. They
# then seem slow themselves, so the share of a request says too little.
_GIL_SHARE = 0.6
_GIL: tuple[RequestState, ...] = ("gil", "gil in model")
ADVICE = (
    "If this line parses the request, have clients send bytes, such as an encoded image or a raw "
    "array, instead of JSON numbers. If it loops over values, use NumPy or move the work into "
    "the model. If its result is the same for every request, compute it once."
)
ADVICE_FOR_THREAD = (
    "This line runs in a background thread, and requests wait while it holds the GIL. Move its "
    "work to another process, or reduce that work."
)


def findings(window: Window, kind: str) -> Iterator[Finding]:
    for route in (each.route for each in window.now.job.requests if each.model):
        if not (parts := _serving.halves(window, route)):
            continue
        counts = [each.of(route) for each in parts]
        yield from _background_thread(window, kind, parts, route)
        if not all(window.exceeds(each.python / each.requests, PYTHON_SECONDS) for each in counts):
            continue
        period = _serving.whole(parts)
        count, share = period.of(route), min(n.python / (n.seconds - n.queue) for n in counts)
        holds_gil = count.python / period.seconds > _GIL_SHARE
        if holds_gil or window.exceeds(share, LARGE_LOSS):
            yield Finding(
                kind,
                "warning" if holds_gil or share > SERIOUS_SHARE else "info",
                route,
                f"Requests to {route} took {duration(count.seconds / count.requests)} on average "
                f"in the last {duration(period.seconds)}, and ran Python code for "
                f"{duration(count.python / count.requests)} of that. The model took "
                f"{duration(count.model / count.requests)}.",
                ADVICE,
                _serving.line_of_part(period, route, "python"),
                {"python_seconds": count.python / count.requests},
            )


def _background_thread(
    window: Window, kind: str, parts: Sequence[Period], route: str
) -> Iterator[Finding]:
    for part in parts:
        count, wait = part.of(route), _gil_wait(part, route)
        if not (
            window.exceeds(sum(_gil_holders(part).values()) / part.seconds, LARGE_LOSS)
            and window.exceeds(wait / count.seconds, LARGE_LOSS)
            and window.exceeds(wait / count.requests, PYTHON_SECONDS)
        ):
            return
    period = _serving.whole(parts)
    count, holders = period.of(route), _gil_holders(period)
    wait = _gil_wait(period, route) / count.requests
    yield Finding(
        kind,
        "warning",
        "background thread",
        f"Requests to {route} took {duration(count.seconds / count.requests)} on average in the "
        f"last {duration(period.seconds)}, and waited about {duration(wait)} of that for another "
        "thread to release the GIL.",
        ADVICE_FOR_THREAD,
        max(holders, key=holders.__getitem__),
        {"wait_seconds": wait},
    )


def _gil_wait(period: Period, route: str) -> float:
    """A server needs the GIL to take a request, so the queue of one that is not busy counts too."""
    count = period.of(route)
    busy = min(1.0, (period.total("seconds") - period.total("queue")) / period.seconds)
    return min(count.seconds, _serving.sampled_seconds(count, _GIL) + (1 - busy) * count.queue)


def _gil_holders(period: Period) -> dict[Location, float]:
    before, after = period.start.job.gil_holders, period.end.job.gil_holders
    return {line: max(0.0, seconds - before.get(line, 0)) for line, seconds in after.items()}
