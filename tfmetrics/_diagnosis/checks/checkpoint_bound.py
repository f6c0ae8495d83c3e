"""Saving takes much of the time."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window, where
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

SHARE = 0.2
ADVICE = "Save less often: after some minutes of training, rather than after each short epoch."


def _run(window: Window) -> Iterator[Finding]:
    is_training = window.now.job.workload == "training"
    if is_training and (stretch := window.lasting("checkpoint", SHARE)):
        yield Finding(
            CHECK.kind,
            stretch.severity,
            "saving",
            f"{stretch.share:.0%} of {duration(stretch.seconds)} went to saving or restoring.",
            ADVICE,
            where(window.seen(stretch.seconds, "checkpoint"), least=0.9),
            stretch.evidence,
        )


CHECK = Check(
    "checkpoint_bound",
    "Checkpoints take the time",
    "TensorFlowCheckpointBound",
    "The job spends much of its time saving.",
    _run,
)
