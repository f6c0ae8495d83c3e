"""Measures one block of the program as if it were a whole run."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from tfmetrics._diagnosis import _exit_summary
from tfmetrics._diagnosis._baseline import Baseline
from tfmetrics._diagnosis._check import Mutes
from tfmetrics._diagnosis._monitor import Monitor, ObservationSource
from tfmetrics._instrumentation._recorder import Recorder
from tfmetrics._runtime import _clock
from tfmetrics._runtime._clock import CpuBudgeted
from tfmetrics._types._ending import Ending
from tfmetrics._types._observations import JobSnapshot, Observation, RegistryReading
from tfmetrics._types._status import Run, Status

_REGISTRY_COST_SHARE, _REGISTRY_LONGEST_PAUSE_SECONDS = 0.003, 10


class BlockWatcher:
    """A monitor with figures and a history of its own. Its owner calls `tick`."""

    def __init__(
        self,
        recorder: Recorder,
        monitor: Monitor,
        read_runtime: Callable[[], RegistryReading | None],
    ) -> None:
        """The arguments are those of the whole process."""
        self._recorder, self._read_runtime = recorder, read_runtime
        self._is_read_due = True
        self._read_if_cheap = CpuBudgeted(
            read_runtime, _REGISTRY_COST_SHARE, _REGISTRY_LONGEST_PAUSE_SECONDS
        )
        own = _after_baseline({**monitor.sources, "runtime": self._runtime})
        self._follower = recorder.add_follower()
        self._monitor = monitor.branch(self.age, job=self._job, **own)

    def age(self) -> float:
        return _clock.monotonic() - self._follower.birth

    def tick(self) -> None:
        self._monitor.tick()

    def read_now(self) -> None:
        """A tick that reads TensorFlow's counters whatever that costs, for the start and end."""
        self._is_read_due = True
        self.tick()

    def status(self, run: Run, ending: Ending | None, mutes: Mutes) -> Status:
        run = dataclasses.replace(run, started_at=_clock.wall_time() - self.age())
        status = self._monitor.status(run, ending, mutes)
        if status.ending:  # the process lives on with its model, so no work is lost
            ending = dataclasses.replace(
                status.ending,
                unsaved_steps=None,
                unsaved_seconds=None,
                explanation=_exit_summary.reasons(status.ending),
            )
        return dataclasses.replace(status, scope="block", ending=ending)

    def close(self) -> None:
        self._recorder.remove_follower(self._follower)

    def _job(self, since: float) -> JobSnapshot:
        with self._recorder.aggregator():
            return self._follower.snapshot(since)

    def _runtime(self, since: float) -> RegistryReading | None:
        is_due, self._is_read_due = self._is_read_due, False
        return self._read_runtime() if is_due else self._read_if_cheap()


def _after_baseline(sources: Mapping[str, ObservationSource]) -> dict[str, ObservationSource]:
    """Reads the sources that a Baseline has a method for, and returns them relative to now."""
    names = [name for name in sources if hasattr(Baseline, name)]
    baseline = Baseline(Observation(0.0, **{name: sources[name](0.0) for name in names}))

    def relative(name: str) -> ObservationSource:
        subtract: Callable[[Any], Any] = getattr(baseline, name)
        return lambda since: subtract(sources[name](since))

    return {name: relative(name) for name in names}
