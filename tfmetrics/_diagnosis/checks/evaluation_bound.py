"""Evaluation takes more time than the training that it interrupts."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window, common_location
from tfmetrics._types._findings import Finding

SHARE = 0.5
ADVICE = (
    "Evaluate less often or on less data. In Keras, set validation_freq or validation_steps. "
    "Callbacks that monitor a validation metric, such as EarlyStopping, then get fewer or noisier "
    "values."
)
ADVICE_FOR_PREDICT = "Predict less often, or pass more samples to each call."


def _run(window: Window) -> Iterator[Finding]:
    if window.now.job.workload == "training" and (
        sustained := window.sustained("evaluation", SHARE)
    ):
        steps = window.now.job.steps
        only_predicts = steps.get("predict") and not steps.get("evaluate")
        yield Finding(
            CHECK.kind,
            sustained.severity,
            "evaluation",
            f"Evaluation took {sustained.share:.0%} of {window.period(sustained.seconds)}.",
            ADVICE_FOR_PREDICT if only_predicts else ADVICE,
            common_location(window.stacks(sustained.seconds, "evaluation"), min_share=0.9),
            sustained.evidence,
        )


CHECK = Check(
    "evaluation_bound",
    "Too much time in evaluation",
    "TensorFlowEvaluationBound",
    "The job spends more time evaluating than training.",
    _run,
    yields_to=("predict_in_loop", "epoch_overhead"),
    explains=("evaluation",),
)
