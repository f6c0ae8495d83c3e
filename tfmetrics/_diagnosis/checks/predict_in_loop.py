"""predict() is called repeatedly on little data, so its setup dominates the time."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks._setup import costly_setup
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

ADVICE = (
    "Call model.predict_on_batch(x), which takes all of x as one batch. Or collect the samples and "
    "call predict() once."
)


def _run(window: Window) -> Iterator[Finding]:
    if setup := costly_setup(window, lambda job: job.predictions):
        summary = (
            f"predict() was called {setup.calls:,} times in the last {duration(setup.seconds)}. "
            f"Setting up its pipeline and callbacks took {duration(setup.seconds_per_call)} per "
            f"call, or {setup.share:.0%} of the non-idle time."
        )
        yield Finding(
            CHECK.kind, "warning", "predict", summary, ADVICE, setup.location, setup.evidence
        )


CHECK = Check(
    "predict_in_loop",
    "predict() called in a loop",
    "TensorFlowPredictInLoop",
    "The job calls predict() on little data at a time, so much of its time goes to setup.",
    _run,
    needs=("backend",),
    explains=("input", "python", "tracing", "compiling", "evaluation"),
)
