"""Epochs end long before they reach steps_per_epoch."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import counted

ADVICE = (
    "With steps_per_epoch, Keras does not restart the data for each epoch. Add .repeat() to the "
    "dataset, make the generator loop forever, or remove steps_per_epoch. Check first "
    "that no data is missing, because repeating would hide that."
)


def _run(window: Window) -> Iterator[Finding]:
    if short := window.now.job.short_epochs:
        number, steps, expected, location = short[-1]
        summary = f"The input ran out in epoch {number:,}, after {steps:,} of {expected:,} steps."
        if len(short) > 1:
            summary += f" It also ran out in {counted(len(short) - 1, 'other recent epoch')}."
        evidence: dict[str, float] = {"steps": steps, "expected_steps": expected}
        yield Finding(CHECK.kind, "warning", "fit", summary, ADVICE, location, evidence)


CHECK = Check(
    "input_ran_out",
    "Input ran out",
    "TensorFlowInputRanOut",
    "Epochs end long before steps_per_epoch, so the model trains less than intended.",
    _run,
    is_immediate=True,
    explains=("input", "python"),
)
