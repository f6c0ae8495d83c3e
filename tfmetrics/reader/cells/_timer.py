"""Timers that add the duration of a block or a function to a Counter's or Sampler's cell."""

import functools
import inspect
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, ParamSpec, TypeVar, cast

from tfmetrics._runtime import _clock
from tfmetrics._runtime._faults import warn_once
from tfmetrics._types._errors import WrongTypeError
from tfmetrics._types._paths import MICROSECONDS, per_second
from tfmetrics.reader.cells._cells import CounterCell, IntGaugeCell, SamplerCell

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Function = Callable[..., Any]
_Stop = Callable[[int], None]  # takes the start time in nanoseconds

# The number of open timers for each thread or task and section name.
_sections: dict[tuple[object, str | None], int] = {}


class MonitoredTimer:
    """A context manager that adds the duration of its block to a cell.

    With `avoid_repetitive_counting`, it records nothing if its thread or task is already inside a
    timer with the same section name.
    """

    def __init__(
        self,
        cell: CounterCell | SamplerCell,
        monitored_section_name: str | None = None,
        avoid_repetitive_counting: bool = False,
    ) -> None:
        self._stop = _stop_for(cell)
        self.cell = cell
        self.monitored_section_name = monitored_section_name
        self._avoid_repeats = bool(avoid_repetitive_counting and monitored_section_name)
        # None for a nested timer that is not counted
        self._starts: dict[object, list[int | None]] = {}

    def __enter__(self) -> "MonitoredTimer":
        owner = _thread_or_task()
        depth = _sections.get(section := (owner, self.monitored_section_name), 0)
        _sections[section] = depth + 1
        start = None if depth and self._avoid_repeats else _clock.monotonic_ns()
        self._starts.setdefault(owner, []).append(start)
        return self

    def __exit__(self, *exc_info: object) -> None:
        if (owner := _thread_or_task()) not in self._starts:
            # A generator may be resumed by a different thread or task from the one that started it.
            owner = next(iter(list(self._starts)), None)
        if not (starts := self._starts.pop(owner, None)):
            return
        started = starts.pop()
        if starts:
            self._starts[owner] = starts
        if depth := _sections.pop(section := (owner, self.monitored_section_name), 1) - 1:
            _sections[section] = depth
        if started is not None:
            self._stop(started)


def monitored_timer(
    cell: CounterCell | SamplerCell,
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """A decorator that times each call. A coroutine or generator is timed from start to end."""
    stop = _stop_for(cell)

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        # The wrapper must be the same kind of function, because FastAPI and pytest check that.
        wrap = next((wrap for is_kind, wrap in _KINDS if is_kind(function)), _timed_call)
        timed = functools.wraps(function)(wrap(function, stop))
        return cast(Callable[_Arguments, _Result], timed)

    return decorate


def _stop_for(cell: Any) -> _Stop:
    if isinstance(cell, SamplerCell):
        scale = (per_second(cell._path) or MICROSECONDS) / 1e9
        return lambda started: cell.add((_clock.monotonic_ns() - started) * scale)
    if isinstance(cell, IntGaugeCell) or not hasattr(cell, "increase_by"):
        raise WrongTypeError(
            f"a timer needs the cell of a Counter or a Sampler, from get_cell(), not {cell!r}"
        )
    if isinstance(cell, CounterCell) and per_second(cell._path) not in (0, MICROSECONDS):
        warn_once(
            f"unit of {cell._path}",
            f"a timer adds microseconds to a Counter, but {cell._path} names another unit and "
            "will be exported with the wrong scale. End its path in _usecs, or use a Sampler.",
        )
    return lambda started: cell.increase_by((_clock.monotonic_ns() - started) // 1000)


def _thread_or_task() -> object:
    # current_task() raises if no loop is running, and asyncio may be only partly imported.
    running_loop = getattr(asyncio := sys.modules.get("asyncio"), "_get_running_loop", None)
    task = asyncio.current_task() if asyncio and running_loop and running_loop() else None
    return task or threading.get_ident()


def _timed_call(function: _Function, stop: _Stop) -> _Function:
    def timed(*args: Any, **kwargs: Any) -> Any:
        started, result = _clock.monotonic_ns(), None
        try:
            result = function(*args, **kwargs)
        finally:
            if not inspect.iscoroutine(result):
                stop(started)
        # An async function under a synchronous decorator returns a coroutine.
        return _awaited(result, stop, started) if inspect.iscoroutine(result) else result

    return timed


async def _awaited(coroutine: Coroutine[Any, Any, Any], stop: _Stop, started: int) -> Any:
    try:
        return await coroutine
    finally:
        stop(started)


def _timed_coroutine(function: _Function, stop: _Stop) -> _Function:
    async def timed(*args: Any, **kwargs: Any) -> Any:
        return await _awaited(function(*args, **kwargs), stop, _clock.monotonic_ns())

    return timed


def _timed_generator(function: _Function, stop: _Stop) -> _Function:
    def timed(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        started = _clock.monotonic_ns()
        try:
            return (yield from function(*args, **kwargs))
        finally:
            stop(started)

    return timed


def _timed_async_generator(function: _Function, stop: _Stop) -> _Function:
    async def timed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        started, inner = _clock.monotonic_ns(), function(*args, **kwargs)
        try:
            # Async generators have no `yield from`, and asynccontextmanager relies on athrow.
            item = await inner.asend(None)
            while True:
                try:
                    sent = yield item
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    item = await inner.athrow(error)
                else:
                    item = await inner.asend(sent)
        except StopAsyncIteration:
            return
        finally:
            stop(started)

    return timed


_KINDS: list[tuple[Callable[[Any], bool], Callable[[_Function, _Stop], _Function]]] = [
    (inspect.iscoroutinefunction, _timed_coroutine),
    (inspect.isgeneratorfunction, _timed_generator),
    (inspect.isasyncgenfunction, _timed_async_generator),
]
