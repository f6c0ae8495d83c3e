"""The GPUs as metrics."""

from collections.abc import Callable, Mapping
from typing import get_args

from tfmetrics._model._gpus import Gpu, Gpus, Throttle
from tfmetrics._model._paths import GPU
from tfmetrics._model._snapshot import Cells, Metric

_LABELS = ("gpu", "uuid")
_GAUGES: dict[str, tuple[str, Callable[[Gpu], float | None]]] = {
    "utilization_ratio": (
        "The share of the time in which the GPU ran a kernel, of any process.",
        lambda gpu: gpu.now.utilization,
    ),
    "memory_used_bytes": (
        "The GPU's memory that any process has reserved.",
        lambda gpu: gpu.now.memory_used,
    ),
    "memory_total_bytes": ("The GPU's memory.", lambda gpu: gpu.now.memory_total),
    "power_watts": ("The power that the GPU draws.", lambda gpu: gpu.now.watts),
    "temperature_celsius": ("The GPU's temperature.", lambda gpu: gpu.now.celsius),
}
_ENERGY_HELP = "The energy that the GPU has drawn since the job took it."
_THROTTLED_HELP = "1 while the GPU's clock is held down for this reason."
_ERRORS_HELP = "The GPU's errors since the job took it."


def metrics(gpus: Gpus) -> list[Metric]:
    """Old readings are left out, and so is a family that no device supports."""
    own = {(str(each.number), each.now.uuid): each for each in gpus.own if not gpus.is_silent}

    def plain(read: Callable[[Gpu], float | None]) -> Cells:
        return {key: float(value) for key, gpu in own.items() if (value := read(gpu)) is not None}

    def divided(read: Callable[[Gpu], Mapping[str, int]]) -> Cells:
        return {(*key, part): n for key, gpu in own.items() for part, n in read(gpu).items()}

    found = [
        Metric(f"{GPU}{name}", description, "gauge", "double", _LABELS, plain(read))
        for name, (description, read) in _GAUGES.items()
    ]
    joules, throttled = plain(lambda gpu: gpu.joules), divided(_throttles)
    errors = divided(lambda gpu: {str(kind): count for kind, count in gpu.errors.items()})
    by_reason, by_kind = (*_LABELS, "reason"), (*_LABELS, "kind")
    found += [
        Metric(f"{GPU}energy_joules", _ENERGY_HELP, "cumulative", "double", _LABELS, joules),
        Metric(f"{GPU}throttled", _THROTTLED_HELP, "gauge", "int", by_reason, throttled),
        Metric(f"{GPU}errors", _ERRORS_HELP, "cumulative", "int", by_kind, errors),
    ]
    return [each for each in found if each.cells]


def _throttles(gpu: Gpu) -> dict[str, int]:
    active = gpu.now.throttles
    return {} if active is None else {each: int(each in active) for each in get_args(Throttle)}
