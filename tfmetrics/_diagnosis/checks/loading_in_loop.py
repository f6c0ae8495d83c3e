"""A model is loaded again for each call, or for every few."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import counted, duration
from tfmetrics._types._observations import Observation

SPANS = (12, 60, 290)  # the longer ones are for a service that gets few requests
LOADS = 5
FEW_CALLS = 10  # after each load
SHARE = 0.1  # of the time in loads and calls together
ADVICE = "Load the model once, when the process starts, and keep it for all calls."


def _run(window: Window) -> Iterator[Finding]:
    for span in SPANS:
        samples = window.last(span)
        first, middle, last = (samples[i].job.reloads for i in (0, len(samples) // 2, -1))
        loads, loading = last.loads - first.loads, last.seconds - first.seconds
        if not first.loads < middle.loads < last.loads or not window.exceeds(loads + 1, LOADS):
            continue
        (calls_before, seconds_before), (calls, seconds) = _calls(samples[0]), _calls(samples[-1])
        calls, share = calls - calls_before, loading / (loading + max(0, seconds - seconds_before))
        if calls <= FEW_CALLS * loads and window.exceeds(share, SHARE):
            passed = samples[-1].time - samples[0].time
            summary = (
                f"{last.model or 'A model'} was loaded {loads:,} times in {duration(passed)}, for "
                f"{counted(calls, 'call')}. Each load takes {duration(loading / loads)}, and the "
                "call after it has to warm the model up again."
            )
            evidence = {"loads": loads, "calls": calls, "share": share, "span_seconds": passed}
            yield Finding(
                CHECK.kind, "warning", last.model, summary, ADVICE, last.location, evidence
            )
            return


def _calls(sample: Observation) -> tuple[int, float]:
    calls = sample.job.calls
    return sum(each.calls for each in calls), sum(each.seconds for each in calls)


CHECK = Check(
    "loading_in_loop",
    "The model is loaded again and again",
    "TensorFlowLoadingInLoop",
    "The job loads the same model for each call, or for every few.",
    _run,
)
