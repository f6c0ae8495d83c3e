"""The public ways to record a custom loop."""

import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from tfmetrics import _watching
from tfmetrics._host import _stacks, _values
from tfmetrics._host._imports import imported
from tfmetrics._model._errors import ConfigError, WrongTypeError
from tfmetrics._training import _custom_loops
from tfmetrics._training._phase import PHASES

_Item = TypeVar("_Item")


@_values.unconverted
def steps(data: Iterable[_Item], phase: str = "train") -> Iterable[_Item]:
    """`for batch in tfmetrics.steps(data):` counts a step for each item, and times the wait."""
    _check_phase(phase)
    if not hasattr(data, "__iter__") and not hasattr(data, "__getitem__"):
        raise WrongTypeError(f"steps() needs an iterable, not the {type(data).__name__} given")
    if imported("tensorflow").get("inside_function", bool)():
        raise ConfigError(
            "steps() cannot count a loop inside tf.function, where Python runs only while the "
            "function is traced. Keep the loop outside, and make its body the tf.function."
        )
    _stacks.adopt(sys._getframe(1).f_code.co_filename)
    return _custom_loops.Steps(_watching.recorder(), data, phase)


@_values.unconverted
def record_values(**values: Any) -> None:
    """Report values such as `loss=loss` from a loop over `steps()`.

    Reading a tensor waits for its device.
    """
    _custom_loops.record_values(_watching.recorder(), sys._getframe(1), _numbers(values))


@_values.unconverted
def record_step(*, steps: int = 1, phase: str = "train", **values: Any) -> None:
    """Report from a custom loop that `steps` steps are done, with values such as `loss=loss`.

    Their time is the time since the call before. Reading a tensor waits for its device.
    """
    count = steps if type(steps) is int and steps == 1 else _values.integer(steps, "steps")
    if count < 0:
        raise ConfigError(f"steps={steps!r}: expected a number that is not negative")
    _check_phase(phase)
    _custom_loops.record_step(
        _watching.recorder(), sys._getframe(1), phase, count, _numbers(values)
    )


def _check_phase(phase: str) -> None:
    if phase not in PHASES:
        raise ConfigError(f"phase={phase!r}: expected one of {', '.join(PHASES)}")


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    return {name: _values.real(value, name) for name, value in values.items()}
