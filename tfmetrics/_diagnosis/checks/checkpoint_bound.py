"""Saving checkpoints takes a large share of the time."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window, common_location
from tfmetrics._types._findings import LARGE_LOSS, Finding

ADVICE = (
    "Save less often, for example every few minutes instead of after every short epoch. A crash "
    "then loses up to those minutes of work."
)


def _run(window: Window) -> Iterator[Finding]:
    is_training = window.now.job.workload == "training"
    # At the end of a run, a single save is nothing to do less often.
    if (
        is_training
        and (not window.is_final or window.points[-1].saves > 1)
        and (sustained := window.sustained("checkpoint", LARGE_LOSS))
    ):
        yield Finding(
            CHECK.kind,
            sustained.severity,
            "saving",
            f"Saving or restoring took {sustained.share:.0%} of "
            f"{window.period(sustained.seconds)}.",
            ADVICE,
            common_location(window.stacks(sustained.seconds, "checkpoint"), min_share=0.9),
            sustained.evidence,
        )


CHECK = Check(
    "checkpoint_bound",
    "Too much time in checkpoints",
    "TensorFlowCheckpointBound",
    "The job spends a large share of its time saving checkpoints.",
    _run,
    explains=("checkpoint",),
)
