"""`tfmetrics.profile()`."""

import numbers

from tfmetrics._report import _notebook
from tfmetrics._session import current
from tfmetrics._types._errors import ConfigError, WrongTypeError
from tfmetrics._types._profile import LayerShare, OpShare, Profile
from tfmetrics.reader.profiler._run import LONGEST_SECONDS, ProfileRun


class PendingProfile:
    """What `profile` returns. Reading it, or showing it, waits until it has been taken."""

    def __init__(self, taking: ProfileRun) -> None:
        self._taking = taking

    @property
    def layers(self) -> tuple[LayerShare, ...]:
        """Each has a `name` and a `share`, and the largest comes first. Empty if none was taken."""
        return self._result().layers

    @property
    def ops(self) -> tuple[OpShare, ...]:
        return self._result().ops

    def __repr__(self) -> str:
        return "\n".join(filter(None, (*self._result().sentences(), self._taking.blind_spot)))

    def _repr_html_(self) -> str:
        return _notebook.of_profile(self._result(), self._taking.blind_spot)

    def _result(self) -> Profile:
        self._taking.done.wait(2 * LONGEST_SECONDS)  # it is over long before, unless a driver hangs
        return self._taking.profiled.profile if self._taking.profiled else Profile((), (), 0.0)


def profile(seconds: float = 2) -> PendingProfile:
    """Divide the compute of the next seconds by layer and op, with TensorFlow's profiler.

    Returns at once, so that the caller can go on to the work. The result is kept in `status()` too.
    """
    if not isinstance(seconds, numbers.Real) or isinstance(seconds, bool):
        raise WrongTypeError(f"seconds={seconds!r}: expected a number")
    if not 0 < float(seconds) <= LONGEST_SECONDS:
        raise ConfigError(f"seconds={seconds!r}: expected over 0, and at most {LONGEST_SECONDS}")
    return PendingProfile(current().watch().profiler.take(float(seconds)))
