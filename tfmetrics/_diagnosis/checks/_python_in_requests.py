"""`python_bound` for a service: the handler's own code takes much of each request."""

from collections.abc import Iterator, Sequence

from tfmetrics._diagnosis import _serving
from tfmetrics._diagnosis._serving import GIL_STATES, Period
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import LARGE_LOSS, Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._requests import RouteCount

PYTHON_SECONDS = 0.005  # a request, on average; a web framework itself takes less
SERIOUS_SHARE = 0.5
# While Python holds the GIL for this share of the time, calls in other threads wait for it. They
# then seem slow themselves, so the share of a request says too little.
_GIL_SHARE = 0.6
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
        yield from _background_thread(window, kind, _serving.whole(parts), counts)
        if not all(window.exceeds(each.python / each.requests, PYTHON_SECONDS) for each in counts):
            continue
        period = _serving.whole(parts)
        count, share = period.of(route), min(n.python / (n.seconds - n.queue) for n in counts)
        holds_gil = window.exceeds(count.python / period.seconds, _GIL_SHARE)
        if holds_gil or window.exceeds(share, LARGE_LOSS):
            yield Finding(
                kind,
                "warning" if holds_gil or window.exceeds(share, SERIOUS_SHARE) else "info",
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
    window: Window, kind: str, period: Period, halves: Sequence[RouteCount]
) -> Iterator[Finding]:
    waits = [(_serving.sampled_seconds(each, GIL_STATES), each) for each in halves]
    if all(
        window.exceeds(wait / count.seconds, LARGE_LOSS)
        and window.exceeds(wait / count.requests, PYTHON_SECONDS)
        for wait, count in waits
    ):
        count = period.of(halves[0].route)
        wait = min(count.seconds, sum(wait for wait, _ in waits)) / count.requests
        yield Finding(
            kind,
            "warning",
            "background thread",
            f"Requests to {count.route} took {duration(count.seconds / count.requests)} on average "
            f"in the last {duration(period.seconds)}, and waited about {duration(wait)} of that "
            "for another thread to release the GIL.",
            ADVICE_FOR_THREAD,
            _serving.recent_line(period, count.route, *GIL_STATES),
            {"wait_seconds": wait},
        )
