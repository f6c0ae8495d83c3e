"""XLA keeps recompiling a function that is not being retraced."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._window import Window, common_location
from tfmetrics._diagnosis.checks import _repeats
from tfmetrics._types import _paths
from tfmetrics._types._findings import Finding, Location
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import Function

EXPECTED = 20  # buckets of shapes
ADVICE = (
    "XLA compiles once for each shape. Set jit_compile=False, or pad the input to a few sizes and "
    "mask the padding."
)


def _run(window: Window) -> Iterator[Finding]:
    first, last = window.point_at(window.now.time - _repeats.SECONDS), window.points[-1]
    # A compilation that follows a new trace belongs to that trace.
    if (last.compilations - first.compilations) - (last.traces - first.traces) < _repeats.REPEATS:
        return
    read = window.registry_readings(_repeats.SECONDS)
    counts = [(time, int(each.counters.get(_paths.COMPILATIONS, 0))) for time, each in read]
    if found := _repeats.repeats(window, counts, "compiling"):
        location = common_location(window.stacks(min(found.seconds, 30), "compute", "evaluation"))
        name = _name([each for each in window.now.functions if each.uses_xla], location)
        yield Finding(
            CHECK.kind,
            found.severity(EXPECTED),
            name,
            f"XLA compiled {name or 'a function'} {found.times:,} times in the last "
            f"{duration(found.seconds)}. Compiling took {found.share:.0%} of the non-idle time.",
            ADVICE,
            location,
            {"share": found.share, "compilations": found.times},
        )


def _name(compiled: list[Function], busy: Location | None) -> str:
    """Guess the function from its call site, since TensorFlow counts compilations only in total."""
    called_there = [each for each in compiled if each.call == busy]
    return " or ".join(sorted({each.name for each in called_there or compiled})[:3])


CHECK = Check(
    "recompiling",
    "Repeated XLA compilation",
    "TensorFlowRecompiling",
    "XLA keeps recompiling a function, which takes a large share of the time.",
    _run,
    reads=(_paths.COMPILATIONS,),
    yields_to=("loading_in_loop",),
    needs=WHOLE_BREAKDOWN,
    explains=("compiling",),
)
