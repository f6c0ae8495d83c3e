"""The findings of one stretch of a process's life, as if nothing had come before it."""

from tfmetrics._diagnosis._monitor import Monitor
from tfmetrics._diagnosis._mutes import Mutes
from tfmetrics._model._findings import Finding


class Episode:
    """`monitor` has seen nothing yet. Whoever makes this keeps calling `tick`."""

    def __init__(self, monitor: Monitor) -> None:
        self.tick = monitor.tick
        self._monitor = monitor
        self.tick()

    def end(self, mutes: Mutes) -> list[Finding]:
        """All that has held at any time."""
        self.tick()
        held, past = self._monitor.findings(mutes)
        return held + past
