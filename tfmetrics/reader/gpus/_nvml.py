"""Reads devices through NVML. Any call in here may block for ever in a wedged driver."""

import contextlib
from collections.abc import Callable
from typing import Any

import pynvml as nvml

from tfmetrics._types._gpus import ErrorKind, GpuReading, Throttle

THROTTLES: dict[Throttle, int] = {
    "power_cap": nvml.nvmlClocksEventReasonSwPowerCap,
    "thermal": nvml.nvmlClocksEventReasonSwThermalSlowdown
    | nvml.nvmlClocksEventReasonHwThermalSlowdown,
    "power_brake": nvml.nvmlClocksEventReasonHwPowerBrakeSlowdown,
    "hardware": nvml.nvmlClocksEventReasonHwSlowdown,
}
_ECC: dict[ErrorKind, int] = {
    "ecc_corrected": nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED,
    "ecc_uncorrected": nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
}
# By NVIDIA's catalogue these come from a program, which may be another's, and not from the device.
_XIDS_OF_PROGRAMS = {13, 31, 43, 45, 68, 109}
_MOST_EVENTS = 100  # at a time


def initialise() -> bool:
    """False where the library has no driver behind it, as in an image for GPUs on another host."""
    try:
        nvml.nvmlInit()
    except nvml.NVMLError_DriverNotLoaded:
        return False
    return True


def listing() -> list[tuple[str, str]]:
    """The UUID and the name of each GPU that this process may see, in the order of their buses."""
    handles = [_ask(nvml.nvmlDeviceGetHandleByIndex, n) for n in range(nvml.nvmlDeviceGetCount())]
    found = [
        (_ask(nvml.nvmlDeviceGetUUID, e), _ask(nvml.nvmlDeviceGetName, e)) for e in handles if e
    ]
    return [(uuid, name) for uuid, name in found if uuid]


class Device:
    def __init__(self, uuid: str) -> None:
        """CUDA does not say whether a UUID is that of a whole GPU, or of a MIG instance."""
        names = [f"{kind}-{uuid.removeprefix(f'{kind}-')}" for kind in ("GPU", "MIG")]
        self._uuid, self._handle, self._is_lost = names[0], None, False
        for name in names:
            if handle := self._ask(nvml.nvmlDeviceGetHandleByUUID, name):
                self._uuid, self._handle = name, handle
                break
        self._name = self._get(nvml.nvmlDeviceGetName) or "of unknown model"
        self._xids, self._xid = 0, None
        self._events = None
        with contextlib.suppress(nvml.NVMLError):
            events = nvml.nvmlEventSetCreate()
            nvml.nvmlDeviceRegisterEvents(self._handle, nvml.nvmlEventTypeXidCriticalError, events)
            self._events = events

    def read(self) -> GpuReading:
        get = self._get
        rates, errors = get(nvml.nvmlDeviceGetUtilizationRates), self._errors()
        # The first version counts what the driver reserves as used, which nvidia-smi does not.
        memory = get(nvml.nvmlDeviceGetMemoryInfo, nvml.nvmlMemory_v2)
        reasons = get(nvml.nvmlDeviceGetCurrentClocksThrottleReasons)
        throttles = tuple(name for name, bits in THROTTLES.items() if (reasons or 0) & bits)
        reading = GpuReading(
            self._uuid,
            self._name,
            errors,
            utilization=rates.gpu / 100 if rates else None,
            memory_used=memory.used if memory else None,
            memory_total=memory.total if memory else None,
            watts=_from_thousandths(get(nvml.nvmlDeviceGetPowerUsage)),
            joules=_from_thousandths(get(nvml.nvmlDeviceGetTotalEnergyConsumption)),
            celsius=get(nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
            throttles=None if reasons is None else throttles,
            xid=self._xid,
        )
        return self._with_clock(reading) if throttles else reading

    def _with_clock(self, reading: GpuReading) -> GpuReading:
        clock = self._get(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM)
        highest = self._get(nvml.nvmlDeviceGetMaxClockInfo, nvml.NVML_CLOCK_SM)
        limit = self._get(nvml.nvmlDeviceGetEnforcedPowerLimit)
        usual = self._get(nvml.nvmlDeviceGetPowerManagementDefaultLimit)
        return reading._replace(
            clock_share=clock / highest if clock and highest else None,
            is_power_limit_lowered=bool(limit and usual and limit < usual),
        )

    def _errors(self) -> dict[ErrorKind, int]:
        counts: dict[ErrorKind, int | None] = {
            kind: self._get(nvml.nvmlDeviceGetTotalEccErrors, number, nvml.NVML_VOLATILE_ECC)
            for kind, number in _ECC.items()
        }
        for _ in range(_MOST_EVENTS if self._events else 0):
            if (event := _ask(nvml.nvmlEventSetWait_v2, self._events, 0)) is None:
                break
            if event.eventData not in _XIDS_OF_PROGRAMS:
                self._xids, self._xid = self._xids + 1, event.eventData
        counts |= {"xid": self._xids if self._events else None, "lost": int(self._is_lost)}
        return {kind: count for kind, count in counts.items() if count is not None}

    def _get(self, function: Callable[..., Any], *arguments: object) -> Any:
        return self._ask(function, self._handle, *arguments) if self._handle else None

    def _ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return function(*arguments)
        except nvml.NVMLError as error:
            self._is_lost |= error.value == nvml.NVML_ERROR_GPU_IS_LOST
            return None


def _ask(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except nvml.NVMLError:
        return None


def _from_thousandths(amount: int | None) -> float | None:
    return None if amount is None else amount / 1000
