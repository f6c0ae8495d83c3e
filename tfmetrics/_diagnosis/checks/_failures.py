"""The rule by which calls, or requests, count as failing."""

from collections.abc import Sequence
from typing import NamedTuple

from tfmetrics._diagnosis._recurrence import nearest, recurs
from tfmetrics._types._error_counts import ErrorCount
from tfmetrics._types._findings import Severity

SPANS = (12, 60, 290)  # the longer ones are for little traffic, or a low share of errors
ERRORS = 5
SHARE, CRITICAL_SHARE = 0.01, 0.5


class RecentFailures(NamedTuple):
    """The errors of the last `seconds`."""

    severity: Severity
    errors: int
    total: int
    seconds: float

    @property
    def share(self) -> float:
        return self.errors / self.total


def recent_failures(counts: Sequence[ErrorCount], hysteresis: float) -> RecentFailures | None:
    """Errors must occur in both halves of a span, so that one burst is not enough."""
    now = counts[-1]
    since_error = now.total - next(each for each in counts if each.errors == now.errors).total
    for span in SPANS:
        start = counts[nearest(counts, now.time - span)]
        errors, total = now.errors - start.errors, now.total - start.total
        if errors < ERRORS or errors <= total * SHARE * hysteresis:
            continue
        if since_error * errors / total > ERRORS:  # at this share, more would have come by now
            continue
        if recurs(counts, span, lambda start, end: end.errors > start.errors, parts=2):
            is_critical = errors > total * CRITICAL_SHARE
            severity: Severity = "critical" if is_critical else "warning"
            return RecentFailures(severity, errors, total, now.time - start.time)
    return None
