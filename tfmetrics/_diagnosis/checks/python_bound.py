"""The user's Python code between steps takes a large share of the time."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._window import Window, common_location, fraction, with_detail
from tfmetrics._diagnosis.checks import _gpus, cpu_starved
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

SHARE = 0.3
_STEADY = 0.9  # the share in the whole window, relative to the share in its last third
ADVICE = (
    "If this line only logs or reports, run it less often, such as every 50th step. If it is "
    "blocked on I/O, move it to another thread. If the next step needs its result, optimize it."
)
ADVICE_FOR_THREAD = (
    "This line runs in another thread, and training waits while it holds the GIL. Move its work to "
    "another process, or reduce that work."
)


def _run(window: Window) -> Iterator[Finding]:
    if window.now.job.workload != "training" or not (
        sustained := window.sustained("python", SHARE)
    ):
        return
    stacks = window.stacks(sustained.seconds, "python")
    own = with_detail(stacks, "", "gil")
    # The user cannot change Keras's own work between epochs, so it is excluded. If TensorFlow
    # computes nothing, the Python code is the step itself and is not reported.
    share = sustained.share * fraction(with_detail(stacks, "", "unseen", "gil"), stacks)
    if window.exceeds(share, SHARE) and own and window.stacks(sustained.seconds, "compute"):
        gil_waits = with_detail(own, "gil")
        is_gil_wait = fraction(gil_waits, own) > 0.5
        location = common_location(gil_waits if is_gil_wait else own)
        cause = (
            "Waiting for another thread to release the GIL"
            if is_gil_wait
            else "Python code between steps"
        )
        is_unsure = _may_be_growing(window, sustained.seconds) or cpu_starved.may_be_the_cause(
            window
        )
        yield Finding(
            CHECK.kind,
            "info" if is_unsure else sustained.severity,
            location.function if location else "",
            f"{cause} took {share:.0%} of the last {duration(sustained.seconds)}.",
            ADVICE_FOR_THREAD if is_gil_wait else ADVICE,
            location,
            {**sustained.evidence, "share": share},
        )


def _may_be_growing(window: Window, seconds: float) -> bool:
    """Whether the share is rising. If so, `slowing` will explain it, after a longer delay."""
    return window.share(seconds, "python") < _STEADY * window.share(seconds / 3, "python")


CHECK = Check(
    "python_bound",
    "Too much time in Python",
    "TensorFlowPythonBound",
    "The job spends a large share of its time in Python code between steps.",
    _gpus.only_if_gpu_idle(_run, SHARE),
    yields_to=(
        "retracing",
        "predict_in_loop",
        "fit_in_loop",
        "graph_growth",
        "input_ran_out",
        "eager_execution",
        "slowing",
        "cpu_starved",
    ),
    needs=(*WHOLE_BREAKDOWN, "device"),
)
