"""A Session's graph gains ops again and again."""

from collections.abc import Iterator
from itertools import pairwise

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

SPANS = (20, 60, 290)  # the longer ones are for a graph that has grown slow already
RUNS = 10  # fewer may be a model that is built and tried part by part
ADVICE = (
    "Make this op once, before the loop, and feed it through a placeholder. Call "
    "graph.finalize() after that, so that adding another raises."
)


def _run(window: Window) -> Iterator[Finding]:
    for span in SPANS:
        samples = window.last(span)
        seconds = samples[-1].time - samples[0].time
        thirds = [samples[(len(samples) - 1) * i // 3].job.graph_growth for i in range(4)]
        first, last = thirds[0], thirds[-1]
        runs, ops = last.runs - first.runs, last.ops - first.ops
        goes_on = all(before.runs < after.runs for before, after in pairwise(thirds))
        if seconds > SPANS[0] - 2 and goes_on and window.exceeds(runs + 1, RUNS):
            summary = (
                f"The graph gained {ops:,} ops in {duration(seconds)}, before {runs:,} runs of its "
                "Session. Each such run prepares the whole graph again, and none of it is freed."
            )
            evidence: dict[str, float] = {"ops": ops, "runs": runs}
            yield Finding(
                CHECK.kind, "warning", "Session", summary, ADVICE, last.location, evidence
            )
            return


CHECK = Check(
    "graph_growth",
    "The graph grows",
    "TensorFlowGraphGrowth",
    "A Session's graph gains ops at each step, so that each run is slower than the last.",
    _run,
)
