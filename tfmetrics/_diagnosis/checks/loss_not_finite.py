"""The loss has become NaN or infinite."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding

ADVICE = (
    "Restore a checkpoint from before that step, and lower the learning rate or set clipnorm. If "
    "the loss did not rise first, look for NaN or infinity in the input."
)
ADVICE_FROM_THE_START = "Look for NaN or infinity in the input, and clean it or filter it out."


def _run(window: Window) -> Iterator[Finding]:
    if bad := window.now.job.bad_loss:
        summary = f"The training {bad.name} became {bad.value} at step {bad.step:,}. "
        evidence: dict[str, float] = {"first_bad_step": bad.step}
        advice = ADVICE_FROM_THE_START
        if bad.good_step:
            when = (
                f"at step {bad.good_step:,}" if bad.good_step < bad.step else "earlier in that step"
            )
            summary += f"Its last good value was {bad.good_value:.4g}, {when}."
            evidence |= {"last_good_step": bad.good_step, "last_good_value": bad.good_value}
            advice = ADVICE
        else:
            summary += "It has never been finite."
        yield Finding(CHECK.kind, "critical", bad.name, summary, advice, bad.location, evidence)


CHECK = Check(
    "loss_not_finite",
    "Loss is NaN or infinite",
    "TensorFlowLossNotFinite",
    "The training loss is NaN or infinite.",
    _run,
    is_immediate=True,
)
