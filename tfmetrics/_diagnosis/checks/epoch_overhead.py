"""Restarting the input pipeline between epochs takes a large share of the time."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._window import Window, common_location, with_detail
from tfmetrics._diagnosis.checks import _gpus
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

SHARE = 0.15  # the restart also delays the first batch, which counts as a wait for input
_MIN_RESTARTS = 3
ADVICE = (
    "Let one iterator serve all epochs: add .repeat() after the dataset's shuffle and batch, and "
    "pass steps_per_epoch to fit(). For arrays, make that dataset with "
    "tf.data.Dataset.from_tensor_slices((x, y)).shuffle(len(x)).batch(batch_size)."
)
ADVICE_FOR_LOOP = (
    "Let one iterator serve all epochs: call iter(dataset.repeat()) once, and take each epoch's "
    "batches from it with next()."
)


def _run(window: Window) -> Iterator[Finding]:
    if not (sustained := window.sustained("input setup", SHARE)):
        return
    first, last = window.last(sustained.seconds)[0], window.now
    before = {(each.stages, each.api): each.opened for each in first.pipelines}
    reopened = [
        (each.opened - before.get((each.stages, each.api), 0), each.api)
        for each in last.pipelines
        if each.api in ("", "fit")
    ]
    restarts, api = max(reopened, default=(0, ""))
    if restarts < _MIN_RESTARTS:
        return
    stacks = with_detail(window.stacks(sustained.seconds, "input"), "setup")
    each = (last.job.input_setup - first.job.input_setup) / restarts
    yield Finding(
        CHECK.kind,
        sustained.severity,
        api or "loop",
        f"Restarting the input pipeline between epochs took {sustained.share:.0%} of "
        f"{window.period(sustained.seconds)}, or {duration(each)} for each epoch.",
        ADVICE if api else ADVICE_FOR_LOOP,
        common_location(stacks) or last.job.location,
        {**sustained.evidence, "restarts": restarts},
    )


CHECK = Check(
    "epoch_overhead",
    "Slow restarts between epochs",
    "TensorFlowEpochOverhead",
    "The job spends a large share of its time restarting its input pipeline between epochs.",
    _gpus.only_if_gpu_idle(_run, SHARE),
    yields_to=("fit_in_loop", "predict_in_loop", "input_ran_out", "cpu_starved"),
    explains=("input",),
    needs=WHOLE_BREAKDOWN,
)
