"""Finds the time in which a device worked while Python loaded data or did something else."""

from tfmetrics._aggregation._breakdown import Correction, TimeBreakdown

_REAL_WAIT_SECONDS = 0.001  # a shorter wait may only be the copy of a result that was ready
_UNREAD_SECONDS = 10
_SAMPLE_VALID_SECONDS = 3
_WAIT_VALID_READS = 3  # few, since a rare slow call says nothing about the usual ones


class DeviceOverlap:
    """Moves `input` and `python` to `compute` where an asynchronous device was busy meanwhile.

    The device's work is timed by the tracked thread's waits for its results.
    """

    def __init__(self, breakdown: TimeBreakdown) -> None:
        self._breakdown = breakdown
        self._pending_calls = 0  # since a result was last read, which emptied the device's queue
        self._first_call_at = self._last_call_at = 0.0
        self._input_at_first_call = self._gaps_at_first_call = self._input_at_last_call = 0.0
        self._sampled_input = self._sample_valid_until = 0.0
        self._device_seconds: list[float] = []  # for one call, once for each of the next reads

    @property
    def may_be_busy(self) -> bool:
        return self._pending_calls > 0

    def is_blind(self, now: float) -> bool:
        """If no result is ever read, nothing shows whether the device is busy or idle."""
        is_sampled = now < self._sample_valid_until + _UNREAD_SECONDS
        is_unread = self._last_call_at - self._first_call_at > _UNREAD_SECONDS
        return self.may_be_busy and is_unread and not is_sampled

    def call_started(self, now: float) -> None:
        timed = self._breakdown.timed
        if self._pending_calls and now < self._sample_valid_until:
            hidden = min(self._sampled_input, timed["input"] - self._input_at_last_call)
            self._breakdown.correct(Correction("input", "compute", hidden))
            self._pending_calls = 0
        if not self._pending_calls:
            self._first_call_at = now
            self._input_at_first_call = timed["input"]
            self._gaps_at_first_call = timed["python gap"]
        self._pending_calls += 1
        self._last_call_at, self._input_at_last_call = now, timed["input"]

    def result_read(self, now: float, waited: float) -> None:
        calls, self._pending_calls = self._pending_calls, 0
        if not calls:
            return
        timed, elapsed = self._breakdown.timed, now - self._first_call_at
        if waited >= _REAL_WAIT_SECONDS:
            # If the device was idle at the last call, that call has taken until now. If it was
            # behind, it has been busy all along.
            per_call = min(now - self._last_call_at, elapsed / calls)
            self._device_seconds = [per_call] * _WAIT_VALID_READS
        elif self._device_seconds:  # it finished first, but has worked about as long as before
            per_call = self._device_seconds.pop()
        else:
            return
        loading = timed["input"] - self._input_at_first_call
        gaps = timed["python gap"] - self._gaps_at_first_call
        device_idle = max(0.0, elapsed - calls * per_call)
        if loading + gaps > device_idle:
            hidden_share = 1 - device_idle / (loading + gaps)
            self._breakdown.correct(Correction("input", "compute", hidden_share * loading))
            self._breakdown.add_time("python gap", -hidden_share * gaps)
            self._breakdown.add_time("compute", hidden_share * gaps)

    def wait_sampled(self, now: float) -> None:
        """A stack sample has found NumPy waiting for a tensor, which no probe sees. The next steps
        are assumed to be like this one."""
        self._sampled_input = self._breakdown.timed["input"] - self._input_at_last_call
        self._sample_valid_until = now + _SAMPLE_VALID_SECONDS
