"""The latest profile shows that one layer, op type or the optimizer takes most of a step."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types import _profile
from tfmetrics._types._findings import Finding, Severity
from tfmetrics._types._profile import LayerShare, Profiled

SHARE = 0.5
TABLES_SHARE = 0.9  # of the weights; above this, embedding tables dominate the optimizer's time
# The cost of reading a table, relative to updating it. Adam makes about ten passes over a table, so
# reading a tenth of the rows costs 1%. Above this limit, sparse updates may not be faster.
READING_COST = 0.05
ADVICE_FOR_TABLE = (
    "Give the table an optimizer that updates only the rows that were read, such as SGD without "
    "momentum, or hash the ids into fewer rows."
)
ADVICE_FOR_FLOAT16 = "Use the float32 policy on a CPU, and mixed_float16 only on a GPU."
ADVICE = "To make it faster, start here, and measure the change with tfmetrics compare."


def _run(window: Window) -> Iterator[Finding]:
    profiled, job = window.now.profiled, window.now.job
    if not profiled or profiled.location != job.location:  # the profile is of an earlier loop
        return
    unit = "a step" if job.workload == "training" else "a call"
    for severity, subject, of_ops, description, advice in _candidates(profiled):
        if (share := of_ops * profiled.op_share) > SHARE:
            summary = f"In the latest profile, {share:.0%} of {unit} is spent in {description}."
            busiest = max(job.calls, key=lambda each: each.seconds, default=None)
            location = job.location or (busiest.location if busiest else None)
            yield Finding(
                CHECK.kind, severity, subject, summary, advice, location, {"share": share}
            )
            return


def _candidates(profiled: Profiled) -> Iterator[tuple[Severity, str, float, str, str]]:
    """Yield (severity, subject, share of op time, description, advice), known causes first."""
    layers, op, table = profiled.profile.layers, profiled.profile.ops[0], profiled.table
    top = layers[0]
    description = "float16 matrix products and convolutions, which this CPU has to emulate"
    yield "warning", "float16", profiled.emulated_share, description, ADVICE_FOR_FLOAT16
    if top.name == _profile.OPTIMIZER and table and table.weights_share > TABLES_SHARE:
        reading = sum(
            each.share for each in layers if table.name.rpartition("/")[2] == _short_name(each)
        )
        if reading < READING_COST * top.share:
            description = (
                f"{top.kind}, which rewrites all {table.rows:,} rows of the embedding "
                f"{table.name} although a batch reads only a few of them"
            )
            yield "warning", top.name, top.share, description, ADVICE_FOR_TABLE
    if top.name not in (_profile.NO_LAYER, _profile.INSIDE_XLA):
        yield "info", top.name, top.share, _described(top), ADVICE
    if top.name != _profile.INSIDE_XLA:
        yield "info", op.name, op.share, f"{op.name} ops", ADVICE


def _short_name(layer: LayerShare) -> str:
    return layer.name.rpartition("/")[2]


def _described(layer: LayerShare) -> str:
    kind = f" ({layer.kind})" if layer.kind else ""
    if layer.name in (_profile.OPTIMIZER, _profile.COLLECTIVES):
        return f"the {layer.name}{kind}"
    return f"the layer {layer.name}{kind}"


CHECK = Check(
    "hot_spot",
    "Hot spot in the model",
    "TensorFlowHotSpot",
    "A profile shows that most of a step is spent on a problem with a known fix.",
    _run,
    is_immediate=True,
)
