"""Polls the GPUs in a separate thread, so that no other thread ever waits for the driver."""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, get_args

from tfmetrics._runtime import _clock
from tfmetrics._runtime._faults import log_fault
from tfmetrics._runtime._imports import load_module
from tfmetrics._runtime._threads import Flag, Threads
from tfmetrics._types._gpus import Gpu, Gpus, Throttle
from tfmetrics._types._paths import GPU
from tfmetrics._types._snapshot import Cells, Metric
from tfmetrics.reader import _devices
from tfmetrics.reader.gpus import _choice

_NVML = "tfmetrics.reader.gpus._nvml"
PERIOD_SECONDS, _LONGEST_PERIOD_SECONDS = 2, 10
_COST_SHARE = 0.002  # of one core; a job with many GPUs is polled less often
PATIENCE_SECONDS = 20  # the timeout for one poll; waking an idle GPU can take seconds

_LABELS = ("gpu", "uuid")
_GAUGES: dict[str, tuple[str, Callable[[Gpu], float | None]]] = {
    "utilization_ratio": (
        "Share of time in which the GPU was running a kernel from any process.",
        lambda gpu: gpu.now.utilization,
    ),
    "memory_used_bytes": (
        "GPU memory reserved by all processes, in bytes.",
        lambda gpu: gpu.now.memory_used,
    ),
    "memory_total_bytes": ("Total GPU memory, in bytes.", lambda gpu: gpu.now.memory_total),
    "power_watts": ("GPU power draw, in watts.", lambda gpu: gpu.now.watts),
    "temperature_celsius": ("GPU temperature, in degrees Celsius.", lambda gpu: gpu.now.celsius),
}
_ENERGY_HELP = "Energy consumed by the GPU since the job started using it, in joules."
_THROTTLED_HELP = "1 while the GPU's clock is throttled for this reason."
_ERRORS_HELP = "GPU errors since the job started using the GPU."


@functools.cache
def has_driver() -> bool:
    try:
        return bool(ctypes.CDLL("libnvidia-ml.so.1"))
    except OSError:
        return False


def renew_nvml_lock() -> None:
    """Replaces pynvml's lock in a forked child, because the poller may have held it at the fork."""
    if _NVML in sys.modules:
        sys.modules[_NVML].nvml.libLoadLock = threading.Lock()


class Poller:
    """Polls one process's GPUs and keeps the latest readings. A forked child needs a new one."""

    def __init__(self) -> None:
        self._gpus = Gpus()
        self._devices: dict[str, Any] = {}
        self._given: list[str] | None = None
        self._is_initialised = self._has_failed = False
        self._read_at = 0.0
        self._poll_began: float | None = None

    def start(self, threads: Threads, stopping: Flag) -> None:
        try:
            if has_driver():
                # Import in the caller's thread, because a fork could interrupt an import in ours.
                self._nvml = load_module(_NVML)
                threads.run("gpus", lambda: self._run(stopping))
        except Exception as error:  # for example, another package's pynvml has replaced NVIDIA's
            self._fail(error)

    def gpus(self) -> Gpus:
        began = self._poll_began
        is_stuck = began is not None and _clock.monotonic() - began > PATIENCE_SECONDS
        return self._gpus._replace(is_silent=is_stuck or self._has_failed)

    def _run(self, stopping: Flag) -> None:
        while (pause := self._poll()) is not None and not stopping.wait(pause):
            pass

    def _poll(self) -> float | None:
        """Polls once. Returns the seconds until the next poll, or None if there is no driver."""
        self._poll_began, used = _clock.monotonic(), _clock.thread_time()
        try:
            if not self._read():
                return None
            self._has_failed = False
        except Exception as error:
            self._fail(error)
        finally:
            self._poll_began = None
        affordable = (_clock.thread_time() - used) / _COST_SHARE
        return min(max(PERIOD_SECONDS, affordable), _LONGEST_PERIOD_SECONDS)

    def _fail(self, error: Exception) -> None:
        log_fault("gpus", "cannot read the GPUs", error)
        self._has_failed = True

    def _read(self) -> bool:
        """Reads the job's GPUs. Returns False if there is no driver."""
        tensorflow, cuda = _devices.gpus(), _choice.cuda_devices()
        numbers: dict[str, int | None] = {**_choice.own(cuda, tensorflow)}
        obstacle = "" if numbers else _choice.obstacle(cuda, tensorflow)
        if not numbers and not obstacle:
            return True  # the program has not chosen its devices yet, or uses none
        if not self._is_initialised and not self._nvml.initialise():
            return False
        self._is_initialised = True
        if obstacle:
            if self._given is None:
                self._given = _choice.given(self._nvml.listing(), os.environ)
            numbers = dict.fromkeys(self._given)
        for uuid in numbers.keys() - self._devices.keys():
            self._devices[uuid] = self._nvml.Device(uuid)
        readings = [(number, self._devices[uuid].read()) for uuid, number in numbers.items()]
        before, self._read_at = self._read_at, _clock.monotonic()
        # After a gap, a reading does not represent the time that was missed.
        seconds = min(self._read_at - before, _LONGEST_PERIOD_SECONDS)
        self._gpus = self._gpus.after(seconds, readings, obstacle)
        return True


def metrics(gpus: Gpus) -> list[Metric]:
    """The GPU metrics. Stale readings and metrics that no device supports are omitted."""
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
