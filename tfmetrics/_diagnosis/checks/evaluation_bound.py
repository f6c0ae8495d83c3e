"""Evaluation takes more time than the training that it interrupts."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window, where
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

SHARE = 0.5
ADVICE = "Evaluate less often or on less data: in Keras, set validation_freq or validation_steps."
ADVICE_FOR_PREDICT = "Predict less often, or for more rows in each call."


def _run(window: Window) -> Iterator[Finding]:
    if window.now.job.workload == "training" and (stretch := window.lasting("evaluation", SHARE)):
        steps = window.now.job.steps
        only_predicts = steps.get("predict") and not steps.get("evaluate")
        yield Finding(
            CHECK.kind,
            stretch.severity,
            "evaluation",
            f"{stretch.share:.0%} of {duration(stretch.seconds)} went to evaluation.",
            ADVICE_FOR_PREDICT if only_predicts else ADVICE,
            where(window.seen(stretch.seconds, "evaluation"), least=0.9),
            stretch.evidence,
        )


CHECK = Check(
    "evaluation_bound",
    "Evaluation takes the time",
    "TensorFlowEvaluationBound",
    "The job spends most of its time evaluating between stretches of training.",
    _run,
    yields_to=("predict_in_loop",),
)
