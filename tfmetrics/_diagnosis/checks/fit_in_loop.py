"""fit() is called repeatedly for a few steps, so its setup dominates the time."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks._setup import costly_setup
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

ADVICE = (
    "Collect the samples and call fit() once. Or call model.train_on_batch(x, y), which makes one "
    "update from all of x and runs no callbacks."
)


def _run(window: Window) -> Iterator[Finding]:
    if setup := costly_setup(window, lambda job: job.fits):
        summary = (
            f"fit() was called {setup.calls:,} times in the last {duration(setup.seconds)}, for a "
            f"total of {setup.executions:,} steps. Setup took {duration(setup.seconds_per_call)} "
            f"per call, or {setup.share:.0%} of the non-idle time."
        )
        yield Finding(CHECK.kind, "warning", "fit", summary, ADVICE, setup.location, setup.evidence)


CHECK = Check(
    "fit_in_loop",
    "fit() called in a loop",
    "TensorFlowFitInLoop",
    "The job calls fit() for a few steps at a time, so much of its time goes to setup.",
    _run,
    needs=("backend",),
    explains=("input", "python", "tracing", "compiling"),
)
