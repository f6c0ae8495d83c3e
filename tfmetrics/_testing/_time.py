"""The time budget of a stretch that may be as short as one test."""

from tfmetrics._session import current


class TimeSpent:
    """From estimates. The published totals never fall, and so make up for a late correction in
    the time that follows, which would be the next test's."""

    def __init__(self) -> None:
        watcher = current().watch()
        watcher.recorder.look_closely()
        self._before = watcher.time_estimate()

    def read(self) -> dict[str, float]:
        totals = current().watcher().time_estimate()
        spent = {name: now - self._before[name] for name, now in totals.items()}
        kept = {name: max(0.0, seconds) for name, seconds in spent.items()}
        scale = sum(spent.values()) / (sum(kept.values()) or 1)
        return {name: seconds * scale for name, seconds in kept.items()}
