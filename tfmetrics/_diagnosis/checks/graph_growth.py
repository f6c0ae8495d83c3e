"""Ops keep being added to a Session's graph."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._recurrence import recurs
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import Observation

SPANS = (20, 60, 290)  # the longer ones are for a graph whose runs are already slow
RUNS = 10  # fewer may be a model that is built and tested piece by piece
ADVICE = (
    "Create this op once, before the loop, and feed it through a placeholder. Then call "
    "graph.finalize(), so that adding another op raises an error."
)


def _run(window: Window) -> Iterator[Finding]:
    for span in SPANS:
        observations = window.last(span)
        seconds = observations[-1].time - observations[0].time
        first, last = observations[0].job.graph_growth, observations[-1].job.graph_growth
        runs, ops = last.runs - first.runs, last.ops - first.ops
        keeps_growing = recurs(observations, span, _grew, parts=3)
        if seconds > SPANS[0] - 2 and keeps_growing and window.exceeds(runs + 1, RUNS):
            summary = (
                f"The graph gained {ops:,} ops across {runs:,} Session runs in the last "
                f"{duration(seconds)}. Each of those runs prepares the whole graph again, and the "
                "memory is never freed."
            )
            evidence: dict[str, float] = {"ops": ops, "runs": runs}
            yield Finding(
                CHECK.kind, "warning", "Session", summary, ADVICE, last.location, evidence
            )
            return


def _grew(start: Observation, end: Observation) -> bool:
    return end.job.graph_growth.runs > start.job.graph_growth.runs


CHECK = Check(
    "graph_growth",
    "Graph keeps growing",
    "TensorFlowGraphGrowth",
    "A Session's graph gains ops at each step, so that each run is slower than the last.",
    _run,
    explains=("tracing", "compiling", "python"),
)
