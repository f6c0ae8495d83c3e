"""Saving checkpoints takes a large share of the time."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window, common_location
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

SHARE = 0.2
ADVICE = "Save less often, for example every few minutes instead of after every short epoch."


def _run(window: Window) -> Iterator[Finding]:
    is_training = window.now.job.workload == "training"
    if is_training and (sustained := window.sustained("checkpoint", SHARE)):
        yield Finding(
            CHECK.kind,
            sustained.severity,
            "saving",
            f"Saving or restoring took {sustained.share:.0%} of the last "
            f"{duration(sustained.seconds)}.",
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
)
