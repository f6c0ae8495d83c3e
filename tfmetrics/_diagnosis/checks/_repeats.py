"""The rate and cost of repeated traces or compilations, for retracing and recompiling."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Severity

SECONDS = 300
REPEATS = 5  # fewer are a warm-up
SPREAD_SECONDS = 8
SHARE = 0.15  # of the time; healthy jobs spend up to 4% on tracing


class RepeatCost(NamedTuple):
    """How often a function was traced or compiled in `seconds`, and the share of time it took."""

    times: int
    seconds: float
    share: float

    def severity(self, bounded_by: int) -> Severity:
        """A count of up to `bounded_by` is only info, since it may be a fixed set of shapes."""
        return "warning" if self.times > bounded_by and self.share > SHARE else "info"


def repeats(
    window: Window, counts: Sequence[tuple[float, int]], *activities: str
) -> RepeatCost | None:
    """Measure a count that has risen often and is still rising at about its usual rate."""
    rises = [(start, end) for (start, a), (end, b) in pairwise(counts) if b > a]
    if not rises or (times := counts[-1][1] - counts[0][1]) < REPEATS:
        return None
    seconds, silence = rises[-1][1] - rises[0][0], window.now.time - rises[-1][1]
    if window.is_final:
        return RepeatCost(times, window.now.time, window.share(window.now.time, *activities))
    interval = seconds / len(rises)
    has_stopped = silence * window.hysteresis > 2 * interval + 2
    if len(rises) < 3 or seconds < SPREAD_SECONDS or has_stopped:
        return None
    # New shapes from a finite set become ever rarer, so the most recent share caps the result.
    latest = max(SPREAD_SECONDS, 2 * interval)
    spans = (latest, seconds + silence)
    share = min(window.share_of_busy_time(window.share(each, *activities), each) for each in spans)
    return RepeatCost(times, seconds, share)
