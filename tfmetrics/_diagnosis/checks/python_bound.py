"""Python code between steps, or in requests, takes a large share of the time."""

import collections
from collections.abc import Iterator

from tfmetrics._diagnosis import _serving
from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._window import (
    SampleSeconds,
    Window,
    common_location,
    fraction,
    with_detail,
)
from tfmetrics._diagnosis.checks import _gpus, _python_in_requests, _short_steps, cpu_starved
from tfmetrics._types._findings import LARGE_LOSS, Finding, Location
from tfmetrics._types._observations import ClassifiedSample

_STEADY = 0.9  # the share in the whole window, relative to the share in its last third
_MAIN_PART = 0.4  # of the Python time, which a callback must take to be named
ADVICE = (
    "If this line only logs or reports, run it less often, such as every 50th step. If it is "
    "blocked on I/O and the next step does not need its result, move it to another thread. "
    "Otherwise, optimize it."
)
ADVICE_FOR_THREAD = (
    "This line runs in another thread, and training waits while it holds the GIL. Move its work to "
    "another process, or reduce that work."
)
ADVICE_FOR_CALLBACK = "Make this callback run less often or record less, or remove it."
ADVICE_BY_CALLBACK = {
    "TensorBoard": "Make TensorBoard write less: raise histogram_freq or set it to 0, and leave "
    'update_freq at "epoch".',
    "ProgbarLogger": "Pass verbose=2, which prints once for each epoch instead of drawing a bar.",
}


def _run(window: Window) -> Iterator[Finding]:
    yield from _python_in_requests.findings(window, CHECK.kind)
    if not _serving.is_serving(window):
        yield from _gpus.only_if_gpu_idle(_between_steps, LARGE_LOSS)(window)


def _between_steps(window: Window) -> Iterator[Finding]:
    sustained = window.sustained("python", LARGE_LOSS)
    # If TensorFlow computes nothing, the Python code is the step itself.
    if not sustained or not window.share(sustained.seconds, "compute"):
        return
    stacks = window.stacks(sustained.seconds, "python")
    if not (cause := _cause(window, stacks, sustained.seconds)):
        return
    subject, description, advice, location = cause
    is_unsure = _may_be_growing(window, sustained.seconds) or cpu_starved.may_be_the_cause(window)
    yield Finding(
        CHECK.kind,
        "info" if is_unsure else sustained.severity,
        subject,
        f"Python code took {sustained.share:.0%} of {window.period(sustained.seconds)}."
        f"{description}",
        advice,
        location,
        sustained.evidence,
    )


def _cause(
    window: Window, stacks: SampleSeconds, seconds: float
) -> tuple[str, str, str, Location | None] | None:
    """The subject, a sentence about the cause, the advice and the line."""
    seen = with_detail(stacks, "", "framework", "gil")
    by_callback: dict[str, dict[ClassifiedSample, float]] = collections.defaultdict(dict)
    for sample, weight in seen.items():
        by_callback[sample.callback][sample] = weight
    rest = by_callback.pop("", {})
    for name, samples in by_callback.items():
        if (part := fraction(samples, seen)) > _MAIN_PART:
            advice = ADVICE_BY_CALLBACK.get(name, ADVICE_FOR_CALLBACK)
            description = f" {part:.0%} of that was in the callback {name}."
            return name, description, advice, common_location(samples)
    own, gil_waits = with_detail(rest, "", "gil"), with_detail(rest, "gil")
    fix = _short_steps.advice(window, seconds, "python")
    if fix and fraction(own, seen) < _MAIN_PART:
        description = " Most of that is the fixed cost of each step, because the steps are short."
        return "short steps", description, fix, window.now.job.location
    if not own:
        return None
    is_gil_wait = fraction(gil_waits, own) > 0.5
    location = common_location(gil_waits if is_gil_wait else own)
    subject = location.function if location else ""
    if is_gil_wait:
        description = " Most of that was a wait for another thread to release the GIL."
        return subject, description, ADVICE_FOR_THREAD, location
    return subject, "", ADVICE, location


def _may_be_growing(window: Window, seconds: float) -> bool:
    """Whether the share is rising. If so, `slowing` will explain it, after a longer delay."""
    latest = window.share(seconds / 3, "python")
    return not window.is_final and window.share(seconds, "python") < _STEADY * latest


CHECK = Check(
    "python_bound",
    "Too much time in Python",
    "TensorFlowPythonBound",
    "Python code between steps, or in requests, takes a large share of the time.",
    _run,
    yields_to=(
        "retracing",
        "predict_in_loop",
        "fit_in_loop",
        "graph_growth",
        "input_ran_out",
        "eager_execution",
        "small_batches",
        "slowing",
        "stalled",
        "cpu_starved",
    ),
    explains=("python",),
    needs=(*WHOLE_BREAKDOWN, "device"),
)
