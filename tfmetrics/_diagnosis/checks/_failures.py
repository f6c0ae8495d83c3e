"""The rule by which calls, or requests, count as failing."""

from collections.abc import Sequence
from typing import NamedTuple

from tfmetrics._diagnosis._recurrence import nearest, recurs
from tfmetrics._types._error_counts import ErrorCount
from tfmetrics._types._findings import Severity

SPANS = (20, 290)  # the longer one is for a service that gets few requests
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


def recent_failures(
    counts: Sequence[ErrorCount], least_errors: int, hysteresis: float
) -> RecentFailures | None:
    """Errors must occur in both halves of a span, so that one burst is not enough."""
    now = counts[-1]
    for span in SPANS:
        start = counts[nearest(counts, now.time - span)]
        errors, total = now.errors - start.errors, now.total - start.total
        if errors < least_errors or errors <= total * SHARE * hysteresis:
            continue
        if recurs(counts, span, lambda start, end: end.errors > start.errors, parts=2):
            is_critical = errors > total * CRITICAL_SHARE * hysteresis
            severity: Severity = "critical" if is_critical else "warning"
            return RecentFailures(severity, errors, total, now.time - start.time)
    return None
