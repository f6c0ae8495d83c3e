"""A second aggregator, for the figures of one block of the program."""

from typing import Any

from tfmetrics._aggregation import _figures
from tfmetrics._aggregation._aggregator import Aggregator
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types._events import Event
from tfmetrics._types._observations import JobSnapshot
from tfmetrics._types._requests import RequestStarted


class Follower:
    """Adds up the events from now on, as if the process had just started.

    Subtracting earlier totals would not do. Much of what the checks read is no total, such as a
    NaN loss, the first step, or whether the job trains at all.
    """

    def __init__(self, leader: Aggregator, main_thread: int) -> None:
        """`leader` is the aggregator of the whole process."""
        self._leader = leader
        self.birth = leader.birth + leader.now
        self.aggregator = Aggregator(self.birth, main_thread)
        for _ in range(leader.routes.in_progress):  # their ends will come
            self.aggregator.routes.started(0.0, RequestStarted("", main_thread, self.birth))

    def feed(self, event: Event[Any]) -> None:
        """If an event cannot be handled, only that event is lost."""
        try:
            self.aggregator.feed(event)
        except BaseException as error:
            self.aggregator.recover(event)
            if not isinstance(error, Exception):
                raise
            log_fault("events", "cannot handle an event", error)

    def snapshot(self, since: float) -> JobSnapshot:
        """Its figures at the leader's time, with the stack samples taken after `since`."""
        self.aggregator.advance(self._leader.birth + self._leader.now)
        return _figures.job_snapshot(self.aggregator, since)
