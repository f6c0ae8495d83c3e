"""What retracing and recompiling share: a count that keeps rising, and what it costs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Severity

SECONDS = 300
REPEATS = 5  # fewer are a warm-up
SPREAD_SECONDS = 8
SHARE = 0.15  # of the time; healthy jobs spend up to 4% on tracing


class Recurrence(NamedTuple):
    times: int
    seconds: float
    share: float

    def severity(self, window: Window, bounded_by: int) -> Severity:
        """Up to `bounded_by` times may be a fixed set, such as buckets of shapes."""
        return (
            "warning" if self.times > bounded_by and window.exceeds(self.share, SHARE) else "info"
        )


def repeats(
    window: Window, counts: Sequence[tuple[float, int]], *activities: str
) -> Recurrence | None:
    """For a count that has risen often, and is still rising at about the same pace."""
    rises = [(start, end) for (start, a), (end, b) in pairwise(counts) if b > a]
    if not rises or (times := counts[-1][1] - counts[0][1]) < REPEATS:
        return None
    seconds, silence = rises[-1][1] - rises[0][0], window.now.time - rises[-1][1]
    if (
        len(rises) < 3
        or seconds < SPREAD_SECONDS
        or silence * window.hysteresis > 2 * seconds / len(rises) + 2
    ):
        return None
    # A set of shapes that is being used up comes ever more slowly, so the latest time decides.
    latest = max(SPREAD_SECONDS, 2 * seconds / len(rises))
    spans = (latest, seconds + silence)
    share = min(window.of_work(window.share(each, *activities), each) for each in spans)
    return Recurrence(times, seconds, share)
