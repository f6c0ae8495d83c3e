"""The public ways to record a custom loop."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any, Generic, TypeVar, get_args

from tfmetrics._instrumentation._call_sites import capture_call_site
from tfmetrics._instrumentation._event_queue import emit, events
from tfmetrics._introspection import _stacks
from tfmetrics._runtime import _clock
from tfmetrics._runtime._faults import ignoring
from tfmetrics._runtime._imports import imported
from tfmetrics._session import current
from tfmetrics._types import _events, _validation
from tfmetrics._types._errors import ConfigError, WrongTypeError
from tfmetrics._types._events import Iteration, PhaseName, ReportedValues
from tfmetrics._types._findings import Location

_Item = TypeVar("_Item")

_PHASES: tuple[PhaseName, ...] = get_args(PhaseName)
_LONGEST_QUEUE = 5000  # a loop that outruns our thread feeds its events itself
_SITE_SECONDS = 0.25
_MOST_SITES = 1000

_serials = itertools.count()
_site_due: dict[tuple[int, int], float] = {}  # for each call of record_step in the code


@_validation.unconverted
def steps(data: Iterable[_Item], phase: str = "train") -> Iterable[_Item]:
    """`for batch in tfmetrics.steps(data):` counts a step for each item, and times the wait."""
    if current().settings.is_disabled:
        return data
    checked = _checked(phase)
    if not hasattr(data, "__iter__") and not hasattr(data, "__getitem__"):
        raise WrongTypeError(f"steps() needs an iterable, not the {type(data).__name__} given")
    if imported("tensorflow").get("inside_function", bool)():
        raise ConfigError(
            "steps() cannot count a loop inside tf.function, where Python runs only while the "
            "function is traced. Keep the loop outside, and make its body the tf.function."
        )
    _stacks.adopt(sys._getframe(1).f_code.co_filename)
    current().watch()
    return CountedIterable(data, checked)


@_validation.unconverted
def record_values(**values: Any) -> None:
    """Report values such as `loss=loss` from a loop over `steps()`.

    Reading a tensor waits for its device.
    """
    if current().watch().is_running:
        emit(
            _events.ValuesRecorded,
            ReportedValues(None, _numbers(values), 0, _location(sys._getframe(1))),
        )
        _keep_up()


@_validation.unconverted
def record_step(*, steps: int = 1, phase: str = "train", **values: Any) -> None:
    """Report from a custom loop that `steps` steps are done, with values such as `loss=loss`.

    Their time is the time since the call before. Reading a tensor waits for its device.
    """
    if not current().watch().is_running:
        return
    count = steps if type(steps) is int and steps == 1 else _validation.integer(steps, "steps")
    if count < 0:
        raise ConfigError(f"steps={steps!r}: expected a number that is not negative")
    caller = sys._getframe(1)
    report = ReportedValues(_checked(phase), _numbers(values), count, _location(caller))
    call, site = (id(caller.f_code), caller.f_lasti), None
    if (now := _clock.monotonic()) >= _site_due.get(call, 0):
        if len(_site_due) > _MOST_SITES:
            _site_due.clear()
        _site_due[call] = now + _SITE_SECONDS
        _stacks.adopt(caller.f_code.co_filename)
        site = capture_call_site()
    emit(_events.StepRecorded, report, site)
    _keep_up()


class CountedIterable(Generic[_Item]):
    """What `steps` returns. Like the data itself, it can be iterated over once in each epoch."""

    def __init__(self, data: Iterable[_Item], phase: PhaseName) -> None:
        self._data, self._phase = data, phase

    def __len__(self) -> int:
        return len(self._data)  # type: ignore[arg-type]  # raises TypeError, as the data does

    def __bool__(self) -> bool:
        return bool(self._data)

    def __iter__(self) -> Iterator[_Item]:
        total = None
        with ignoring(Exception):  # tf.data raises more than TypeError
            total = len(self)
        emit(
            _events.LoopStarted,
            iteration := Iteration(self._phase, total, next(_serials)),
            capture_call_site(),
        )
        try:
            for item in self._data:
                emit(_events.ItemArrived, iteration)
                try:
                    yield item
                finally:  # also for the item at which the loop breaks
                    del item
                    emit(_events.ItemDone, iteration)
                _keep_up()
        finally:
            emit(_events.LoopEnded, iteration)


def _keep_up() -> None:
    if len(events) > _LONGEST_QUEUE:
        current().watcher().recorder.catch_up()


def _checked(phase: str) -> PhaseName:
    if phase not in _PHASES:
        raise ConfigError(f"phase={phase!r}: expected one of {', '.join(_PHASES)}")
    return phase


def _location(frame: FrameType) -> Location:
    return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    return {name: _validation.real(value, name) for name, value in values.items()}
