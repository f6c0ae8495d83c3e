"""The steps run op by op, and the ops are too small to make up for it."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._window import Window, fraction, where, with_detail
from tfmetrics._types import _paths
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

SHARE = 0.5
OPS_PER_SECOND = 2000  # at this rate, dispatching an op from Python rivals running it
ADVICE = (
    "Move the step into a function, and decorate it with @tf.function. If the loop is inside a "
    "library, only an option of that library can do so."
)
ADVICE_FOR_FLAG = (
    "Remove run_eagerly=True from compile(), or tf.config.run_functions_eagerly(True)."
)


def _run(window: Window) -> Iterator[Finding]:
    if not (stretch := window.lasting("compute", SHARE)):
        return
    seen = window.seen(stretch.seconds, "compute")
    eager = with_detail(seen, "eager", "run_eagerly")
    share = stretch.share * fraction(eager, seen)
    ops = window.rate(stretch.seconds, _paths.RUNS) or 0
    if window.exceeds(share, SHARE) and window.exceeds(ops / share, OPS_PER_SECOND):
        is_flag = fraction(with_detail(eager, "run_eagerly"), eager) > 0.5
        yield Finding(
            CHECK.kind,
            stretch.severity,
            "run_eagerly" if is_flag else "no tf.function",
            f"{share:.0%} of {duration(stretch.seconds)} went to running ops one by one from "
            f"Python: {ops:,.0f} a second, at {duration(share / ops)} each.",
            ADVICE_FOR_FLAG if is_flag else ADVICE,
            where(eager, least=0.95),
            {**stretch.evidence, "share": share, "ops_per_second": ops},
        )


CHECK = Check(
    "eager_execution",
    "Eager execution",
    "TensorFlowEagerExecution",
    "The steps run op by op, rather than as a graph.",
    _run,
    reads=(_paths.RUNS,),
    yields_to=("predict_in_loop", "fit_in_loop"),
    needs=WHOLE_BREAKDOWN,
)
