"""Restarting the input pipeline between epochs takes a large share of the time."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._window import Window, common_location, with_detail
from tfmetrics._diagnosis.checks import _gpus
from tfmetrics._types._findings import LARGE_LOSS, Finding
from tfmetrics._types._observations import Pipeline

SHARE = 0.15  # from here to LARGE_LOSS it is info, since the fix is known and simple
_MIN_RESTARTS = 3
ADVICE = (
    "Let one iterator serve all epochs: add .repeat() after the dataset's shuffle and batch, and "
    "pass steps_per_epoch to fit(). For arrays, make that dataset with "
    "tf.data.Dataset.from_tensor_slices((x, y)).shuffle(len(x)).batch(batch_size), without the "
    "shuffle if the order matters. If each fit() has only a few epochs, turn off autotuning "
    "instead: pass dataset.with_options() a tf.data.Options with autotune.enabled = False, and "
    "replace any tf.data.AUTOTUNE with a number."
)
ADVICE_FOR_PYDATASET = (
    "Make the epochs longer and fewer, by having the PyDataset go through its data several times "
    "in each. Schedules and callbacks that count epochs then need new values."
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
    reopened = {
        each: each.opened - before.get((each.stages, each.api), 0)
        for each in last.pipelines
        if each.api in ("", "fit")
    }
    pipeline = max(reopened, key=reopened.__getitem__, default=None)
    if pipeline is None or reopened[pipeline] < _MIN_RESTARTS:
        return
    stacks = with_detail(window.stacks(sustained.seconds, "input"), "setup")
    yield Finding(
        CHECK.kind,
        sustained.severity if sustained.share > LARGE_LOSS else "info",
        pipeline.api or "loop",
        f"Restarting the input pipeline between epochs took {sustained.share:.0%} of "
        f"{window.period(sustained.seconds)}.",
        _advice(pipeline),
        common_location(stacks) or last.job.location,
        sustained.evidence,
    )


def _advice(pipeline: Pipeline) -> str:
    if any(each.label == "PyDataset" for each in pipeline.stages):
        return ADVICE_FOR_PYDATASET
    return ADVICE if pipeline.api else ADVICE_FOR_LOOP


CHECK = Check(
    "epoch_overhead",
    "Slow restarts between epochs",
    "TensorFlowEpochOverhead",
    "The job spends a large share of its time restarting its input pipeline between epochs.",
    _gpus.only_if_gpu_idle(_run, SHARE),
    yields_to=("fit_in_loop", "predict_in_loop", "input_ran_out"),
    explains=("input",),
    needs=WHOLE_BREAKDOWN,
)
