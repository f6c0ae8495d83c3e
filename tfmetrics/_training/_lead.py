"""Which thread's time is divided, and what that thread is doing now."""

from tfmetrics._training._budget import Bucket, Gap
from tfmetrics._training._doors import Doors, activity_in
from tfmetrics._training._steps import Steps


class Lead:
    def __init__(self, steps: Steps, doors: Doors, main_thread: int) -> None:
        self._steps, self._doors, self._main_thread = steps, doors, main_thread
        self.caller = main_thread  # leads where no loop does
        self.is_passive = False
        self.gap: tuple[Gap, float] = ("idle gap", -1.0)  # the latest, and its end

    @property
    def thread(self) -> int:
        return loop.thread if (loop := self._steps.leading) else self.caller

    def thread_calls(self, thread: int) -> None:
        if self.caller not in self._doors.open:  # it leads for as long as it works, or hangs
            self.caller = thread

    def thread_ended(self, thread: int) -> None:
        if thread == self.caller:
            self.caller = self._main_thread

    def bucket(self) -> Bucket:
        loop, open_doors = self._steps.leading, self._doors.open
        if loop is None:
            if not open_doors:
                return "startup" if self._steps.started is None else "idle gap"
            if len(open_doors) > 1 and any("trace" in each for each in open_doors.values()):
                return "tracing"  # the calls of other threads wait for it, or for the GIL
        own = open_doors.get(loop.thread if loop else self.caller, ())
        if activity := activity_in(own, loop.activity if loop else None):
            return activity
        if loop and loop.phase == "train":
            if self.is_passive and loop.source != "keras":
                return "compute"  # nothing divides the body of the loop
            return "compute gap" if self._doors.open_calls else "python gap"
        # Outside a training loop, a moment is at work if any thread is.
        for doors in open_doors.values():
            if (activity := activity_in(doors, None)) and activity != "input":
                return activity
        if self._steps.started is None:
            return "startup"
        return "python gap" if loop or own else "idle gap"
