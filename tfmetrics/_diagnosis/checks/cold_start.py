"""A request had to wait for a newly loaded model to warm up."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration

SHOWN_SECONDS = 600  # the event is brief, but the finding must outlast the alert's delay
ADVICE = "After loading the model, call it once with a sample input before it serves requests."


def _run(window: Window) -> Iterator[Finding]:
    job = window.now.job
    cold = job.cold_start
    if cold and job.workload == "inference" and window.now.time - cold.time < SHOWN_SECONDS:
        summary = (
            f"A request waited {duration(cold.seconds)} for the first call of {cold.callee} after "
            f"the model was loaded. Later calls took {duration(cold.usual_seconds)}."
        )
        yield Finding(
            CHECK.kind,
            "warning" if cold.is_again else "info",  # one cold start is normal at start-up
            cold.callee.model,
            summary,
            ADVICE,
            cold.location,
            {"seconds": cold.seconds, "usual_seconds": cold.usual_seconds},
        )


CHECK = Check(
    "cold_start",
    "Cold start",
    "TensorFlowColdStart",
    "Each time a model is loaded, a request has to wait for it to warm up.",
    _run,
    is_immediate=True,
)
