"""fit() is called for a few steps at a time, and its set-up takes the time."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks._setup import costly_setup
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

ADVICE = "Call model.train_on_batch(x, y), or gather the rows and call fit once for all."


def _run(window: Window) -> Iterator[Finding]:
    if setup := costly_setup(window, lambda job: job.fits):
        summary = (
            f"fit() was called {setup.calls:,} times in {duration(setup.seconds)}, for "
            f"{setup.executions:,} steps in all. Each call spends "
            f"{duration(setup.seconds_per_call)} outside its steps: {setup.share:.0%} of the time."
        )
        yield Finding(CHECK.kind, "warning", "fit", summary, ADVICE, setup.location, setup.evidence)


CHECK = Check(
    "fit_in_loop",
    "fit() in a loop",
    "TensorFlowFitInLoop",
    "The job calls fit() for a few steps at a time, and its set-up takes the time.",
    _run,
    needs=("backend",),
)
