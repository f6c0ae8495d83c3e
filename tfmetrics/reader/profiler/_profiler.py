"""Decides when a profile is taken, and keeps the latest."""

from collections.abc import Callable

from tfmetrics._runtime import _fork
from tfmetrics._runtime._threads import Threads
from tfmetrics._types._observations import JobSnapshot, Observation
from tfmetrics._types._profile import Profiled
from tfmetrics.reader.profiler import _slot
from tfmetrics.reader.profiler._run import ProfileRun, work_done

_SETTLING_STEPS = 3  # the first ones trace, compile and allocate
# After an attempt that gave nothing. It doubles, so a job that never lets us is soon left alone.
_FIRST_PAUSE_SECONDS = 4.0


class Profiler:
    def __init__(
        self, observe: Callable[[], JobSnapshot], obstacle: Callable[[], str], threads: Threads
    ) -> None:
        """`obstacle` says why no profile may be taken, if there is a reason."""
        self._observe, self._obstacle, self._threads = observe, obstacle, threads
        self._lock = _fork.Lock()
        self.is_wanted = False  # by the option
        self._is_closed = False
        self._taking: ProfileRun | None = None
        self._best: ProfileRun | None = None  # the latest that gave a profile
        self._is_owed, self._was_slowing = True, False
        self._due, self._pause = 0.0, _FIRST_PAUSE_SECONDS
        self._work_before = 0

    def take(self, seconds: float | None) -> ProfileRun:
        """Joins the one that is under way, if there is one."""
        with self._lock:
            self._collect()
            if self._taking is None or self._taking.done.is_set():
                self._taking = ProfileRun(self._observe, seconds)
                self._taking.begin(self._obstacle(), self._threads)
            return self._taking

    def close(self) -> None:
        """Ends the profile that is under way. `follow` begins no other until `reopen`."""
        with self._lock:
            self._is_closed = True
            if self._taking:
                self._taking.cancelled.set()
                _slot.drop()

    def reopen(self) -> None:
        self._is_closed = False

    def follow(self, sample: Observation, is_slowing: bool) -> None:
        """At each tick of the Monitor."""
        with self._lock:
            self._collect()
            if is_slowing and not self._was_slowing:
                self._is_owed, self._pause = True, _FIRST_PAUSE_SECONDS
            self._was_slowing = is_slowing
            before, self._work_before = self._work_before, work_done(sample.job)
            has_settled = 0 < before < self._work_before and self._work_before >= _SETTLING_STEPS
            if self._is_due(sample.time) and (has_settled or self._obstacle()):
                self._due, self._pause = sample.time + self._pause, self._pause * 2
                self.take(None)

    def _is_due(self, now: float) -> bool:
        taking = self._taking
        is_free = taking is None or (taking.done.is_set() and taking.may_work_later)
        is_needed = self.is_wanted and self._is_owed and not self._is_closed
        return is_needed and is_free and now >= self._due

    def latest(self) -> Profiled | None:
        self._collect()
        return self._best.profiled if self._best else None

    def blind_spot(self) -> str:
        """Of the profile that is shown, or why the option has given none."""
        self._collect()
        if self._best:
            return self._best.blind_spot
        if not self.is_wanted:
            return ""
        return (self._taking and self._taking.blind_spot) or (
            "No profile has been taken yet. It begins after some seconds of steps or calls."
        )

    def _collect(self) -> None:
        taking = self._taking
        if taking and taking is not self._best and taking.done.is_set() and taking.profiled:
            self._best, self._is_owed = taking, False
