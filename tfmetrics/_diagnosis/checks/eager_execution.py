"""Steps run eagerly, and the ops are so small that Python's overhead dominates."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._window import Window, common_location, fraction, with_detail
from tfmetrics._types import _paths
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

SHARE = 0.5
OPS_PER_SECOND = 2000  # at this rate, dispatching an op costs about as much as running it
ADVICE = (
    "Move the step into a function decorated with @tf.function. Python code in it, such as a "
    "print or a NumPy random number, then runs only once, so keep that outside. If the loop is "
    "inside a library, look for that library's option to run in graph mode."
)
ADVICE_FOR_FLAG = (
    "Remove run_eagerly=True from compile(), or remove tf.config.run_functions_eagerly(True). "
    "Python code in the model, such as a print or a NumPy random number, then runs only once."
)


def _run(window: Window) -> Iterator[Finding]:
    if not (sustained := window.sustained("compute", SHARE)):
        return
    stacks = window.stacks(sustained.seconds, "compute")
    eager = with_detail(stacks, "eager", "run_eagerly")
    share = sustained.share * fraction(eager, stacks)
    ops = window.rate(sustained.seconds, _paths.RUNS) or 0
    if window.exceeds(share, SHARE) and window.exceeds(ops / share, OPS_PER_SECOND):
        is_flag = fraction(with_detail(eager, "run_eagerly"), eager) > 0.5
        yield Finding(
            CHECK.kind,
            sustained.severity,
            "run_eagerly" if is_flag else "no tf.function",
            f"Running ops one at a time from Python took {share:.0%} of "
            f"{window.period(sustained.seconds)} ({ops:,.0f} ops/s, {duration(share / ops)} per "
            "op).",
            ADVICE_FOR_FLAG if is_flag else ADVICE,
            common_location(eager, min_share=0.95),
            {**sustained.evidence, "share": share, "ops_per_second": ops},
        )


CHECK = Check(
    "eager_execution",
    "Eager execution",
    "TensorFlowEagerExecution",
    "Steps run eagerly, one op at a time, instead of as a graph.",
    _run,
    reads=(_paths.RUNS,),
    yields_to=("predict_in_loop", "fit_in_loop"),
    needs=WHOLE_BREAKDOWN,
    explains=("compute",),
)
