"""Samples a process on its own clock, runs the checks, and remembers the run."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

from tfmetrics._diagnosis import _blind_spots, _status
from tfmetrics._diagnosis._active_findings import KEEPING_FACTOR, ActiveFindings, FindingKey, rank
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

_MOST_OF_A_KIND = 5
_FAULTS = "/tfmetrics/monitor_faults"
_FAULTS_HELP = "Times that a check or a source of the Monitor has failed."

# Given the time of the sample before, it returns the field of a Sample that it is named for.
ObservationSource: TypeAlias = Callable[[float], Any]


class Monitor:
    """`tick` is the only method that changes what it has seen. All are thread-safe."""

    def __init__(
        self,
        checks: Sequence[Check],
        sources: Mapping[str, ObservationSource],
        clock: Callable[[], float],
        costly: Collection[str] = (),
    ) -> None:
        """`clock` gives the age of the process. The `costly` sources are read by `tick` alone."""
        self._checks, self._sources, self._clock, self._costly = checks, sources, clock, costly
        self._lock = _fork.Lock()
        self._memory = History()
        self._lines = Lines()
        self._active = ActiveFindings()
        self._verdict = Verdict()
        self._failing: set[str] = set()
        self._faults: collections.Counter[tuple[str, ...]] = collections.Counter()

    def branch(self, **sources: ObservationSource) -> "Monitor":
        """One with the same checks that has seen nothing, and with these sources."""
        return Monitor(self._checks, {**self._sources, **sources}, self._clock, self._costly)

    def tick(self) -> Observation:
        sample = self._sample(self._sources)
        with self._lock:
            if sample.time > self._memory.latest_time:
                window = self._memory.window(sample)
                self._active = self._advanced(window, self._checks)
                self._verdict.advance(window, list(self._active.held.values()))
                self._memory.keep(sample)
                self._lines.keep(sample.job)
        return sample

    def holds(self, kind: str) -> bool:
        """As of the latest tick."""
        return any(each.kind == kind for each in self._active.held.values())

    def findings(self, mutes: Mutes = NO_MUTES) -> tuple[list[Finding], list[Finding]]:
        """Those that hold now, and those that held earlier."""
        return self._now(mutes)[1:]

    def status(self, run: Run, ending: Ending | None = None, mutes: Mutes = NO_MUTES) -> Status:
        with self._lock:  # or a tick could count the latest sightings a second time
            window, held, past = self._now(mutes)
            lines = self._lines.until(window.now.job)
        state = self._verdict.state(window, held)
        return _status.status(window, state, held, past, run, ending, lines)

    def metrics(self, mutes: Mutes = NO_MUTES) -> list[Metric]:
        """As of the latest tick."""
        active: Cells = {
            (each.kind, each.severity, each.subject): 1
            for each in map(mutes.apply, self._active.held.values())
        }
        labels, faults = ("kind", "severity", "subject"), dict(self._faults)
        return [
            Metric(_paths.FINDING_ACTIVE, _paths.FINDING_HELP, "gauge", "int", labels, active),
            Metric(_FAULTS, _FAULTS_HELP, "cumulative", "int", ("part",), faults),
        ]

    def _now(self, mutes: Mutes) -> tuple[Window, list[Finding], list[Finding]]:
        """Between ticks only facts are checked, so that no share makes a finding flicker."""
        with self._lock:
            fresh = self._sample([name for name in self._sources if name not in self._costly])
            window = self._memory.window(fresh)
            now = self._advanced(window, [check for check in self._checks if check.is_immediate])
        return window, _gravest_first(now.held, mutes), _gravest_first(now.past, mutes)

    def _sample(self, names: Collection[str]) -> Observation:
        """A source that fails keeps its last value, and is a blind spot."""
        since, fields = self._memory.latest_time, {}
        for name in sorted(names, key=lambda name: name not in self._costly):
            try:
                fields[name] = self._sources[name](since)
                self._failing.discard(name)
            except Exception as error:
                self._fault(name, error)
                self._failing.add(name)
                if self._memory.latest and name not in self._costly:
                    fields[name] = getattr(self._memory.latest, name)
        if "job" in fields:
            earlier = self._memory.latest.job if self._memory.latest else JobSnapshot()
            totals = never_falling(earlier.time, fields["job"].time)
            fields["job"] = dataclasses.replace(fields["job"], time=totals)
        sample = Observation(self._clock(), **fields)
        if failing := " or ".join(sorted(self._failing)):
            return dataclasses.replace(sample, blind={**sample.blind, "source": failing})
        return sample

    def _advanced(self, window: Window, checks: Sequence[Check]) -> ActiveFindings:
        """The findings of the other checks stay as they are."""
        blind, held = _blind_spots.of(window.now), self._active.held.values()
        if "job" in self._failing:
            checks = []  # a job whose figures stand still would look stalled
        run = {check.kind for check in checks}
        found = [each for each in held if each.kind not in run]
        for check in checks:
            if blind.keys().isdisjoint(check.needs):
                is_held = any(each.kind == check.kind for each in held)
                found += self._run(
                    check, dataclasses.replace(window, hysteresis=KEEPING_FACTOR if is_held else 1)
                )
        serious = {each.kind for each in (*found, *held) if each.severity != "info"}
        explained = {check.kind for check in self._checks if serious & {*check.yields_to}}
        found = [
            dataclasses.replace(each, severity="info") if each.kind in explained else each
            for each in found
        ]
        lingering = {check.kind for check in self._checks if not check.is_immediate} - explained
        date = _clock.wall_time() - (self._clock() - window.now.time)
        return self._active.advanced(found, _telling_time(window.now), date, lingering)

    def _run(self, check: Check, window: Window) -> list[Finding]:
        try:
            found = sorted(check.run(window), key=rank)[:_MOST_OF_A_KIND]
            return [dataclasses.replace(each, title=check.title) for each in found]
        except Exception as error:
            self._fault(check.kind, error)
            return []

    def _fault(self, part: str, error: Exception) -> None:
        log_fault(f"monitor {part}", f"the Monitor's {part} has failed", error)
        self._faults[part,] += 1


class FindingsRecorder:
    """The findings of one stretch of time. `monitor` must be new, and the owner calls `tick`."""

    def __init__(self, monitor: Monitor) -> None:
        self.tick = monitor.tick
        self._monitor = monitor
        self.tick()

    def end(self, mutes: Mutes) -> list[Finding]:
        """All that has held at any time."""
        self.tick()
        held, past = self._monitor.findings(mutes)
        return held + past


def compare_workers(
    checks: Sequence[Check], mutes: Mutes, statuses: Mapping[str, Json]
) -> list[Finding]:
    """The findings about other processes, among each other."""
    found: list[Finding] = []
    for check in checks:
        try:
            for each in check.compare(statuses):
                found.append(mutes.apply(dataclasses.replace(each, title=check.title)))
        except Exception as error:
            log_fault(f"compare {check.kind}", f"the check {check.kind} has failed", error)
    return found


def _telling_time(sample: Observation) -> float:
    """While training pauses for an evaluation or a save, nothing shows that a cause has gone."""
    job = sample.job
    paused = job.time["evaluation"] + job.time["checkpoint"]
    return sample.time - paused if job.workload == "training" else sample.time


def _gravest_first(findings: Mapping[FindingKey, Finding], mutes: Mutes) -> list[Finding]:
    return sorted(
        map(mutes.apply, findings.values()),
        key=lambda each: (rank(each), -each.evidence.get("share", 0)),
    )
