"""A request has paid for the warm-up of a model that had just been loaded."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

SHOWN_SECONDS = 600  # it is over at once, but should outlast an alert's wait
ADVICE = "After this load, call the model once with a sample input, and only then let it serve."


def _run(window: Window) -> Iterator[Finding]:
    job = window.now.job
    cold = job.cold_start
    if cold and job.workload == "inference" and window.now.time - cold.time < SHOWN_SECONDS:
        summary = (
            f"The first call of {cold.callee} after its load took {duration(cold.seconds)}, and "
            f"the next ones {duration(cold.usual_seconds)}. A request waited for it."
        )
        yield Finding(
            CHECK.kind,
            "warning" if cold.is_again else "info",  # once may be the start of the service
            cold.callee.model,
            summary,
            ADVICE,
            cold.location,
            {"seconds": cold.seconds, "usual_seconds": cold.usual_seconds},
        )


CHECK = Check(
    "cold_start",
    "A cold start",
    "TensorFlowColdStart",
    "After each load of a model, a request waits for its warm-up.",
    _run,
    is_immediate=True,
)
