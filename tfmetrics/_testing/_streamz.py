"""Assertions on metrics in tests: CellReader, and the object behind the `streamz` fixture.

`__tracebackhide__` makes pytest end a traceback at the user's own line.
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

from tfmetrics import _wiring
from tfmetrics._aggregation._call_stats import TotalsByName
from tfmetrics._diagnosis._monitor import FindingsRecorder
from tfmetrics._session import current
from tfmetrics._testing import _calls_made, _exported, _messages, _readings
from tfmetrics._testing._leaks import KeptMemory
from tfmetrics._testing._readings import CellKey, Readings
from tfmetrics._types import _validation
from tfmetrics._types._errors import ConfigError, UnsupportedError, WrongTypeError
from tfmetrics._types._observations import Function
from tfmetrics._types._paths import (
    CPU_THROTTLED,
    CPU_WAIT,
    FINDING_ACTIVE,
    GPU,
    MEMORY,
    SAVE_DURATION,
    TF_DATA_FUNCTIONS,
    TIME,
    TRACES,
)
from tfmetrics._types._snapshot import Defined, Labels, Metric, Snapshot, Value, path_of
from tfmetrics.reader import _traces

_Before = TypeVar("_Before")


class CellReader:
    """Reads the cells of one metric, counting from when the reader was created."""

    def __init__(self, path: str | Defined) -> None:
        self._path = _path(path)
        current().install_probes()
        self._readings = Readings(_read(self._path))

    def read(self, /, *labels: Any, **named: Any) -> Value:
        """The increase of a cumulative metric since the reader was created, or a gauge's value."""
        __tracebackhide__ = True
        return self._readings.read(*_cell(self._readings, self._path, labels, named))

    def delta(self, /, *labels: Any, **named: Any) -> Value:
        """The change since the last delta() of this cell, or since the reader was created."""
        __tracebackhide__ = True
        return self._readings.delta(*_cell(self._readings, self._path, labels, named))


class Streamz:
    """Reads and asserts on any metric, counting from when this object was created.

    A metric goes by its path or its exported name. A label that is left out is summed over.
    """

    def __init__(self) -> None:
        self._restart()

    def _restart(self) -> None:
        current().watch()
        self._readings = Readings(_wiring.snapshot())
        self._calls_before = _call_totals()
        self._time = TimeSpent()

    def read(self, path: str | Defined, /, *labels: Any, **named: Any) -> Value:
        """The increase of a cumulative metric, or the value of a gauge."""
        __tracebackhide__ = True
        cell = _cell(self._readings, _path(path), labels, named, sums_omitted=True)
        return self._readings.read(*cell)

    def delta(self, path: str | Defined, /, *labels: Any, **named: Any) -> Value:
        """The change since the last delta() of this cell, or since counting began."""
        __tracebackhide__ = True
        cell = _cell(self._readings, _path(path), labels, named, sums_omitted=True)
        return self._readings.delta(*cell)

    def changes(self) -> dict[str, dict[Labels, Value]]:
        """Every changed cell, as {path: {labels: change}}. Strings and bools give their value."""
        baseline, metrics = self._readings.baseline, _wiring.snapshot().values()
        moved = ((each.name, _readings.moved(baseline, each)) for each in metrics)
        return {path: cells for path, cells in moved if cells and not _changes_by_itself(path)}

    def time(self) -> dict[str, float]:
        """The time breakdown, in seconds per activity. The values sum to the elapsed time."""
        return self._time.read()

    def calls(
        self,
        *,
        model: str | None = None,
        version: str | int | None = None,
        function: str | None = None,
    ) -> _calls_made.CallsMade:
        """The `count`, `errors`, `rows` and `seconds` of the completed model calls."""
        __tracebackhide__ = True
        return _calls_made.calls_since(
            self._calls_before, _call_totals(), model=model, version=version, function=function
        )

    def expect(
        self,
        path: str | Defined,
        /,
        *labels: Any,
        by: float | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
        **named: Any,
    ) -> AbstractContextManager[None]:
        """Fail unless the block changes the cell by this much. A histogram counts its samples."""
        __tracebackhide__ = True
        name, (low, high, wanted) = _path(path), _bounds(by, at_least, at_most)

        def failure(before: Snapshot) -> str:
            __tracebackhide__ = True
            now, metric = _current(name)
            key = _readings.key_of(metric, labels, _readings.with_any(metric, labels, named))
            _readings.require_subtractable(metric)
            actual = _readings.amount(_readings.change(before, metric, key))
            if low <= actual <= high:
                _messages.warn_if_blind(before, now, metric, key, depth=2)
                return ""
            return (
                f"{name}{_messages.shown(metric, key)}: expected a change of {wanted}, "
                f"got {actual}\n{_messages.listed(metric, _readings.moved(before, metric))}"
            )

        return _CheckedBlock(lambda: _read(name), failure)

    def no_retracing(self) -> AbstractContextManager[None]:
        """Fail if the block traces any function, except tf.data's own. Warm up first."""

        def failure(before: tuple[Snapshot, tuple[Function, ...]]) -> str:
            __tracebackhide__ = True
            moved = _readings.moved(before[0], _current(TRACES)[1]).items()
            counts = {name: n for (name,), n in moved if not name.startswith(TF_DATA_FUNCTIONS)}
            earlier = set(before[1])
            traced = [each for each in _traces.functions() if each not in earlier]
            return _messages.traces(counts, traced) if counts else ""

        return _CheckedBlock(lambda: (_read(TRACES), _traces.functions()), failure)

    def no_leaks(self, *, at_most: float = 2 * 2**20) -> AbstractContextManager[None]:
        """Fail if the block keeps more than `at_most` bytes in use. Warm up first."""
        __tracebackhide__ = True
        if not (limit := _validation.real(at_most, "at_most")) >= 0:
            raise ConfigError(f"at_most={at_most!r}: expected a number of bytes, 0 or more")
        return _CheckedBlock(KeptMemory, lambda kept: kept.failure(limit), KeptMemory.close)

    def no_findings(self) -> AbstractContextManager[None]:
        """Fail if the block causes a warning or critical finding, even one that clears again.

        A finding about a share of the time needs about 20 seconds of steps. A finding about the
        loss of a custom loop needs record_values() or record_step().
        """

        def failure(recorder: FindingsRecorder) -> str:
            serious = [each for each in recorder.end(_wiring.mutes()) if each.severity != "info"]
            return _messages.findings(serious) if serious else ""

        return _CheckedBlock(lambda: current().watch().episode(), failure)


def _call_totals() -> TotalsByName:
    with current().watcher().recorder.aggregator() as aggregator:
        return aggregator.calls.stats.totals_by_name()


def _changes_by_itself(path: str) -> bool:
    return path in (TIME, FINDING_ACTIVE, CPU_WAIT, CPU_THROTTLED, MEMORY) or path.startswith(GPU)


class _CheckedBlock(Generic[_Before]):
    """A context manager that raises AssertionError if `failure` returns a message.

    It is a class because a generator would put contextlib's frame at the end of the traceback.
    """

    def __init__(
        self,
        begin: Callable[[], _Before],
        failure: Callable[[_Before], str],
        abandon: Callable[[_Before], None] = lambda before: None,
    ) -> None:
        self._begin, self._failure, self._abandon = begin, failure, abandon
        self._open: list[_Before] = []
        self._was_entered = False

    def __del__(self) -> None:
        if not self._was_entered:
            warnings.warn("this checks nothing unless it is in a `with` statement", stacklevel=2)

    def __enter__(self) -> None:
        self._was_entered = True
        self._open.append(self._begin())

    def __exit__(self, error_type: object, *_: object) -> None:
        __tracebackhide__ = True
        if error_type is not None:
            self._abandon(self._open.pop())
        elif message := self._failure(self._open.pop()):
            raise AssertionError(message)


def _path(metric: object) -> str:
    __tracebackhide__ = True
    if not isinstance(path := path_of(metric), str):
        raise WrongTypeError(f"expected a path, or a Counter, gauge or Sampler, not {metric!r}")
    return path


def _read(path: str) -> Snapshot:
    found = _wiring.read({path, SAVE_DURATION})
    if path in found or path.startswith("/"):
        return found
    return _exported.including(_wiring.snapshot(), path)  # a name may depend on the other metrics


def _current(path: str) -> tuple[Snapshot, Metric]:
    __tracebackhide__ = True
    if path in (found := _read(path)):
        return found, found[path]
    if path == TRACES:
        raise UnsupportedError("tfmetrics cannot count traces in this version of TensorFlow")
    if path.startswith("/"):
        return found, _wiring.snapshot()[path]  # raises, with the nearest paths
    raise _exported.unknown(found, path)


def _cell(
    readings: Readings,
    path: str,
    labels: tuple[object, ...],
    named: Mapping[str, object],
    sums_omitted: bool = False,
) -> tuple[Metric, CellKey]:
    __tracebackhide__ = True
    now, metric = _current(path)
    readings.include(path)
    if sums_omitted:
        named = _readings.with_any(metric, labels, named)
    key = _readings.key_of(metric, labels, named)
    _messages.warn_if_blind(readings.baseline, now, metric, key, depth=2)
    return metric, key


def _bounds(by: object, at_least: object, at_most: object) -> tuple[float, float, str]:
    __tracebackhide__ = True
    given = {"exactly": by, "at least": at_least, "at most": at_most}
    bounds: dict[str, Any] = {words: bound for words, bound in given.items() if bound is not None}
    if not bounds or (by is not None and len(bounds) > 1):
        raise ConfigError("expect() needs either by=, or one or both of at_least= and at_most=")
    for words, bound in bounds.items():
        if type(bound) is not int:  # an int64 must stay exact
            bounds[words] = _validation.real(bound, f"the bound {words!r}")
    low = bounds.get("exactly", bounds.get("at least", float("-inf")))
    high = bounds.get("exactly", bounds.get("at most", float("inf")))
    wanted = " and ".join(f"{words} {bound}" for words, bound in bounds.items())
    if not low <= high:
        raise ConfigError(f"expect() can never pass: no change can be {wanted}")
    return low, high, wanted


class TimeSpent:
    """The time breakdown since this object was created.

    It uses the current estimates rather than the published totals. Those never decrease, so they
    apply a late correction to the time that follows, which would belong to the next test.
    """

    def __init__(self) -> None:
        watcher = current().watch()
        watcher.recorder.restart_sampling()
        self._before = watcher.time_estimate()

    def read(self) -> dict[str, float]:
        totals = current().watcher().time_estimate()
        spent = {name: now - self._before[name] for name, now in totals.items()}
        kept = {name: max(0.0, seconds) for name, seconds in spent.items()}
        scale = sum(spent.values()) / (sum(kept.values()) or 1)
        return {name: seconds * scale for name, seconds in kept.items()}
