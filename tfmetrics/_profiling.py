"""`tfmetrics.profile()`."""

import dataclasses
import numbers

from tfmetrics._report import _notebook, _summary
from tfmetrics._session import current
from tfmetrics._types._errors import ConfigError, WrongTypeError
from tfmetrics._types._profile import LayerShare, OpShare, Profile
from tfmetrics.reader.profiler._run import LONGEST_SECONDS, ProfileRun


class PendingProfile:
    """The result of `profile()`. Reading or displaying it blocks until the profile is complete."""

    def __init__(self, run: ProfileRun) -> None:
        self._run = run

    @property
    def layers(self) -> tuple[LayerShare, ...]:
        """The `name` and `share` of each layer, the largest first. Empty if profiling failed."""
        return self._result().layers

    @property
    def ops(self) -> tuple[OpShare, ...]:
        """The `name` and `share` of each op type, the largest first."""
        return self._result().ops

    def __repr__(self) -> str:
        lines = _summary.profile_lines(dataclasses.asdict(self._result()))
        return "\n".join(filter(None, (*lines, self._run.blind_spot)))

    def _repr_html_(self) -> str:
        return _notebook.of_profile(dataclasses.asdict(self._result()), self._run.blind_spot)

    def _result(self) -> Profile:
        self._run.done.wait(2 * LONGEST_SECONDS)  # times out only if a driver hangs
        return self._run.profiled.profile if self._run.profiled else Profile((), (), 0.0)


def profile(seconds: float = 2) -> PendingProfile:
    """Profile the next `seconds` with TensorFlow's profiler, and divide compute by layer and op.

    Returns immediately, so call it just before the work. The result also appears in `status()`.
    """
    if not isinstance(seconds, numbers.Real) or isinstance(seconds, bool):
        raise WrongTypeError(f"seconds={seconds!r}: expected a number")
    if not 0 < float(seconds) <= LONGEST_SECONDS:
        raise ConfigError(
            f"seconds={seconds!r}: expected more than 0 and at most {LONGEST_SECONDS}"
        )
    return PendingProfile(current().watch().profiler.take(float(seconds)))
