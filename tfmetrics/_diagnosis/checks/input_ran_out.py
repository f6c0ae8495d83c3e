"""Epochs end far short of the steps that they were to have."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding

ADVICE = (
    "With steps_per_epoch, the data is not started again for each epoch. Add .repeat() to the "
    "dataset, or let the generator loop for ever. Or leave steps_per_epoch out."
)


def _run(window: Window) -> Iterator[Finding]:
    if short := window.now.job.short_epochs:
        number, steps, expected, location = short[-1]
        summary = f"The input ran out in epoch {number:,}, after {steps:,} of {expected:,} steps."
        if len(short) > 1:
            summary += f" So it did in {len(short) - 1} more of the latest epochs."
        evidence: dict[str, float] = {"steps": steps, "expected_steps": expected}
        yield Finding(CHECK.kind, "warning", "fit", summary, ADVICE, location, evidence)


CHECK = Check(
    "input_ran_out",
    "The input ran out",
    "TensorFlowInputRanOut",
    "Epochs end far short of steps_per_epoch, so the model trains less than was meant.",
    _run,
    is_immediate=True,
)
