"""A tf.function keeps being retraced."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import _repeats
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import Function, Observation

# The number of traces that is still normal, by cause: a few flags, or buckets of shapes.
EXPECTED = {"shape": 20, "new model": 10**9, "first": 10**9}
EXPECTED_OTHERWISE = 8


def _run(window: Window) -> Iterator[Finding]:
    observations = window.last(_repeats.SECONDS)
    before = {_key(each): each.traces for each in observations[0].functions}
    for function in window.now.functions:
        if function.traces - before.get(_key(function), 0) < _repeats.REPEATS:
            continue
        earlier = window.point_at(window.now.time - _repeats.SECONDS / 2)
        if window.points[-1].traces == earlier.traces:
            return  # nothing was traced recently, so skip the costly part
        counts = [
            (observation.time, _traces(observation, function)) for observation in observations
        ]
        if found := _repeats.repeats(window, counts, "tracing", "compiling"):
            severity = found.severity(EXPECTED.get(function.cause, EXPECTED_OTHERWISE))
            if severity == "info" and function.definition is None:
                continue  # Keras traces its own functions for each model and each phase
            yield Finding(
                CHECK.kind,
                severity,
                function.name,
                f"{function.name} was traced {found.times:,} times in the last "
                f"{duration(found.seconds)}, because {function.explanation}. Tracing and "
                f"compiling took {found.share:.0%} of the non-idle time.",
                function.advice,
                function.place,
                {"share": found.share, "traces": found.times},
            )


def _key(function: Function) -> object:
    return function.name, function.definition


def _traces(observation: Observation, function: Function) -> int:
    named = (each for each in observation.functions if each.name == function.name)
    return next((each.traces for each in named if each.definition == function.definition), 0)


CHECK = Check(
    "retracing",
    "Repeated retracing",
    "TensorFlowRetracing",
    "A tf.function keeps being retraced, which takes a large share of the time.",
    _run,
    yields_to=("loading_in_loop",),
    needs=WHOLE_BREAKDOWN,
    explains=("tracing", "compiling"),
)
