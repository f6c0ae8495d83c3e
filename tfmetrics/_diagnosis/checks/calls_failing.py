"""Calls of a model keep raising exceptions that the program catches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks._failures import RecentFailures, recent_failures
from tfmetrics._types._error_counts import ErrorCount
from tfmetrics._types._events import Callee, LiteCallee
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import CallCount, Observation
from tfmetrics._types._status import CallTotal, RequestTotal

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
        if now.errors and now.latest_error not in END_OF_DATA:
            counts = [_own_count(each, now.callee) for each in window.observations]
            if found := recent_failures(counts, window.hysteresis):
                finding = _finding(now.callee, found, now, "")
                if _is_shared_interpreter(window, now, found):
                    summary = (
                        f"{finding.summary} The failed calls overlapped calls in other threads."
                    )
                    finding = replace(finding, summary=summary, advice=ADVICE_FOR_INTERPRETER)
                yield finding


def _over_workers(
    now: CallTotal | RequestTotal, counts: Sequence[ErrorCount], hysteresis: float
) -> Finding | None:
    if not isinstance(now, CallTotal) or now.latest_error in END_OF_DATA:
        return None
    found = recent_failures(counts, hysteresis)
    callee = Callee(now.model, now.version, now.function)
    return _finding(callee, found, now, ", over all workers") if found else None


def _own_count(observation: Observation, callee: Callee) -> ErrorCount:
    count = observation.job.calls_of(callee)
    return ErrorCount(observation.time, count.calls, count.errors)


def _finding(
    callee: Callee, found: RecentFailures, now: CallCount | CallTotal, scope: str
) -> Finding:
    return Finding(
        CHECK.kind,
        found.severity,
        f"{callee._replace(version='')}",
        f"{found.errors:,} of {found.total:,} calls of {callee} failed in the last "
        f"{duration(found.seconds)}{scope}. The latest raised {now.latest_error}.",
        ADVICE,
        now.location,
        {"share": found.share, "errors": found.errors, "calls": found.total},
    )


def _is_shared_interpreter(window: Window, count: CallCount, found: RecentFailures) -> bool:
    """An interpreter raises RuntimeError if it is invoked while it is running."""
    is_refused = isinstance(count.callee, LiteCallee) and count.latest_error == "RuntimeError"
    before = window.last(found.seconds)[0].job.calls_of(count.callee).overlapping_errors
    return is_refused and count.overlapping_errors - before > 0.9 * found.errors


CHECK = Check(
    "calls_failing",
    "Calls are failing",
    "TensorFlowCallsFailing",
    "Calls of a model keep raising exceptions.",
    _run,
    over_workers=_over_workers,
)
