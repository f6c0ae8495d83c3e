"""The latest profile shows that one layer, op type or the optimizer takes most of a step."""

from collections.abc import Iterator
from typing import NamedTuple

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types import _profile
from tfmetrics._types._findings import Finding, Location, Severity
from tfmetrics._types._profile import LayerShare, Profiled

SHARE = 0.5  # of a step
AVOIDABLE_SHARE = 0.2  # of a step; enough if the cause has a known fix
TABLES_SHARE = 0.9  # of the weights; above this, embedding tables dominate the optimizer's time
# The cost of reading a table, relative to updating it. Adam makes about ten passes over a table, so
# reading a tenth of the rows costs 1%. Above this limit, sparse updates may not be faster.
READING_COST = 0.05
ADVICE_FOR_TABLE = (
    "Give the table an optimizer that updates only the rows that were read, such as SGD without "
    "momentum, which needs its own learning rate. Or hash the ids into fewer rows, so that some "
    "ids share an embedding. Both change what the model learns, so check its accuracy."
)
ADVICE_FOR_FLOAT16 = (
    "Use the float32 policy on a CPU, and mixed_float16 only on a GPU. Activations then take twice "
    "the memory."
)
ADVICE_FOR_LOOP = (
    "If these ops accept a batch, call them once on the whole batch. Draw any random values with "
    "one row for each sample, or all samples of a batch will get the same ones."
)
ADVICE_FOR_COLLECTIVES = (
    "This includes the wait for the slowest replica or worker, so first check that none is slower "
    "than the others."
)
ADVICE_FOR_OP = (
    "If the result is only logged, compute it less often. Otherwise try a cheaper op or smaller "
    "inputs, which can change the results. Measure the change with tfmetrics compare."
)
ADVICE = (
    "To make it faster, start here. A cheaper layer or optimizer changes what the model learns, so "
    "check its accuracy, and measure the change with tfmetrics compare."
)
_LOOPS = {
    _profile.VECTORIZED_MAP: "tf.vectorized_map cannot vectorize some ops, and runs them",
    _profile.MAP_FN: "tf.map_fn runs small ops",
}


class _Spot(NamedTuple):
    subject: str
    share: float  # of op time, as in the profile's tables
    description: str
    advice: str
    location: Location | None


def _run(window: Window) -> Iterator[Finding]:
    profiled, job = window.now.profiled, window.now.job
    if not profiled or profiled.is_doubtful:
        return
    if profiled.location != job.location:  # the profile is of an earlier loop
        return
    known = sorted(_known_causes(profiled), key=lambda each: -each.share)
    candidates: list[tuple[_Spot, Severity, float]] = [
        *((each, "warning", SHARE) for each in known),
        *((each, "info", AVOIDABLE_SHARE) for each in known),
        *((each, "info", SHARE) for each in _largest_parts(profiled)),
    ]
    for spot, severity, least in candidates:
        if (of_step := spot.share * profiled.op_share) > least:
            yield Finding(
                CHECK.kind,
                severity,
                spot.subject,
                f"In the latest profile, {spot.share:.0%} of compute is in {spot.description}.",
                spot.advice,
                spot.location,
                {"share": of_step},
            )
            return


def _known_causes(profiled: Profiled) -> Iterator[_Spot]:
    layers = {each.name: each for each in profiled.profile.layers}
    description = "float16 matrix products and convolutions, which this CPU has to emulate"
    share, location = profiled.emulated_share, profiled.emulated_location
    yield _Spot("float16", share, description, ADVICE_FOR_FLOAT16, location)

    optimizer, table = layers.get(_profile.OPTIMIZER), profiled.table
    if optimizer and table and table.weights_share > TABLES_SHARE:
        readers = [each for name, each in layers.items() if _short(name) == _short(table.name)]
        if sum(each.share for each in readers) < READING_COST * optimizer.share:
            description = (
                f"{optimizer.kind}, which rewrites all {table.rows:,} rows of the embedding "
                f"{table.name} although a batch reads only a few of them"
            )
            yield _of_layer(optimizer)._replace(description=description, advice=ADVICE_FOR_TABLE)

    if loop := profiled.sample_loop:
        spot = _of_layer(layers[loop.layer])
        description = f"{spot.description}, where {_LOOPS[loop.kind]} on one sample at a time"
        yield _Spot(spot.subject, spot.share, description, ADVICE_FOR_LOOP, loop.location)


def _largest_parts(profiled: Profiled) -> Iterator[_Spot]:
    layer, op = profiled.profile.layers[0], profiled.profile.ops[0]
    if layer.name not in (_profile.NO_LAYER, _profile.INSIDE_XLA):
        yield _of_layer(layer)
    if layer.name != _profile.INSIDE_XLA:
        advice = ADVICE_FOR_OP if layer.name == _profile.NO_LAYER else ADVICE
        yield _Spot(op.name, op.share, f"{op.name} ops", advice, op.location)


def _of_layer(layer: LayerShare) -> _Spot:
    kind = f" ({layer.kind})" if layer.kind else ""
    if layer.kind == _profile.LOOP:
        description, advice = f"the {layer.name}", ADVICE_FOR_OP
    elif layer.name == _profile.COLLECTIVES:
        description, advice = "the collectives", ADVICE_FOR_COLLECTIVES
    elif layer.name == _profile.OPTIMIZER:
        description, advice = f"the optimizer{kind}", ADVICE
    else:
        description, advice = f"the layer {layer.name}{kind}", ADVICE
    return _Spot(layer.name, layer.share, description, advice, layer.location)


def _short(name: str) -> str:
    return name.rpartition("/")[2]


CHECK = Check(
    "hot_spot",
    "Hot spot in the model",
    "TensorFlowHotSpot",
    "A profile shows that most of a step is spent on a problem with a known fix.",
    _run,
    is_immediate=True,
)
