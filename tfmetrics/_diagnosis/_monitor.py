"""Observes the process periodically, runs the checks, and keeps the history of the run."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from tfmetrics._diagnosis import _losses, _status
from tfmetrics._diagnosis._active_findings import ActiveFindings, dated, severity_rank
from tfmetrics._diagnosis._check import NO_MUTES, Check, Mutes
from tfmetrics._diagnosis._history import History
from tfmetrics._diagnosis._lines import Lines
from tfmetrics._diagnosis._runner import CheckRunner
from tfmetrics._diagnosis._status import Verdict
from tfmetrics._diagnosis._window import Window
from tfmetrics._runtime import _clock, _fork
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types import _paths
from tfmetrics._types._ending import Ending
from tfmetrics._types._findings import MIN_JUDGED_SECONDS, Finding
from tfmetrics._types._observations import JobSnapshot, Observation, never_falling
from tfmetrics._types._snapshot import Cells, Metric
from tfmetrics._types._status import Json, Run, Status
from tfmetrics._types._traffic import TrafficHistory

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
        self._runner = CheckRunner(checks, self._fault)
        self._lock = _fork.Lock()
        self._history = History()
        self._lines = Lines()
        self._traffic = TrafficHistory()
        self._started_at = _clock.wall_time() - clock()  # read once, so that time never goes back
        self._active = ActiveFindings()
        self._verdict = Verdict()
        self._failing: set[str] = set()
        self._faults: collections.Counter[tuple[str, ...]] = collections.Counter()

    @property
    def sources(self) -> Mapping[str, ObservationSource]:
        return self._sources

    def branch(
        self, clock: Callable[[], float] | None = None, /, **sources: ObservationSource
    ) -> "Monitor":
        """A new monitor with the same checks and no history, with these sources replaced."""
        return Monitor(
            self._checks, {**self._sources, **sources}, clock or self._clock, self._costly
        )

    def tick(self) -> Observation:
        """Take an observation, run all checks, and add it to the history."""
        observation = self._observe(self._sources)
        with self._lock:
            if observation.time > self._history.latest_time:
                window = self._history.window(observation)
                self._active = self._advanced(window, is_tick=True)
                self._verdict.advance(window, list(self._active.held.values()))
                self._history.keep(observation)
                self._lines.keep(observation.job)
                self._traffic.keep(_status.totals(observation, self._started_at))
        return observation

    def active(self) -> list[Finding]:
        """The findings as of the latest tick."""
        return list(self._active.held.values())

    def holds(self, kind: str) -> bool:
        """Whether a finding of this kind was active at the latest tick."""
        return any(each.kind == kind for each in self.active())

    def findings(self, mutes: Mutes = NO_MUTES) -> tuple[list[Finding], list[Finding]]:
        """The active findings and the past findings."""
        return self._now(mutes)[1:]

    def status(self, run: Run, ending: Ending | None = None, mutes: Mutes = NO_MUTES) -> Status:
        with self._lock:  # or a tick could count the latest stack samples twice
            window, active, past = self._now(mutes)
            lines = self._lines.until(window.now.job)
        if ending and window.working_seconds >= MIN_JUDGED_SECONDS:
            active = list(filter(_has_lasting_use, active))
            found = self._runner.whole_run(window, lines, active, past)
            kinds = {each.kind for each in found}
            active = [each for each in active if each.kind not in kinds]
            active += [dated(each, None, _clock.wall_time()) for each in found]
            active = _most_severe_first(active, mutes)
            past = [each for each in past if each.kind not in kinds]
        state = self._verdict.state(window, active)
        with self._lock:
            return _status.status(
                window, state, active, past, run, ending, lines, self._traffic, self._started_at
            )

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
            now = self._advanced(window, is_tick=False)
        active, past = now.held.values(), filter(_has_lasting_use, now.past.values())
        return window, _most_severe_first(active, mutes), _most_severe_first(past, mutes)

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

    def _advanced(self, window: Window, is_tick: bool) -> ActiveFindings:
        found = active = list(self._active.held.values())
        if "job" not in self._failing:  # stale figures would look like a stall
            found = self._runner.recent(window, active, is_tick)
        lingering = self._runner.lingering([*found, *active])
        date = _clock.wall_time() - (self._clock() - window.now.time)
        return self._active.advanced(found, _clearing_time(window.now), date, lingering)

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


def _has_lasting_use(finding: Finding) -> bool:
    """False for a finding that only says how one stretch went, such as a save."""
    return finding.severity != "info" or not _losses.has_unknown_cause(finding)


def _most_severe_first(findings: Iterable[Finding], mutes: Mutes) -> list[Finding]:
    return sorted(
        map(mutes.apply, findings),
        key=lambda each: (severity_rank(each), -each.evidence.get("share", 0)),
    )
