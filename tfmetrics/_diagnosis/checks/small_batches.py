"""Steps or calls carry so few samples that batching them would be several times faster."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._recurrence import recurs
from tfmetrics._diagnosis._window import Window, common_location
from tfmetrics._diagnosis.checks import _short_steps
from tfmetrics._types._events import LiteCallee
from tfmetrics._types._findings import Finding, Location, Severity
from tfmetrics._types._formatting import duration, rate
from tfmetrics._types._status import Point

SAMPLES = 2
# If one sample takes longer, it may keep the hardware busy, and batching may gain little.
STEP_SECONDS = 0.01
# Keras's own work for a step takes 0.5 to 1 ms, so a step this short is mostly that.
KERAS_STEP_SECONDS = 0.0015
SPAN = 20
_MIN_COMPUTE_SHARE = 0.3  # with less, the time goes elsewhere
_LONG_STEP_SECONDS = 1
ADVICE_FOR_TRAINING = (
    "Use batches of 32 or more. An epoch then makes fewer updates, so the learning rate may need "
    "to rise. Samples of different lengths need padding."
)
ADVICE_FOR_SCORING = (
    "If no sample depends on the result of another, pass 32 or more of them at a time."
)
ADVICE_FOR_ONE_SAMPLE = (
    "The first axis of the data counts the samples. If this is one long sequence, cut it into "
    "windows, as in x.reshape(-1, 100, features). The model then sees no context beyond a window."
)


def _run(window: Window) -> Iterator[Finding]:
    if window.now.job.is_fit_on_one_sample:
        yield from _of_one_sample(window)
    elif window.is_final or window.elapsed_spans([SPAN]):
        seconds = window.now.time if window.is_final else SPAN
        if window.exceeds(window.share(seconds, "compute"), _MIN_COMPUTE_SHARE):
            yield from _of_steps(window, seconds)
            yield from _of_calls(window, seconds)


def _of_one_sample(window: Window) -> Iterator[Finding]:
    job = window.now.job
    if job.total is None or job.started is None:
        return  # that fit is not running
    step = (window.now.time - job.started) / (job.done + 1)
    if window.now.time - job.started >= SPAN and window.exceeds(step, _LONG_STEP_SECONDS):
        summary = (
            "fit() was given a single sample, so batch_size has no effect, and each epoch is one "
            "long step that makes one update."
        )
        yield Finding(CHECK.kind, "warning", "fit", summary, ADVICE_FOR_ONE_SAMPLE, job.location)


def _of_steps(window: Window, seconds: float) -> Iterator[Finding]:
    def has_stepped(start: Point, end: Point) -> bool:
        return end.steps > start.steps if is_training else end.all_steps > start.all_steps

    job = window.now.job
    is_training = job.workload == "training"
    samples = job.rows_per_step if is_training else job.keras_batch_size
    step = _short_steps.per_step(window, seconds, "compute")
    if step is None or not (
        window.is_final or recurs(window.points, seconds, has_stepped, parts=3)
    ):
        return
    location = job.location or common_location(window.stacks(seconds, "compute"))
    if samples and _is_small(window, samples, step):
        advice = ADVICE_FOR_TRAINING if is_training else ADVICE_FOR_SCORING
        yield _finding(window, "step", "steps", samples, step, advice, location)
    elif job.steps_per_execution == 1 and step * window.hysteresis <= KERAS_STEP_SECONDS:
        summary = (
            f"Each step takes only {duration(step)}, and most of that is Keras's fixed cost. "
            "Running many steps at a time is often twice as fast or more."
        )
        advice, evidence = _short_steps.ADVICE_FOR_KERAS, {"step_seconds": step}
        yield Finding(
            CHECK.kind, _severity(window), "short steps", summary, advice, location, evidence
        )


def _of_calls(window: Window, seconds: float) -> Iterator[Finding]:
    """Only calls from the user's own loop count, since a server's requests come one by one."""
    if window.now.job.workload != "inference":
        return
    first = window.last(seconds)[0]
    whole = seconds - window.now.job.time["startup"] if window.is_final else seconds
    for total in window.now.job.calls:
        if isinstance(total.callee, LiteCallee):  # its calls have almost no fixed cost
            continue
        before = first.job.calls_of(total.callee)
        calls, spent = total.calls - before.calls, total.seconds - before.seconds
        if not total.is_in_loop or not calls or spent < _MIN_COMPUTE_SHARE * whole:
            continue
        samples = (total.samples - before.samples) / calls
        if samples >= 1 and _is_small(window, samples, spent / calls):
            what, subject = f"call of {total.callee}", str(total.callee)
            yield _finding(
                window, what, subject, samples, spent / calls, ADVICE_FOR_SCORING, total.location
            )


def _is_small(window: Window, samples: float, seconds: float) -> bool:
    return samples <= SAMPLES and seconds * window.hysteresis <= STEP_SECONDS


def _finding(
    window: Window,
    what: str,
    subject: str,
    samples: float,
    seconds: float,
    advice: str,
    location: Location | None,
) -> Finding:
    amount = "one sample" if samples == 1 else f"{rate(samples)} samples"
    summary = (
        f"Each {what} has {amount} and takes {duration(seconds)}. Much of that is a fixed cost, "
        "so larger batches are usually several times as fast for each sample."
    )
    evidence = {"batch_size": samples, "step_seconds": seconds}
    return Finding(CHECK.kind, _severity(window), subject, summary, advice, location, evidence)


def _severity(window: Window) -> Severity:
    return "info" if window.is_final and window.working_seconds < SPAN / 2 else "warning"


CHECK = Check(
    "small_batches",
    "Batches are too small",
    "TensorFlowSmallBatches",
    "Steps or calls carry so few samples that batching them would be several times faster.",
    _run,
    yields_to=("fit_in_loop", "predict_in_loop", "eager_execution", "retracing", "graph_growth"),
    explains=("compute",),
    needs=WHOLE_BREAKDOWN,
)
