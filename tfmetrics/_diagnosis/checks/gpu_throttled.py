"""A GPU runs at a reduced clock speed because of heat or power."""

import collections
from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import _gpus
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration
from tfmetrics._types._gpus import GpuReading, Throttle

SECONDS = 60
LOST = 0.1  # the mean reduction, as a share of the maximum clock speed
_ELSEWHERE = "Code changes will not help. Until then, run the job on another machine."
# In order of precedence: the driver also sets "hardware" with either of the first two.
CAUSES: dict[Throttle, tuple[str, str]] = {
    "thermal": ("it is too hot", f"Have the machine's fans and airflow checked. {_ELSEWHERE}"),
    "power_brake": (
        "its power supply is throttling it",
        f"Have the power supply checked. {_ELSEWHERE}",
    ),
    "hardware": (
        "of a hardware slowdown",
        f"Have the machine's cooling and power supply checked. {_ELSEWHERE}",
    ),
    "power_cap": (
        "its power limit has been lowered",
        "If that is unintended, raise the limit with nvidia-smi --power-limit.",
    ),
}


def _run(window: Window) -> Iterator[Finding]:
    for gpu in window.now.gpus.own:
        readings = [each.now for each in _gpus.history(window, gpu, SECONDS)]
        throttled = [(each, cause) for each in readings if (cause := _cause(each))]
        lost = sum(1 - (each.clock_share or 1) for each, _ in throttled) / max(1, len(readings))
        if window.exceeds(lost, LOST):
            [(cause, _)] = collections.Counter(cause for _, cause in throttled).most_common(1)
            description, advice = CAUSES[cause]
            yield Finding(
                CHECK.kind,
                "info" if cause == "power_cap" else "warning",  # a lowered limit is deliberate
                f"GPU {gpu.number}",
                f"{gpu} ran {lost:.0%} below its maximum clock speed over the last "
                f"{duration(SECONDS)}, "
                f"because {description}.",
                advice,
                evidence={"clock_lost": lost},
            )


def _cause(reading: GpuReading) -> Throttle | None:
    """Why the GPU is throttled. Reaching the default power limit is normal and is ignored."""
    active = set(reading.throttles or ())
    if not reading.is_power_limit_lowered:
        active.discard("power_cap")
    return next((each for each in CAUSES if each in active), None)


CHECK = Check(
    "gpu_throttled",
    "GPU throttled",
    "TensorFlowGpuThrottled",
    "One of the job's GPUs runs at a reduced clock speed because of heat or power.",
    _run,
)
