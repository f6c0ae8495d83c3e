"""The cells of metrics defined from Python. TensorFlow makes each operation atomic."""

import sys
from collections.abc import Callable
from typing import Any

from tfmetrics._runtime import _first_use, _fork
from tfmetrics._types import _validation
from tfmetrics._types._errors import ConfigError
from tfmetrics._types._snapshot import Histogram
from tfmetrics.reader import _registry

_LARGEST = sys.float_info.max  # the last bucket's bound, which is exclusive
_SMALL_INTEGER = 2**32  # a billion increments below this fit in int64, so they need no check

_gauges = _fork.Lock()  # the C API has no atomic increment for a gauge


class Cell:
    """The value of a metric for one combination of label values."""

    __slots__ = ("_handle", "_path", "_read", "_what", "_write")
    _FUNCTIONS: tuple[str, str]  # the C API functions that write and read the cell

    def __init__(self, api: Any, handle: object, path: str) -> None:
        self._handle, self._path = handle, path
        self._what = f"the value for {path}"
        self._write, self._read = (getattr(api, name) for name in self._FUNCTIONS)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._path}>"


class CounterCell(Cell):
    """A cell of a Counter."""

    __slots__ = ("_unchecked_below",)
    _FUNCTIONS = ("TFE_MonitoringCounterCellIncrementBy", "TFE_MonitoringCounterCellValue")

    def __init__(self, api: Any, handle: object, path: str) -> None:
        super().__init__(api, handle, path)
        self._unchecked_below = _SMALL_INTEGER

    @_validation.unconverted
    def increase_by(self, value: Any) -> None:
        """Add a non-negative integer."""
        if type(value) is not int or not 0 <= value < self._unchecked_below:
            value = _validation.amount(value, self._what)
            if value < 0:
                raise ConfigError(f"{self._what} is {value}, but a counter cannot decrease")
            if (total := self.value() + value) > _validation.INT64_MAX:
                raise ConfigError(f"{self._what} is {value}, which would overflow int64")
            if total > _validation.INT64_MAX // 2:
                self._unchecked_below = 0
        if _first_use.is_awaited:
            _first_use.report()
        self._write(self._handle, value)

    def value(self) -> int:
        return int(self._read(self._handle))


class IntGaugeCell(Cell):
    """A cell of an IntGauge."""

    __slots__ = ()
    _FUNCTIONS = ("TFE_MonitoringIntGaugeCellSet", "TFE_MonitoringIntGaugeCellValue")

    @_validation.unconverted
    def set(self, value: Any) -> None:
        if type(value) is not int or abs(value) > _validation.INT64_MAX:
            value = _validation.amount(value, self._what)
        if _first_use.is_awaited:
            _first_use.report()
        with _gauges:
            self._write(self._handle, value)

    @_validation.unconverted
    def increase_by(self, value: Any) -> None:
        """Add an integer, which may be negative."""
        value = value if type(value) is int else _validation.amount(value, self._what)
        if _first_use.is_awaited:
            _first_use.report()
        with _gauges:
            total = self.value() + value
            if not _validation.INT64_MIN <= total <= _validation.INT64_MAX:
                raise ConfigError(f"{self._what} would overflow int64")
            self._write(self._handle, total)

    def value(self) -> int:
        return int(self._read(self._handle))


class BoolGaugeCell(Cell):
    """A cell of a BoolGauge."""

    __slots__ = ()
    _FUNCTIONS = ("TFE_MonitoringBoolGaugeCellSet", "TFE_MonitoringBoolGaugeCellValue")

    @_validation.unconverted
    def set(self, value: Any) -> None:
        if _first_use.is_awaited:
            _first_use.report()
        self._write(self._handle, _validation.boolean(value, self._what))

    def value(self) -> bool:
        return bool(self._read(self._handle))


class StringGaugeCell(Cell):
    """A cell of a StringGauge."""

    __slots__ = ()
    _FUNCTIONS = ("TFE_MonitoringStringGaugeCellSet", "TFE_MonitoringStringGaugeCellValue")

    @_validation.unconverted
    def set(self, value: Any) -> None:
        if _first_use.is_awaited:
            _first_use.report()
        self._write(self._handle, _validation.text(value, self._what))

    def value(self) -> str:
        return _validation.readable(_through_buffer(self._read, self._handle))


class SamplerCell(Cell):
    """A cell of a Sampler, which holds a histogram."""

    __slots__ = ()
    _FUNCTIONS = ("TFE_MonitoringSamplerCellAdd", "TFE_MonitoringSamplerCellValue")

    @_validation.unconverted
    def add(self, value: Any) -> None:
        """Add a finite sample. One that equals a bound goes to the bucket above."""
        if type(value) is not float:
            is_small_int = type(value) is int and abs(value) < _SMALL_INTEGER
            value = float(value) if is_small_int else _validation.real(value, self._what)
        if not -_LARGEST <= value < _LARGEST:
            raise ConfigError(f"{self._what} is {value}, which no bucket can hold")
        if _first_use.is_awaited:
            _first_use.report()
        self._write(self._handle, value)

    def value(self) -> Histogram:
        return _registry.histogram(_through_buffer(self._read, self._handle))


def _through_buffer(read: Callable[[object, object], None], handle: object) -> bytes:
    session = sys.modules["tensorflow.python.client.pywrap_tf_session"]
    buffer = session.TF_NewBuffer()
    try:
        read(handle, buffer)
        return bytes(session.TF_GetBuffer(buffer))
    finally:
        session.TF_DeleteBuffer(buffer)
