"""Steps, calls or requests take longer than they did earlier in the run."""

import bisect
from collections.abc import Iterator
from itertools import pairwise

from tfmetrics._diagnosis._check import WHOLE_BREAKDOWN, Check
from tfmetrics._diagnosis._recurrence import split
from tfmetrics._diagnosis._window import Window, common_location, fraction, with_detail
from tfmetrics._diagnosis.checks import _latency, python_bound
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._status import Point

RATIO = 1.3
SERIOUS_RATIO = 1.5
SHORTEST_PART_SECONDS, USUAL_PART_SECONDS = 4, 600
MIN_PART_OF_RUN = 0.01  # a long run's points are far apart
SURE_SECONDS = 24
SURE_OF_COMPUTE_SECONDS = 300  # other processes can also slow compute for a while
# Evaluation and saves are too infrequent to compare per step, and have their own checks.
_PER_STEP = ("compute", "input", "python", "tracing", "compiling")
# A competing thread takes half a core from the job, but only if no core is idle.
NEIGHBOUR_CORES, SPARE_CORES = 0.2, 0.5
ADVICE_FOR_MACHINE = "The code may not be the cause. Give the job dedicated cores and compare."
ADVICE = {
    "python": "Look for work on this line that grows with the run, such as a pass over a list "
    "that gains an item at each step, and limit it to the latest items.",
    "input": "Look for work in the input that grows with the run, and limit it to a fixed size.",
    "compute": "Look for tensors that grow with the run, for another process on the device, or "
    "for a worker that this one waits for.",
}


def _run(window: Window) -> Iterator[Finding]:
    yield from _latency.findings(window, CHECK.kind)
    yield from _of_steps(window)


def _of_steps(window: Window) -> Iterator[Finding]:
    # Steps from before a new loop, trace or compilation are not comparable.
    points, now = window.points, window.points[-1]
    same = bisect.bisect_left(points, _regime(now), key=_regime)
    stepping = bisect.bisect_left(points, 1, key=lambda each: each.steps)
    first = points[min(max(same, stepping), len(points) - 1)]
    if (part := (now.time - first.time) / 4) < SHORTEST_PART_SECONDS:
        return
    part = min(part, max(USUAL_PART_SECONDS, now.time * MIN_PART_OF_RUN))
    before = _per_step(first, settled := window.point_at(first.time + part))
    # Compare with everything after the first part, or in a long run only with its end.
    recent = min(3 * part, max(SURE_SECONDS, 1.5 * part))
    bounds = split(points, recent, parts=3)
    thirds = [_per_step(*pair) for pair in pairwise(bounds)]
    if not before or not thirds or not all(thirds):
        return
    baseline, current = sum(before.values()), sum(thirds[-1].values())
    ratios = [sum(each.values()) / baseline for each in thirds]
    # A steady rise is judged by its latest third, and anything else by its fastest third.
    is_rising = all(after > 1.05 * before for before, after in pairwise([1.0, *ratios]))
    ratio = ratios[-1] if is_rising else min(ratios)
    if not window.exceeds(ratio - 1, RATIO - 1):
        return

    grown = max(ADVICE, key=lambda activity: thirds[-1][activity] - before[activity])
    since = _since(window, first, part, baseline)
    evidence = {"step_seconds": current, "earlier_step_seconds": baseline, "since": since}
    evidence |= {"span_seconds": recent, "share": 1 - baseline / current}
    summary = (
        f"A step took {duration(current)} over the last {duration(now.time - bounds[-2].time)}, "
        f"up from {duration(baseline)} in the first {duration(since)} of the run."
    )
    if taken := _taken_by_neighbours(first, settled, bounds[-2], bounds[-1]):
        summary += (
            f" Other processes now use {taken:.1f} more of the job's cores, and no core is idle."
        )
        yield Finding(CHECK.kind, "info", "machine", summary, ADVICE_FOR_MACHINE, None, evidence)
        return
    stacks = window.stacks(10, grown)
    is_gil_wait = grown == "python" and fraction(with_detail(stacks, "gil"), stacks) > 0.5
    lasted = recent if is_rising and grown != "compute" else now.time - since
    sure = SURE_OF_COMPUTE_SECONDS if grown == "compute" else SURE_SECONDS
    yield Finding(
        CHECK.kind,
        "warning" if ratio > SERIOUS_RATIO and lasted >= sure else "info",
        grown,
        f"{summary} The {grown} time per step grew from {duration(before[grown])} to "
        f"{duration(thirds[-1][grown])}.",
        python_bound.ADVICE_FOR_THREAD if is_gil_wait else ADVICE[grown],
        common_location(window.stacks(10, "loader") if grown == "input" else {})
        or common_location(stacks),
        evidence,
    )


def _taken_by_neighbours(*bounds: Point) -> float:
    """How many more cores other processes use now than at first, or 0 if cores are spare."""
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
    # Opening and freeing an iterator is a cost per epoch, not per step.
    overhead = after.input_overhead - before.input_overhead
    evaluating = after.breakdown["evaluation input"] - before.breakdown["evaluation input"]
    spent["input"] = max(0.0, spent["input"] - overhead - evaluating)
    return {each: seconds / steps for each, seconds in spent.items()}


def _since(window: Window, first: Point, part: float, baseline: float) -> float:
    """The last time at which steps were about as fast as at first."""
    moment = window.now.time
    stride = max(SHORTEST_PART_SECONDS, (moment - first.time) / 50)
    while moment - stride > first.time + part:
        step = _per_step(window.point_at(moment - stride), window.point_at(moment))
        if step and sum(step.values()) < baseline * (1 + RATIO) / 2:
            return moment
        moment -= stride
    return first.time + part


CHECK = Check(
    "slowing",
    "Slower than before",
    "TensorFlowSlowing",
    "Steps, calls or requests take longer than they did earlier in the run.",
    _run,
    yields_to=("input_bound", "graph_growth", "saturated", "wait_bound", "cpu_starved"),
    needs=(*WHOLE_BREAKDOWN, "device"),
    explains=("compute",),
)
