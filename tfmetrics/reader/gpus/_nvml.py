"""Reads GPUs through NVML. Any call in this module may block forever if the driver hangs.

Functions are looked up by name at each call, and the constants of nvml.h are repeated here, because
versions of nvidia-ml-py and of the driver add, rename and remove them.
"""

from typing import Any

import pynvml as nvml

from tfmetrics._types._gpus import ErrorKind, GpuReading, Throttle

THROTTLES: dict[Throttle, int] = {
    "power_cap": 0x4,
    "thermal": 0x20 | 0x40,  # by software, and by hardware
    "power_brake": 0x80,
    "hardware": 0x8,
}
_ECC: dict[ErrorKind, int] = {"ecc_corrected": 0, "ecc_uncorrected": 1}
_VOLATILE_ECC, _GPU_SENSOR, _SM_CLOCK, _XID_EVENTS, _MEMORY_V2 = 0, 0, 1, 0x8, 0x02000028
_DRIVER_NOT_LOADED, _TIMEOUT, _GPU_IS_LOST = 9, 10, 15
# NVIDIA's catalogue attributes these Xid errors to a program, possibly another one, and not to the
# GPU.
_XIDS_OF_PROGRAMS = {13, 31, 43, 45, 68, 109}
_MAX_EVENTS = 100  # per reading


def initialise() -> bool:
    """Initialises NVML.

    False if no driver is loaded, as in a GPU image on a machine without one.
    """
    _, error = _call("nvmlInit")
    if error and _code(error) != _DRIVER_NOT_LOADED:
        raise error
    return not error


def listing() -> list[tuple[str, str | None]]:
    """The UUID and name of each GPU that this process can see, in PCI bus order."""
    return [(uuid, _call("nvmlDeviceGetName", each)[0]) for uuid, each in _handles().items()]


def _handles() -> dict[str, Any]:
    indexes = range(_call("nvmlDeviceGetCount")[0] or 0)
    handles = filter(None, (_call("nvmlDeviceGetHandleByIndex", each)[0] for each in indexes))
    return {uuid: each for each in handles if (uuid := _call("nvmlDeviceGetUUID", each)[0])}


class Device:
    """One GPU or MIG instance. A value that the device cannot report is read as None."""

    def __init__(self, uuid: str) -> None:
        # CUDA does not report whether a UUID is a whole GPU or a MIG instance, so try both.
        names = [f"{kind}-{uuid.removeprefix(f'{kind}-')}" for kind in ("GPU", "MIG")]
        self._uuid, self._handle, self._is_lost = names[0], None, False
        for name in names:
            if handle := self._try_call("nvmlDeviceGetHandleByUUID", name):
                self._uuid, self._handle = name, handle
                break
        else:
            self._handle = _handles().get(self._uuid)
        self._name = self._get("nvmlDeviceGetName") or "of unknown model"
        self._xids, self._xid = 0, None
        self._events = events = _call("nvmlEventSetCreate")[0]
        if events and _call("nvmlDeviceRegisterEvents", self._handle, _XID_EVENTS, events)[1]:
            self._events = None

    def read(self) -> GpuReading:
        get = self._get
        rates, errors = get("nvmlDeviceGetUtilizationRates"), self._errors()
        # Version 1 counts the driver's reserved memory as used, unlike nvidia-smi.
        memory = get("nvmlDeviceGetMemoryInfo", _MEMORY_V2)
        # Old drivers lack the first function of each pair, and CUDA 14 is to remove the second.
        if (reasons := get("nvmlDeviceGetCurrentClocksEventReasons")) is None:
            reasons = get("nvmlDeviceGetCurrentClocksThrottleReasons")
        if (celsius := get("nvmlDeviceGetTemperatureV", _GPU_SENSOR)) is None:
            celsius = get("nvmlDeviceGetTemperature", _GPU_SENSOR)
        throttles = tuple(name for name, bits in THROTTLES.items() if (reasons or 0) & bits)
        reading = GpuReading(
            self._uuid,
            self._name,
            errors,
            utilization=rates.gpu / 100 if rates else None,
            memory_used=memory.used if memory else None,
            memory_total=memory.total if memory else None,
            watts=_from_thousandths(get("nvmlDeviceGetPowerUsage")),
            joules=_from_thousandths(get("nvmlDeviceGetTotalEnergyConsumption")),
            celsius=celsius,
            throttles=None if reasons is None else throttles,
            xid=self._xid,
        )
        return self._with_clock(reading) if throttles else reading

    def _with_clock(self, reading: GpuReading) -> GpuReading:
        clock = self._get("nvmlDeviceGetClockInfo", _SM_CLOCK)
        highest = self._get("nvmlDeviceGetMaxClockInfo", _SM_CLOCK)
        limit = self._get("nvmlDeviceGetEnforcedPowerLimit")
        usual = self._get("nvmlDeviceGetPowerManagementDefaultLimit")
        return reading._replace(
            clock_share=clock / highest if clock and highest else None,
            is_power_limit_lowered=bool(limit and usual and limit < usual),
        )

    def _errors(self) -> dict[ErrorKind, int]:
        counts: dict[ErrorKind, int | None] = {
            kind: self._get("nvmlDeviceGetTotalEccErrors", number, _VOLATILE_ECC)
            for kind, number in _ECC.items()
        }
        counts |= {"xid": self._count_xids(), "lost": int(self._is_lost)}
        return {kind: count for kind, count in counts.items() if count is not None}

    def _count_xids(self) -> int | None:
        if not self._events:
            return None
        for _ in range(_MAX_EVENTS):
            event, error = _call("nvmlEventSetWait_v2", self._events, 0)
            if error:  # normally a timeout, which means that there is no further event
                return self._xids if _code(error) == _TIMEOUT or self._xids else None
            if event.eventData not in _XIDS_OF_PROGRAMS:
                self._xids, self._xid = self._xids + 1, event.eventData
        return self._xids

    def _get(self, function: str, *arguments: object) -> Any:
        return self._try_call(function, self._handle, *arguments) if self._handle else None

    def _try_call(self, function: str, *arguments: object) -> Any:
        result, error = _call(function, *arguments)
        self._is_lost |= _code(error) == _GPU_IS_LOST
        return result


def _call(function: str, *arguments: object) -> tuple[Any, Exception | None]:
    """The result, or None and the error."""
    try:
        return getattr(nvml, function)(*arguments), None
    except Exception as error:  # also a missing function, or a name that cannot be decoded
        return None, error.with_traceback(None)  # a traceback would make a reference cycle


def _code(error: Exception | None) -> int | None:
    return getattr(error, "value", None)


def _from_thousandths(amount: int | None) -> float | None:
    return None if amount is None else amount / 1000
