"""A GPU's clock is held down by heat, or by its supply of power."""

import collections
from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import _gpus
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._gpus import GpuReading, Throttle

SECONDS = 60
LOST = 0.1  # of its highest clock, on average
_ELSEWHERE = "No change to the code helps, so move the job to another machine meanwhile."
# The driver sets "hardware" beside the two before it, so it names the cause only when alone.
CAUSES: dict[Throttle, tuple[str, str]] = {
    "thermal": ("it is too hot", f"Have the machine's fans and airflow checked. {_ELSEWHERE}"),
    "power_brake": ("its power supply brakes it", f"Have the supply checked. {_ELSEWHERE}"),
    "hardware": (
        "its hardware slows it down",
        f"Have the machine's cooling and power supply checked. {_ELSEWHERE}",
    ),
    "power_cap": (
        "its power limit has been lowered",
        "If that is not meant, have the limit raised with nvidia-smi --power-limit.",
    ),
}


def _run(window: Window) -> Iterator[Finding]:
    for gpu in window.now.gpus.own:
        readings = [each.now for each in _gpus.history(window, gpu, SECONDS)]
        held = [(each, cause) for each in readings if (cause := _cause(each))]
        lost = sum(1 - (each.clock_share or 1) for each, _ in held) / max(1, len(readings))
        if window.exceeds(lost, LOST):
            [(cause, _)] = collections.Counter(cause for _, cause in held).most_common(1)
            says, advice = CAUSES[cause]
            yield Finding(
                CHECK.kind,
                "info" if cause == "power_cap" else "warning",  # somebody has chosen that limit
                f"GPU {gpu.number}",
                f"{gpu} ran {lost:.0%} below its highest clock over {duration(SECONDS)}, "
                f"because {says}.",
                advice,
                evidence={"clock_lost": lost},
            )


def _cause(reading: GpuReading) -> Throttle | None:
    """A GPU at full load meets its usual power limit by design."""
    active = set(reading.throttles or ())
    if not reading.is_power_limit_lowered:
        active.discard("power_cap")
    return next((each for each in CAUSES if each in active), None)


CHECK = Check(
    "gpu_throttled",
    "A GPU is throttled",
    "TensorFlowGpuThrottled",
    "A GPU of the job runs slowly, because of heat or its power supply.",
    _run,
)
