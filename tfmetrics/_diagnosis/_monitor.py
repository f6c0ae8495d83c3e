"""Observes the process periodically, runs the checks, and keeps the history of the run."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

from tfmetrics._diagnosis import _blind_spots, _status
from tfmetrics._diagnosis._active_findings import (
    HYSTERESIS,
    ActiveFindings,
    FindingKey,
    severity_rank,
)
from tfmetrics._diagnosis._check import NO_MUTES, Check, Mutes
from tfmetrics._diagnosis._history import History
from tfmetrics._diagnosis._lines import Lines
from tfmetrics._diagnosis._status import Verdict
from tfmetrics._diagnosis._window import Window
from tfmetrics._runtime import _clock, _fork
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types import _paths
from tfmetrics._types._ending import Ending
from tfmetrics._types._findings import Finding
from tfmetrics._types._observations import JobSnapshot, Observation, never_falling
from tfmetrics._types._snapshot import Cells, Metric
from tfmetrics._types._status import Json, Run, Status

_MAX_PER_KIND = 5
_FAULTS = "/tfmetrics/monitor_faults"
_FAULTS_HELP = "Number of internal errors in tfmetrics's checks and data sources."

# Takes the time of the previous observation, and returns one field of the next.
ObservationSource: TypeAlias = Callable[[float], Any]


class Monitor:
    """Turns observations into findings and a status.

    Only `tick` changes the history and the findings. All methods are thread-safe.
    """

    def __init__(
        self,
        checks: Sequence[Check],
        sources: Mapping[str, ObservationSource],
        clock: Callable[[], float],
        costly: Collection[str] = (),
    ) -> None:
        """`sources` has a function for each field of Observation, by the field's name.

        `clock` returns the age of the process. The `costly` sources are read only by `tick`.
        """
        self._checks, self._sources, self._clock, self._costly = checks, sources, clock, costly
        self._lock = _fork.Lock()
        self._history = History()
        self._lines = Lines()
        self._active = ActiveFindings()
        self._verdict = Verdict()
        self._failing: set[str] = set()
        self._faults: collections.Counter[tuple[str, ...]] = collections.Counter()

    def branch(self, **sources: ObservationSource) -> "Monitor":
        """A new monitor with the same checks and no history, with these sources replaced."""
        return Monitor(self._checks, {**self._sources, **sources}, self._clock, self._costly)

    def tick(self) -> Observation:
        """Take an observation, run all checks, and add it to the history."""
        observation = self._observe(self._sources)
        with self._lock:
            if observation.time > self._history.latest_time:
                window = self._history.window(observation)
                self._active = self._advanced(window, self._checks)
                self._verdict.advance(window, list(self._active.held.values()))
                self._history.keep(observation)
                self._lines.keep(observation.job)
        return observation

    def holds(self, kind: str) -> bool:
        """Whether a finding of this kind was active at the latest tick."""
        return any(each.kind == kind for each in self._active.held.values())

    def findings(self, mutes: Mutes = NO_MUTES) -> tuple[list[Finding], list[Finding]]:
        """The active findings and the past findings."""
        return self._now(mutes)[1:]

    def status(self, run: Run, ending: Ending | None = None, mutes: Mutes = NO_MUTES) -> Status:
        with self._lock:  # or a tick could count the latest stack samples twice
            window, active, past = self._now(mutes)
            lines = self._lines.until(window.now.job)
        state = self._verdict.state(window, active)
        return _status.status(window, state, active, past, run, ending, lines)

    def metrics(self, mutes: Mutes = NO_MUTES) -> list[Metric]:
        """The metrics of findings and internal errors, as of the latest tick."""
        cells: Cells = {
            (each.kind, each.severity, each.subject): 1
            for each in map(mutes.apply, self._active.held.values())
        }
        labels, faults = ("kind", "severity", "subject"), dict(self._faults)
        return [
            Metric(_paths.FINDING_ACTIVE, _paths.FINDING_HELP, "gauge", "int", labels, cells),
            Metric(_FAULTS, _FAULTS_HELP, "cumulative", "int", ("part",), faults),
        ]

    def _now(self, mutes: Mutes) -> tuple[Window, list[Finding], list[Finding]]:
        """A fresh window, with the active and the past findings.

        Only immediate checks run between ticks, so that reading cannot make a finding flap.
        """
        with self._lock:
            fresh = self._observe([name for name in self._sources if name not in self._costly])
            window = self._history.window(fresh)
            now = self._advanced(window, [check for check in self._checks if check.is_immediate])
        return window, _most_severe_first(now.held, mutes), _most_severe_first(now.past, mutes)

    def _observe(self, names: Collection[str]) -> Observation:
        """Read the sources. One that fails keeps its last value and becomes a blind spot."""
        since, fields = self._history.latest_time, {}
        for name in sorted(names, key=lambda name: name not in self._costly):
            try:
                fields[name] = self._sources[name](since)
                self._failing.discard(name)
            except Exception as error:
                self._fault(name, error)
                self._failing.add(name)
                if self._history.latest and name not in self._costly:
                    fields[name] = getattr(self._history.latest, name)
        if "job" in fields:
            earlier = self._history.latest.job if self._history.latest else JobSnapshot()
            totals = never_falling(earlier.time, fields["job"].time)
            fields["job"] = dataclasses.replace(fields["job"], time=totals)
        observation = Observation(self._clock(), **fields)
        if failing := " or ".join(sorted(self._failing)):
            return dataclasses.replace(observation, blind={**observation.blind, "source": failing})
        return observation

    def _advanced(self, window: Window, checks: Sequence[Check]) -> ActiveFindings:
        """Run these checks. The findings of all other checks are carried over."""
        blind, active = _blind_spots.of(window.now), self._active.held.values()
        if "job" in self._failing:
            checks = []  # stale figures would look like a stall
        run = {check.kind for check in checks}
        found = [each for each in active if each.kind not in run]
        for check in checks:
            if blind.keys().isdisjoint(check.needs):
                is_active = any(each.kind == check.kind for each in active)
                found += self._run(
                    check, dataclasses.replace(window, hysteresis=HYSTERESIS if is_active else 1)
                )
        serious = {each.kind for each in (*found, *active) if each.severity != "info"}
        explained = {check.kind for check in self._checks if serious & {*check.yields_to}}
        found = [
            dataclasses.replace(each, severity="info") if each.kind in explained else each
            for each in found
        ]
        lingering = {check.kind for check in self._checks if not check.is_immediate} - explained
        date = _clock.wall_time() - (self._clock() - window.now.time)
        return self._active.advanced(found, _clearing_time(window.now), date, lingering)

    def _run(self, check: Check, window: Window) -> list[Finding]:
        try:
            found = sorted(check.run(window), key=severity_rank)[:_MAX_PER_KIND]
            return [dataclasses.replace(each, title=check.title) for each in found]
        except Exception as error:
            self._fault(check.kind, error)
            return []

    def _fault(self, part: str, error: Exception) -> None:
        log_fault(f"monitor {part}", f"the monitor's {part} check or source failed", error)
        self._faults[part,] += 1


class FindingsRecorder:
    """Collects the findings of one period. `monitor` must be new, and the owner calls `tick`."""

    def __init__(self, monitor: Monitor) -> None:
        self.tick = monitor.tick
        self._monitor = monitor
        self.tick()

    def end(self, mutes: Mutes) -> list[Finding]:
        """Every finding that was active at any time in the period."""
        self.tick()
        active, past = self._monitor.findings(mutes)
        return active + past


def compare_workers(
    checks: Sequence[Check], mutes: Mutes, statuses: Mapping[str, Json]
) -> list[Finding]:
    """Run the checks that compare workers with each other."""
    found: list[Finding] = []
    for check in checks:
        try:
            for each in check.compare(statuses):
                found.append(mutes.apply(dataclasses.replace(each, title=check.title)))
        except Exception as error:
            log_fault(f"compare {check.kind}", f"the {check.kind} check failed", error)
    return found


def _clearing_time(observation: Observation) -> float:
    """The clock for clearing findings.

    It stops while training pauses to evaluate or save, when nothing shows that a cause is gone.
    """
    job = observation.job
    paused = job.time["evaluation"] + job.time["checkpoint"]
    return observation.time - paused if job.workload == "training" else observation.time


def _most_severe_first(findings: Mapping[FindingKey, Finding], mutes: Mutes) -> list[Finding]:
    return sorted(
        map(mutes.apply, findings.values()),
        key=lambda each: (severity_rank(each), -each.evidence.get("share", 0)),
    )
