"""Samples a process on its own clock, runs the checks, and remembers the run."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

from tfmetrics._diagnosis import _blind_spots, _status
from tfmetrics._diagnosis._check import NO_MUTES, Check, Mutes
from tfmetrics._diagnosis._holding import KEEPING_FACTOR, Holdings, Key, rank
from tfmetrics._diagnosis._lines import Lines
from tfmetrics._diagnosis._memory import Memory
from tfmetrics._diagnosis._status import Verdict
from tfmetrics._diagnosis._window import Window
from tfmetrics._host import _clock, _fork
from tfmetrics._host._faults import log_fault
from tfmetrics._model import _paths
from tfmetrics._model._ending import Ending
from tfmetrics._model._findings import Finding
from tfmetrics._model._samples import Sample, Training, never_falling
from tfmetrics._model._snapshot import Cells, Metric
from tfmetrics._model._status import Json, Run, Status

_MOST_OF_A_KIND = 5
_FAULTS = "/tfmetrics/monitor_faults"
_FAULTS_HELP = "Times that a check or a source of the Monitor has failed."

# Given the time of the sample before, it returns the field of a Sample that it is named for.
Source: TypeAlias = Callable[[float], Any]


class Monitor:
    """`tick` is the only method that changes what it has seen. All are thread-safe."""

    def __init__(
        self,
        checks: Sequence[Check],
        sources: Mapping[str, Source],
        clock: Callable[[], float],
        costly: Collection[str] = (),
    ) -> None:
        """`clock` gives the age of the process. The `costly` sources are read by `tick` alone."""
        self._checks, self._sources, self._clock, self._costly = checks, sources, clock, costly
        self._lock = _fork.Lock()
        self._memory = Memory()
        self._lines = Lines()
        self._holdings = Holdings()
        self._verdict = Verdict()
        self._failing: set[str] = set()
        self._faults: collections.Counter[tuple[str, ...]] = collections.Counter()

    def branch(self, **sources: Source) -> "Monitor":
        """One with the same checks that has seen nothing, and with these sources."""
        return Monitor(self._checks, {**self._sources, **sources}, self._clock, self._costly)

    def tick(self) -> Sample:
        sample = self._sample(self._sources)
        with self._lock:
            if sample.time > self._memory.latest_time:
                window = self._memory.window(sample)
                self._holdings = self._advanced(window, self._checks)
                self._verdict.advance(window, list(self._holdings.held.values()))
                self._memory.keep(sample)
                self._lines.keep(sample.training)
        return sample

    def holds(self, kind: str) -> bool:
        """As of the latest tick."""
        return any(each.kind == kind for each in self._holdings.held.values())

    def findings(self, mutes: Mutes = NO_MUTES) -> tuple[list[Finding], list[Finding]]:
        """Those that hold now, and those that held earlier."""
        return self._now(mutes)[1:]

    def status(self, run: Run, ending: Ending | None = None, mutes: Mutes = NO_MUTES) -> Status:
        with self._lock:  # or a tick could count the latest sightings a second time
            window, held, past = self._now(mutes)
            lines = self._lines.until(window.now.training)
        state = self._verdict.state(window, held)
        return _status.status(window, state, held, past, run, ending, lines)

    def metrics(self, mutes: Mutes = NO_MUTES) -> list[Metric]:
        """As of the latest tick."""
        active: Cells = {
            (each.kind, each.severity, each.subject): 1
            for each in map(mutes.apply, self._holdings.held.values())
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

    def _sample(self, names: Collection[str]) -> Sample:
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
        if "training" in fields:
            earlier = self._memory.latest.training if self._memory.latest else Training()
            totals = never_falling(earlier.time, fields["training"].time)
            fields["training"] = dataclasses.replace(fields["training"], time=totals)
        sample = Sample(self._clock(), **fields)
        if failing := " or ".join(sorted(self._failing)):
            return dataclasses.replace(sample, blind={**sample.blind, "source": failing})
        return sample

    def _advanced(self, window: Window, checks: Sequence[Check]) -> Holdings:
        """The findings of the other checks stay as they are."""
        blind, held = _blind_spots.of(window.now), self._holdings.held.values()
        if "training" in self._failing:
            checks = []  # a job whose figures stand still would look stalled
        run = {check.kind for check in checks}
        found = [each for each in held if each.kind not in run]
        for check in checks:
            if blind.keys().isdisjoint(check.needs):
                is_held = any(each.kind == check.kind for each in held)
                found += self._run(
                    check, dataclasses.replace(window, ease=KEEPING_FACTOR if is_held else 1)
                )
        serious = {each.kind for each in (*found, *held) if each.severity != "info"}
        explained = {check.kind for check in self._checks if serious & {*check.yields_to}}
        found = [
            dataclasses.replace(each, severity="info") if each.kind in explained else each
            for each in found
        ]
        lingering = {check.kind for check in self._checks if not check.is_immediate} - explained
        date = _clock.wall_time() - (self._clock() - window.now.time)
        return self._holdings.advanced(found, _telling_time(window.now), date, lingering)

    def _run(self, check: Check, window: Window) -> list[Finding]:
        try:
            return sorted(check.run(window), key=rank)[:_MOST_OF_A_KIND]
        except Exception as error:
            self._fault(check.kind, error)
            return []

    def _fault(self, part: str, error: Exception) -> None:
        log_fault(f"monitor {part}", f"the Monitor's {part} has failed", error)
        self._faults[part,] += 1


class Episode:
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
            found += map(mutes.apply, check.compare(statuses))
        except Exception as error:
            log_fault(f"compare {check.kind}", f"the check {check.kind} has failed", error)
    return found


def _telling_time(sample: Sample) -> float:
    """While training pauses for an evaluation or a save, nothing shows that a cause has gone."""
    training = sample.training
    paused = training.time["evaluation"] + training.time["checkpoint"]
    return sample.time - paused if training.workload == "training" else sample.time


def _gravest_first(findings: Mapping[Key, Finding], mutes: Mutes) -> list[Finding]:
    return sorted(
        map(mutes.apply, findings.values()),
        key=lambda each: (rank(each), -each.evidence.get("share", 0)),
    )
