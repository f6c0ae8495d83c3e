"""Decides when a profile is taken, and keeps the latest."""

from collections.abc import Callable

from tfmetrics._runtime import _fork
from tfmetrics._runtime._threads import Threads
from tfmetrics._types._observations import JobSnapshot, Observation
from tfmetrics._types._profile import Profiled
from tfmetrics.reader.profiler import _slot
from tfmetrics.reader.profiler._run import ProfileRun, work_done

_SETTLING_STEPS = 3  # the first ones trace, compile and allocate
# The pause after a failed attempt. It doubles each time, so repeated failures become rare.
_FIRST_PAUSE_SECONDS = 4.0


class Profiler:
    """Takes profiles on request, and automatically after startup and when the job slows down."""

    def __init__(
        self, observe: Callable[[], JobSnapshot], obstacle: Callable[[], str], threads: Threads
    ) -> None:
        """`obstacle` returns the reason why no profile can be taken, or "" if there is none."""
        self._observe, self._obstacle, self._threads = observe, obstacle, threads
        self._lock = _fork.Lock()
        self.is_wanted = False  # set by the `profile` option
        self._is_closed = False
        self._taking: ProfileRun | None = None
        self._last_good: ProfileRun | None = None  # the latest run that produced a profile
        self._needs_profile, self._was_slowing = True, False
        self._due, self._pause = 0.0, _FIRST_PAUSE_SECONDS
        self._work_before = 0

    def take(self, seconds: float | None) -> ProfileRun:
        """Starts a profile, or returns the one that is already running."""
        with self._lock:
            self._collect()
            if self._taking is None or self._taking.done.is_set():
                self._taking = ProfileRun(self._observe, seconds)
                self._taking.begin(self._obstacle(), self._threads)
            return self._taking

    def close(self) -> None:
        """Cancels the running profile. `follow` starts no new one until `reopen` is called."""
        with self._lock:
            self._is_closed = True
            if self._taking:
                self._taking.cancelled.set()
                _slot.drop()

    def reopen(self) -> None:
        self._is_closed = False

    def follow(self, sample: Observation, is_slowing: bool) -> None:
        """Starts a profile if one is due. The monitor calls this at every tick."""
        with self._lock:
            self._collect()
            if is_slowing and not self._was_slowing:
                self._needs_profile, self._pause = True, _FIRST_PAUSE_SECONDS
            self._was_slowing = is_slowing
            before, self._work_before = self._work_before, work_done(sample.job)
            has_settled = 0 < before < self._work_before and self._work_before >= _SETTLING_STEPS
            if self._is_due(sample.time) and (has_settled or self._obstacle()):
                self._due, self._pause = sample.time + self._pause, self._pause * 2
                self.take(None)

    def _is_due(self, now: float) -> bool:
        taking = self._taking
        is_free = taking is None or (taking.done.is_set() and taking.may_work_later)
        is_needed = self.is_wanted and self._needs_profile and not self._is_closed
        return is_needed and is_free and now >= self._due

    def latest(self) -> Profiled | None:
        self._collect()
        return self._last_good.profiled if self._last_good else None

    def blind_spot(self) -> str:
        """What the latest profile cannot show, or why there is no profile yet."""
        self._collect()
        if self._last_good:
            return self._last_good.blind_spot
        if not self.is_wanted:
            return ""
        return (self._taking and self._taking.blind_spot) or (
            "No profile has been taken yet. Profiling starts after a few seconds of steps or calls."
        )

    def _collect(self) -> None:
        taking = self._taking
        if taking and taking is not self._last_good and taking.done.is_set() and taking.profiled:
            self._last_good, self._needs_profile = taking, False
