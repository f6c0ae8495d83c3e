"""A model is reloaded for every call, or every few calls."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._recurrence import recurs
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import counted, duration
from tfmetrics._types._observations import Observation

SPANS = (12, 60, 290)  # the longer ones are for a service that gets few requests
LOADS = 5
FEW_CALLS = 10  # after each load
SHARE = 0.1  # of the time in loads and calls together
ADVICE = "Load the model once, when the process starts, and reuse it for all calls."


def _run(window: Window) -> Iterator[Finding]:
    for span in SPANS:
        observations = window.last(span)
        first, last = observations[0].job.reloads, observations[-1].job.reloads
        loads, loading = last.loads - first.loads, last.seconds - first.seconds
        if not recurs(observations, span, _was_reloaded, parts=2) or not window.exceeds(
            loads + 1, LOADS
        ):
            continue
        (calls_before, seconds_before), (calls, seconds) = (
            _calls(observations[0]),
            _calls(observations[-1]),
        )
        calls, share = calls - calls_before, loading / (loading + max(0, seconds - seconds_before))
        if calls <= FEW_CALLS * loads and window.exceeds(share, SHARE):
            passed = observations[-1].time - observations[0].time
            summary = (
                f"{last.model or 'A model'} was loaded {loads:,} times in the last "
                f"{duration(passed)}, for {counted(calls, 'call')}. Each load took "
                f"{duration(loading / loads)}, and the next call had to warm up the model again."
            )
            evidence = {"loads": loads, "calls": calls, "share": share, "span_seconds": passed}
            yield Finding(
                CHECK.kind, "warning", last.model, summary, ADVICE, last.location, evidence
            )
            return


def _was_reloaded(start: Observation, end: Observation) -> bool:
    return end.job.reloads.loads > start.job.reloads.loads


def _calls(observation: Observation) -> tuple[int, float]:
    calls = observation.job.calls
    return sum(each.calls for each in calls), sum(each.seconds for each in calls)


CHECK = Check(
    "loading_in_loop",
    "Model reloaded repeatedly",
    "TensorFlowLoadingInLoop",
    "The job reloads the same model for every call, or every few calls.",
    _run,
    explains=("checkpoint", "tracing", "compiling"),
)
