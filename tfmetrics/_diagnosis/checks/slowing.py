"""Steps take longer than they did."""

import bisect
from collections.abc import Iterator
from itertools import pairwise

from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._window import Window, fraction, where, with_detail
from tfmetrics._diagnosis.checks import python_bound
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._status import Point

RATIO = 1.3
SERIOUS_RATIO = 1.5
SHORTEST_PART_SECONDS, USUAL_PART_SECONDS = 4, 600
LEAST_PART_OF_RUN = 0.01  # a long run's points are far apart
SURE_SECONDS = 24
SURE_OF_COMPUTE_SECONDS = 300  # a neighbour on the machine slows it for a while, too
# Evaluation and saves come too seldom to compare by the step, and have findings of their own.
_PER_STEP = ("compute", "input", "python", "tracing", "compiling")
# A busy thread beside one of the job's takes half a core. With a core idle, nothing waits.
NEIGHBOUR_CORES, SPARE_CORES = 0.2, 0.5
ADVICE_FOR_MACHINE = "The code may not be the cause. Give the job cores of its own, and compare."
ADVICE = {
    "python": "Look for work on this line that grows with the run, such as a pass over a list "
    "that gains an item at each step, and keep it to the latest items.",
    "input": "Look for work in the input that grows with the run, and keep it to a fixed size.",
    "compute": "Look for tensors that grow with the run, for another process on the device, or "
    "for a worker that this one waits for.",
}


def _run(window: Window) -> Iterator[Finding]:
    # A new loop, trace or compilation makes other steps, which cannot be compared.
    points, now = window.points, window.points[-1]
    same = bisect.bisect_left(points, _regime(now), key=_regime)
    stepping = bisect.bisect_left(points, 1, key=lambda each: each.steps)
    first = points[min(max(same, stepping), len(points) - 1)]
    if (part := (now.time - first.time) / 4) < SHORTEST_PART_SECONDS:
        return
    part = min(part, max(USUAL_PART_SECONDS, now.time * LEAST_PART_OF_RUN))
    before = _per_step(first, settled := window.point_at(first.time + part))
    # All that came after the first part, but in a long run only its end.
    recent = min(3 * part, max(SURE_SECONDS, 1.5 * part))
    bounds = [window.point_at(now.time - recent * (1 - i / 3)) for i in range(4)]
    thirds = [_per_step(*pair) for pair in pairwise(bounds)]
    if not before or not all(thirds):
        return
    was, is_now = sum(before.values()), sum(thirds[-1].values())
    ratios = [sum(each.values()) / was for each in thirds]
    # A steady rise needs no more proof that it lasts.
    is_rising = all(after > 1.05 * before for before, after in pairwise([1.0, *ratios]))
    ratio = ratios[-1] if is_rising else min(ratios)
    if not window.exceeds(ratio - 1, RATIO - 1):
        return

    grown = max(ADVICE, key=lambda activity: thirds[-1][activity] - before[activity])
    since = _since(window, first, part, was)
    evidence = {"step_seconds": is_now, "earlier_step_seconds": was, "since": since}
    evidence["span_seconds"] = recent
    summary = (
        f"A step takes {duration(is_now)}, and took {duration(was)} until {duration(since)} into "
        "the run."
    )
    if taken := _taken_by_neighbours(first, settled, bounds[-2], bounds[-1]):
        summary += f" Other processes now use {taken:.1f} more of its cores, and none is spare."
        yield Finding(CHECK.kind, "info", "machine", summary, ADVICE_FOR_MACHINE, None, evidence)
        return
    seen = window.seen(10, grown)
    is_held = grown == "python" and fraction(with_detail(seen, "gil"), seen) > 0.5
    lasted = recent if is_rising and grown != "compute" else now.time - since
    sure = SURE_OF_COMPUTE_SECONDS if grown == "compute" else SURE_SECONDS
    yield Finding(
        CHECK.kind,
        "warning" if window.exceeds(ratio - 1, SERIOUS_RATIO - 1) and lasted >= sure else "info",
        grown,
        f"{summary} Its {grown} time grew from {duration(before[grown])} to "
        f"{duration(thirds[-1][grown])}.",
        python_bound.ADVICE_FOR_THREAD if is_held else ADVICE[grown],
        where(window.seen(10, "loader") if grown == "input" else {}) or where(seen),
        evidence,
    )


def _taken_by_neighbours(*bounds: Point) -> float:
    """The cores that others have taken from one stretch to a later one, if few are left."""
    first, settled, recent, now = bounds
    then = (settled.neighbour_seconds - first.neighbour_seconds) / (settled.time - first.time)
    used = (now.neighbour_seconds - recent.neighbour_seconds) / (now.time - recent.time)
    spare = (now.spare_seconds - recent.spare_seconds) / (now.time - recent.time)
    return used - then if used - then > NEIGHBOUR_CORES and spare < SPARE_CORES else 0.0


def _regime(point: Point) -> int:
    return point.stage + point.traces + point.compilations


def _per_step(before: Point, after: Point) -> dict[str, float]:
    steps = after.steps - before.steps
    if steps < 3:
        return {}
    spent = {each: after.breakdown[each] - before.breakdown[each] for each in _PER_STEP}
    # Opening and freeing an iterator comes with an epoch, and not with each step.
    spent["input"] = max(0.0, spent["input"] - (after.input_overhead - before.input_overhead))
    return {each: seconds / steps for each, seconds in spent.items()}


def _since(window: Window, first: Point, part: float, was: float) -> float:
    """When the steps were last as fast as at first."""
    moment = window.now.time
    stride = max(SHORTEST_PART_SECONDS, (moment - first.time) / 50)
    while moment - stride > first.time + part:
        step = _per_step(window.point_at(moment - stride), window.point_at(moment))
        if step and sum(step.values()) < was * (1 + RATIO) / 2:
            return moment
        moment -= stride
    return first.time + part


CHECK = Check(
    "slowing",
    "Slowing down",
    "TensorFlowSlowing",
    "Steps take longer than they did earlier in the run.",
    _run,
    yields_to=("input_bound", "graph_growth", "cpu_starved"),
    needs=(*WHOLE_BREAKDOWN, "device"),
)
