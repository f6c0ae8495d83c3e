"""The loss has never moved. One that has moved and then stays is a plateau, and no finding."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding

UPDATES = 200  # fewer may pass while a loss scale settles, or a learning rate warms up
REPORTS = 10
ADVICE = (
    "See that the loss fits the output: one sigmoid unit needs binary_crossentropy, and a softmax "
    "needs several units. Then see that the learning rate is not 0, and that the weights are "
    "trainable."
)


def _run(window: Window) -> Iterator[Finding]:
    loss = window.now.job.constant_loss
    if loss and loss.updates >= UPDATES and loss.reports >= REPORTS:
        summary = f"The loss has been {loss.value:.6g} through all {loss.updates:,} updates."
        evidence = {"loss": loss.value, "updates": loss.updates}
        yield Finding(CHECK.kind, "warning", "loss", summary, ADVICE, loss.location, evidence)


CHECK = Check(
    "not_learning",
    "The loss cannot move",
    "TensorFlowNotLearning",
    "The training loss has had the same value since the first step.",
    _run,
    is_immediate=True,
)
