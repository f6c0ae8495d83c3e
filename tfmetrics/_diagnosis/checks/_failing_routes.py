"""The rule of `requests_failing` for the summed requests of all workers."""

from collections.abc import Sequence

from tfmetrics._diagnosis.checks._failures import recent_failures
from tfmetrics._types._error_counts import ErrorCount
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._status import CallTotal, RequestTotal

ERRORS = 3
_MISSING_ERRORS = 5  # the errors have stopped if this many more were to be expected by now
ADVICE = (
    "Find the exception in the server's log. If some inputs cause it, check them first, and answer "
    "the invalid ones with a client error such as 400."
)


def over_workers(
    now: CallTotal | RequestTotal, counts: Sequence[ErrorCount], hysteresis: float
) -> Finding | None:
    if not isinstance(now, RequestTotal):
        return None
    if not (found := recent_failures(counts, ERRORS, hysteresis)):
        return None
    at_last_error = next(each for each in counts if each.errors == now.errors)
    if found.share * (now.count - at_last_error.total) > _MISSING_ERRORS:
        return None
    return Finding(
        "requests_failing",
        found.severity,
        now.route,
        f"{found.errors:,} of {found.total:,} requests to {now.route} failed in the last "
        f"{duration(found.seconds)}, over all workers.",
        ADVICE,
        evidence={"share": found.share, "errors": found.errors, "requests": found.total},
    )
