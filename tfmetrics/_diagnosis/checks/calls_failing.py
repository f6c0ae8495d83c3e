"""Calls of a model keep raising, and the program goes on."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import CallCount, Observation

SPANS = (20, 290)  # the longer one is for a service that gets few requests
ERRORS = 5
SHARE, CRITICAL_SHARE = 0.01, 0.5  # of the calls
END_OF_DATA = ("OutOfRangeError", "StopIteration")  # which ends a loop, and is no fault
ADVICE = (
    "Log the exception at this call, to see its message. If some inputs cause it, check their "
    "shape, type and range before the call, and refuse them there."
)


def _run(window: Window) -> Iterator[Finding]:
    for now in window.now.job.calls:
        if not now.errors or now.latest_error in END_OF_DATA:
            continue
        for span in SPANS:
            samples = window.last(span)
            first, middle = _then(samples[0], now), _then(samples[len(samples) // 2], now)
            errors, calls = now.errors - first.errors, now.calls - first.calls
            goes_on = first.errors < middle.errors < now.errors
            if goes_on and errors >= ERRORS and window.exceeds(errors / calls, SHARE):
                seconds = samples[-1].time - samples[0].time
                yield Finding(
                    CHECK.kind,
                    "critical" if window.exceeds(errors / calls, CRITICAL_SHARE) else "warning",
                    f"{now.callee._replace(version='')}",
                    f"{errors:,} of {calls:,} calls of {now.callee} raised in {duration(seconds)}, "
                    f"the latest with {now.latest_error}.",
                    ADVICE,
                    now.location,
                    {"share": errors / calls, "errors": errors, "calls": calls},
                )
                break


def _then(sample: Observation, now: CallCount) -> CallCount:
    same = (each for each in sample.job.calls if each.callee == now.callee)
    return next(same, CallCount(now.callee, 0, 0, 0.0))


CHECK = Check(
    "calls_failing",
    "Calls are failing",
    "TensorFlowCallsFailing",
    "Calls of a model keep raising exceptions.",
    _run,
)
