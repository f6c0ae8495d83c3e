"""Finds the time that a device hides: it worked while Python loaded, or did something else."""

from tfmetrics._aggregation._breakdown import Move, TimeBreakdown

_REAL_WAIT_SECONDS = 0.001  # less may be only the copy of a result that was ready
_UNREAD_SECONDS = 10
_SAMPLE_HOLDS_SECONDS = 3
_WAIT_HOLDS_READS = 3  # few, since a rare slow call says nothing of the usual ones


class Overlap:
    """For the calls of the leading thread on a device that works while Python goes on."""

    def __init__(self, breakdown: TimeBreakdown) -> None:
        self._breakdown = breakdown
        self._calls = 0  # since a result was last read, when the device had nothing left to do
        self._first_call = self._latest_call = 0.0
        self._input_before = self._gaps_before = self._input_before_latest = 0.0
        self._sampled_until, self._sampled_input = 0.0, 0.0
        self._timed_calls: list[float] = []  # the device's time for one, for the reads to come

    @property
    def may_be_busy(self) -> bool:
        return self._calls > 0

    def is_blind(self, now: float) -> bool:
        """Without a result being read, nothing tells whether the device has work or is idle."""
        is_sampled = now < self._sampled_until + _UNREAD_SECONDS
        return (
            self._calls > 0
            and self._latest_call - self._first_call > _UNREAD_SECONDS
            and not is_sampled
        )

    def call_begins(self, now: float) -> None:
        timed = self._breakdown.timed
        if self._calls and now < self._sampled_until:
            hidden = min(self._sampled_input, timed["input"] - self._input_before_latest)
            self._breakdown.correct(Move("input", "compute", hidden))
            self._calls = 0
        if not self._calls:
            self._first_call = now
            self._input_before, self._gaps_before = timed["input"], timed["python gap"]
        self._calls += 1
        self._latest_call, self._input_before_latest = now, timed["input"]

    def result_read(self, now: float, waited: float) -> None:
        calls, self._calls = self._calls, 0
        if not calls:
            return
        timed, elapsed = self._breakdown.timed, now - self._first_call
        if waited >= _REAL_WAIT_SECONDS:
            # A device that was idle at the latest call has needed this long for one. One that was
            # behind has been at work all along.
            each = min(now - self._latest_call, elapsed / calls)
            self._timed_calls = [each] * _WAIT_HOLDS_READS
        elif self._timed_calls:  # it was done first, but has worked for about as long as before
            each = self._timed_calls.pop()
        else:
            return
        loading, gaps = timed["input"] - self._input_before, timed["python gap"] - self._gaps_before
        idle = max(0.0, elapsed - calls * each)
        if loading + gaps > idle:
            hidden = 1 - idle / (loading + gaps)
            self._breakdown.correct(Move("input", "compute", hidden * loading))
            timed["python gap"] -= hidden * gaps
            timed["compute"] += hidden * gaps

    def wait_sampled(self, now: float) -> None:
        """NumPy reads a tensor through no door. The next steps are taken to be like this one."""
        self._sampled_input = self._breakdown.timed["input"] - self._input_before_latest
        self._sampled_until = now + _SAMPLE_HOLDS_SECONDS
