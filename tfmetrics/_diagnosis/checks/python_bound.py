"""The user's own Python between the steps takes much of the time."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._window import Window, fraction, where, with_detail
from tfmetrics._diagnosis.checks import _gpus, cpu_starved
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

SHARE = 0.3
_STEADY = 0.9  # the share of a whole stretch, against that of its last third
_BETWEEN = "Python between the steps"
ADVICE = (
    "If this line only logs or reports, run it less often, such as every 50th step. If it waits, "
    "hand its work to another thread. If it computes what the next step needs, make it faster."
)
ADVICE_FOR_THREAD = (
    "This line runs in another thread, and training waits while it holds the GIL. Move its work to "
    "another process, or give it less to do."
)


def _run(window: Window) -> Iterator[Finding]:
    if window.now.job.workload != "training" or not (stretch := window.lasting("python", SHARE)):
        return
    seen = window.seen(stretch.seconds, "python")
    own = with_detail(seen, "", "gil")
    # Keras's own work between epochs is nothing to change. And where TensorFlow computes nothing,
    # the Python is the step.
    share = stretch.share * fraction(with_detail(seen, "", "unseen", "gil"), seen)
    if window.exceeds(share, SHARE) and own and window.seen(stretch.seconds, "compute"):
        held = with_detail(own, "gil")
        is_held = fraction(held, own) > 0.5
        location = where(held if is_held else own)
        cause = "waiting for the GIL, which another thread holds" if is_held else _BETWEEN
        is_unsure = _may_be_growing(window, stretch.seconds) or cpu_starved.may_be_the_cause(window)
        yield Finding(
            CHECK.kind,
            "info" if is_unsure else stretch.severity,
            location.function if location else "",
            f"{share:.0%} of {duration(stretch.seconds)} went to {cause}.",
            ADVICE_FOR_THREAD if is_held else ADVICE,
            location,
            {**stretch.evidence, "share": share},
        )


def _may_be_growing(window: Window, seconds: float) -> bool:
    """Work that grows is for `slowing` to explain, which takes longer to be sure."""
    return window.share(seconds, "python") < _STEADY * window.share(seconds / 3, "python")


CHECK = Check(
    "python_bound",
    "Python takes the time",
    "TensorFlowPythonBound",
    "The job spends much of its time in its own Python between the steps.",
    _gpus.unless_hidden(_run, SHARE),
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
