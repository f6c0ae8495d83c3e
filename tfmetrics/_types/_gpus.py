"""Readings of a job's GPUs. A value is None if the device does not support it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Throttle: TypeAlias = Literal["power_cap", "thermal", "power_brake", "hardware"]
ErrorKind: TypeAlias = Literal["ecc_corrected", "ecc_uncorrected", "xid", "lost"]
# Why TensorFlow has no GPU: a CPU-only build, CUDA did not initialize, or missing libraries.
Obstacle: TypeAlias = Literal["", "build", "cuda", "libraries"]


class GpuReading(NamedTuple):
    """One reading of a whole device, across all processes. Counts run from the driver's start."""

    uuid: str
    name: str
    errors: Mapping[ErrorKind, int]
    utilization: float | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    watts: float | None = None
    joules: float | None = None
    celsius: int | None = None
    throttles: tuple[Throttle, ...] | None = None
    clock_share: float | None = None  # of the maximum clock speed
    is_power_limit_lowered: bool = False
    xid: int | None = None  # the latest Xid error


class Gpu(NamedTuple):
    """A GPU's latest reading, with totals since the job first read it."""

    number: int | None  # TensorFlow's index; None if the GPU is visible but TensorFlow lacks it
    now: GpuReading
    errors: Mapping[ErrorKind, int]
    joules: float | None = None
    seconds: float = 0.0  # the time for which its utilization was known
    busy_seconds: float = 0.0

    def __str__(self) -> str:
        return f"GPU {self.number} ({self.now.name})"


class Gpus(NamedTuple):
    """All GPUs that are visible to the job."""

    every: tuple[Gpu, ...] = ()
    obstacle: Obstacle = ""
    is_silent: bool = False  # the driver does not answer, so the readings are stale
    # These two totals follow whichever of TensorFlow's GPUs was busiest at each reading.
    seconds: float = 0.0
    busy_seconds: float = 0.0

    @property
    def own(self) -> list[Gpu]:
        """The GPUs that TensorFlow has."""
        return [each for each in self.every if each.number is not None]

    @property
    def has_utilization(self) -> bool:
        known = [each.now.utilization is not None for each in self.own]
        return bool(known) and all(known) and not self.is_silent

    def after(
        self, seconds: float, readings: list[tuple[int | None, GpuReading]], obstacle: Obstacle
    ) -> "Gpus":
        """Add new readings, which cover the `seconds` since the previous ones."""
        before = {each.now.uuid: each for each in self.every}
        every = tuple(
            _after(before.get(now.uuid), seconds, number, now) for number, now in readings
        )
        fresh = Gpus(every, obstacle, False, self.seconds, self.busy_seconds)
        if not fresh.has_utilization or not self.own:
            return fresh
        busiest = max(each.now.utilization or 0.0 for each in fresh.own)
        return fresh._replace(
            seconds=self.seconds + seconds, busy_seconds=self.busy_seconds + busiest * seconds
        )


@dataclass(frozen=True)
class GpuTotal:
    """A GPU's totals for a whole run, as shown in the summary and the report."""

    gpu: int
    name: str
    uuid: str
    utilization: float | None
    energy_joules: float | None

    @staticmethod
    def of(gpu: Gpu) -> "GpuTotal":
        busy = gpu.busy_seconds / gpu.seconds if gpu.seconds else None
        return GpuTotal(gpu.number or 0, gpu.now.name, gpu.now.uuid, busy, gpu.joules)


def _after(before: Gpu | None, seconds: float, number: int | None, now: GpuReading) -> Gpu:
    if before is None:
        errors = {kind: count if kind == "lost" else 0 for kind, count in now.errors.items()}
        return Gpu(number, now, errors, None if now.joules is None else 0.0)
    errors = dict(before.errors)
    for kind, count in now.errors.items():
        errors[kind] = errors.get(kind, 0) + max(0, count - before.now.errors.get(kind, count))
    joules = before.joules
    if now.joules is not None:
        joules = (joules or 0.0) + max(0.0, now.joules - (before.now.joules or now.joules))
    seconds = 0.0 if now.utilization is None else seconds
    busy = before.busy_seconds + seconds * (now.utilization or 0.0)
    return Gpu(number, now, errors, joules, before.seconds + seconds, busy)
