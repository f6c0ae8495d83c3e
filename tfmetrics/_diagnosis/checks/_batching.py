"""Calls that wait out the timeout of TensorFlow's own batching, since too few come at a time."""

from collections.abc import Iterator

from tfmetrics._diagnosis import _serving
from tfmetrics._diagnosis._serving import Period
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration, rate
from tfmetrics._types._paths import BATCH_TIMEOUT, BATCHING, MAX_BATCH_SIZE, MICROSECONDS

_DELAYS, _SIZES = BATCHING + "batch_delay_us_v2", BATCHING + "input_batch_size_v2"
_BATCHES = BATCHING + "processed_batch_size_v2"
READS = (_DELAYS, _SIZES, _BATCHES, BATCH_TIMEOUT, MAX_BATCH_SIZE)

_SPAN, _SHORTEST_SPAN = 30, 10
_ENOUGH_BATCHES = 5
_DELAY_SECONDS, _SHARE = 0.01, 0.5  # the share is of a call
_UNFILLED = 0.5  # of the largest batch
_LONGEST_DELAY = 1.5  # of the timeout; a longer one is a wait for earlier batches
ADVICE = (
    "Lower batch_timeout_micros to a small part of the model's own time, or to 0. Requests that "
    "arrive while a batch runs are still batched."
)


def unfilled(window: Window, kind: str) -> Iterator[Finding]:
    read = [each for each in window.last(_SPAN) if each.runtime]
    if not read or not read[0].runtime or not read[-1].runtime:
        return
    period, before, after = Period(read[0], read[-1]), read[0].runtime, read[-1].runtime
    change = {path: n - before.counters.get(path, 0) for path, n in after.counters.items()}
    batches, calls = change.get(_BATCHES, 0), change.get(_DELAYS, 0)
    if period.seconds < _SHORTEST_SPAN or batches < _ENOUGH_BATCHES or not calls:
        return
    delay, size = change[f"{_DELAYS}:sum"] / MICROSECONDS, change[f"{_SIZES}:sum"] / batches
    timeout, largest = after.counters[BATCH_TIMEOUT] / MICROSECONDS, after.counters[MAX_BATCH_SIZE]
    in_calls = sum(each.seconds for each in read[-1].job.calls)
    in_calls -= sum(each.seconds for each in read[0].job.calls)
    is_timeout = _DELAY_SECONDS < delay / calls < _LONGEST_DELAY * timeout
    if is_timeout and size < _UNFILLED * largest and window.exceeds(delay, _SHARE * in_calls):
        yield Finding(
            kind,
            "warning",
            "batching",
            f"Each call waits {duration(delay / calls)} for its batch to fill. Batches reach only "
            f"{rate(size)} of {largest:.0f} samples before the timeout of {duration(timeout)}.",
            ADVICE,
            _serving.model_line(period),
            {"wait_seconds": delay / calls, "batch_size": size, "timeout_seconds": timeout},
        )
