"""predict() is called for little data at a time, and its set-up takes the time."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks._setup import costly_setup
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

ADVICE = "Call model.predict_on_batch(x), or gather the rows and call predict once for all."


def _run(window: Window) -> Iterator[Finding]:
    if setup := costly_setup(window, lambda job: job.predictions):
        summary = (
            f"predict() was called {setup.calls:,} times in {duration(setup.seconds)}. Each call "
            f"spends {duration(setup.seconds_per_call)} on its pipeline and its callbacks: "
            f"{setup.share:.0%} of the working time."
        )
        yield Finding(
            CHECK.kind, "warning", "predict", summary, ADVICE, setup.location, setup.evidence
        )


CHECK = Check(
    "predict_in_loop",
    "predict() in a loop",
    "TensorFlowPredictInLoop",
    "The job calls predict() for little data at a time, and its set-up takes the time.",
    _run,
    needs=("backend",),
)
