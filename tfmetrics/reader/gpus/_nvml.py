"""Reads GPUs through NVML. Any call in this module may block forever if the driver hangs."""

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
# NVIDIA's catalogue attributes these Xid errors to a program, possibly another one, and not to the
# GPU.
_XIDS_OF_PROGRAMS = {13, 31, 43, 45, 68, 109}
_MAX_EVENTS = 100  # per reading


def initialise() -> bool:
    """Initialises NVML.

    False if no driver is loaded, as in a GPU image on a machine without one.
    """
    try:
        nvml.nvmlInit()
    except nvml.NVMLError_DriverNotLoaded:
        return False
    return True


def listing() -> list[tuple[str, str]]:
    """The UUID and name of each GPU that this process can see, in PCI bus order."""
    handles = [
        _try_call(nvml.nvmlDeviceGetHandleByIndex, n) for n in range(nvml.nvmlDeviceGetCount())
    ]
    found = [
        (_try_call(nvml.nvmlDeviceGetUUID, e), _try_call(nvml.nvmlDeviceGetName, e))
        for e in handles
        if e
    ]
    return [(uuid, name) for uuid, name in found if uuid]


class Device:
    """One GPU or MIG instance. A value that the device cannot report is read as None."""

    def __init__(self, uuid: str) -> None:
        # CUDA does not report whether a UUID is a whole GPU or a MIG instance, so try both.
        names = [f"{kind}-{uuid.removeprefix(f'{kind}-')}" for kind in ("GPU", "MIG")]
        self._uuid, self._handle, self._is_lost = names[0], None, False
        for name in names:
            if handle := self._try_call(nvml.nvmlDeviceGetHandleByUUID, name):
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
        # Version 1 counts the driver's reserved memory as used, unlike nvidia-smi.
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
        for _ in range(_MAX_EVENTS if self._events else 0):
            if (event := _try_call(nvml.nvmlEventSetWait_v2, self._events, 0)) is None:
                break
            if event.eventData not in _XIDS_OF_PROGRAMS:
                self._xids, self._xid = self._xids + 1, event.eventData
        counts |= {"xid": self._xids if self._events else None, "lost": int(self._is_lost)}
        return {kind: count for kind, count in counts.items() if count is not None}

    def _get(self, function: Callable[..., Any], *arguments: object) -> Any:
        return self._try_call(function, self._handle, *arguments) if self._handle else None

    def _try_call(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return function(*arguments)
        except nvml.NVMLError as error:
            self._is_lost |= error.value == nvml.NVML_ERROR_GPU_IS_LOST
            return None


def _try_call(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except nvml.NVMLError:
        return None


def _from_thousandths(amount: int | None) -> float | None:
    return None if amount is None else amount / 1000
