"""Calls of a model keep raising exceptions that the program catches."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._recurrence import recurs
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._events import LiteCallee
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import CallCount, Observation

SPANS = (20, 290)  # the longer one is for a service that gets few requests
ERRORS = 5
SHARE, CRITICAL_SHARE = 0.01, 0.5  # of the calls
END_OF_DATA = ("OutOfRangeError", "StopIteration")  # these end a loop normally
ADVICE = (
    "Log the exception at this call, to see its message. If some inputs cause it, check their "
    "shape, type and range before the call, and reject the invalid ones."
)
ADVICE_FOR_INTERPRETER = (
    "An interpreter is not thread-safe. Hold a lock from set_tensor() until get_tensor(), or give "
    "each thread its own interpreter. Even a call that succeeds may return another thread's result."
)


def _run(window: Window) -> Iterator[Finding]:
    for now in window.now.job.calls:
        if now.errors and now.latest_error not in END_OF_DATA and (found := _failures(window, now)):
            yield found


def _failures(window: Window, now: CallCount) -> Finding | None:
    def count_at(observation: Observation) -> CallCount:
        same = (each for each in observation.job.calls if each.callee == now.callee)
        return next(same, CallCount(now.callee, 0, 0, 0.0))

    def failed(start: Observation, end: Observation) -> bool:
        return count_at(end).errors > count_at(start).errors

    for span in SPANS:
        start = window.last(span)[0]
        errors, calls = now.errors - count_at(start).errors, now.calls - count_at(start).calls
        if errors < ERRORS or not recurs(window.observations, span, failed, parts=2):
            continue
        if window.exceeds(share := errors / calls, SHARE):
            overlapping = now.overlapping_errors - count_at(start).overlapping_errors
            is_shared = _is_shared_interpreter(now, overlapping / errors)
            cause = " The failed calls overlapped calls in other threads." if is_shared else ""
            return Finding(
                CHECK.kind,
                "critical" if window.exceeds(share, CRITICAL_SHARE) else "warning",
                f"{now.callee._replace(version='')}",
                f"{errors:,} of {calls:,} calls of {now.callee} failed in the last "
                f"{duration(window.now.time - start.time)}. The latest raised {now.latest_error}."
                + cause,
                ADVICE_FOR_INTERPRETER if is_shared else ADVICE,
                now.location,
                {"share": share, "errors": errors, "calls": calls},
            )
    return None


def _is_shared_interpreter(count: CallCount, overlapping_share: float) -> bool:
    """An interpreter raises RuntimeError if it is invoked while it is running."""
    is_refused = isinstance(count.callee, LiteCallee) and count.latest_error == "RuntimeError"
    return is_refused and overlapping_share > 0.9


CHECK = Check(
    "calls_failing",
    "Calls are failing",
    "TensorFlowCallsFailing",
    "Calls of a model keep raising exceptions.",
    _run,
)
