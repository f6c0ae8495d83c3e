"""The loss has never changed. A plateau after an initial change is not reported."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding

UPDATES = 200  # fewer may pass while a loss scale settles, or a learning rate warms up
REPORTS = 10
ADVICE = (
    "Check that the loss matches the output layer: one sigmoid unit needs binary_crossentropy, "
    "and a softmax needs several units. Then check that the learning rate is not 0 and that the "
    "weights are trainable."
)


def _run(window: Window) -> Iterator[Finding]:
    loss = window.now.job.constant_loss
    if loss and loss.updates >= UPDATES and loss.reports >= REPORTS:
        summary = (
            f"The loss has stayed at {loss.value:.6g} for all {loss.updates:,} updates so far."
        )
        evidence = {"loss": loss.value, "updates": loss.updates}
        yield Finding(CHECK.kind, "warning", "loss", summary, ADVICE, loss.location, evidence)


CHECK = Check(
    "not_learning",
    "Loss is not changing",
    "TensorFlowNotLearning",
    "The training loss has had the same value since the first step.",
    _run,
    is_immediate=True,
)
