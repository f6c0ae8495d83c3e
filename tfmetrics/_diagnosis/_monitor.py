"""Samples a process on its own clock, runs the checks, and remembers the run."""

import collections
import dataclasses
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

from tfmetrics._diagnosis import _status
from tfmetrics._diagnosis._check import Check, Timeline
from tfmetrics._diagnosis._memory import Memory
from tfmetrics._diagnosis._mutes import NO_MUTES, Mutes
from tfmetrics._diagnosis._window import Window
from tfmetrics._host import _fork, _source_code
from tfmetrics._host._faults import describe, warn_once
from tfmetrics._model import _paths
from tfmetrics._model._ending import Ending
from tfmetrics._model._findings import SEVERITIES, Finding
from tfmetrics._model._samples import Sample
from tfmetrics._model._snapshot import Cells, Metric
from tfmetrics._model._status import Run, Status

PERIOD_SECONDS = 2
_MOST_OF_A_KIND = 5
_MOST_PAST = 50
_LONGEST_CODE = 200

# Given the time of the sample before, it returns the field of a Sample that it is named for.
Source: TypeAlias = Callable[[float], Any]
_Held: TypeAlias = dict[tuple[str, str], Finding]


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
        self.reset()

    def reset(self) -> None:
        self._memory = Memory()
        self._held: _Held = {}
        self._past: _Held = {}
        self._faults: collections.Counter[tuple[str, ...]] = collections.Counter()

    def branch(self, **sources: Source) -> "Monitor":
        """One with the same checks that has seen nothing, and with these sources."""
        return Monitor(self._checks, {**self._sources, **sources}, self._clock, self._costly)

    def tick(self) -> Sample:
        sample = self._sample(self._sources)
        with self._lock:
            if sample.time > self._memory.latest_time:
                window = self._memory.window(sample)
                self._held, self._past = self._advanced(window)
                self._memory.keep(sample)
        return sample

    def findings(self, mutes: Mutes = NO_MUTES) -> tuple[list[Finding], list[Finding]]:
        """Those that hold now, and those that held earlier."""
        return self._now(mutes)[1:]

    def compare(self, timelines: Mapping[str, Timeline], mutes: Mutes = NO_MUTES) -> list[Finding]:
        """The findings about other processes, among each other."""
        found: list[Finding] = []
        for check in self._checks:
            try:
                found += map(mutes.apply, check.compare(timelines))
            except Exception as error:
                self._fault(check.kind, error)
        return found

    def status(self, run: Run, ending: Ending | None = None, mutes: Mutes = NO_MUTES) -> Status:
        return _status.status(*self._now(mutes), run, ending)

    def metrics(self, mutes: Mutes = NO_MUTES) -> list[Metric]:
        """As of the latest tick."""
        active: Cells = {
            (each.kind, each.severity, each.subject): 1
            for each in map(mutes.apply, self._held.values())
        }
        return [
            Metric(
                _paths.FINDING_ACTIVE,
                _paths.FINDING_HELP,
                "gauge",
                "int",
                ("kind", "severity", "subject"),
                active,
            ),
            Metric(
                "/tfmetrics/monitor_faults",
                "Times that a check or a source of the Monitor has failed.",
                "cumulative",
                "int",
                ("part",),
                dict(self._faults),
            ),
        ]

    def _now(self, mutes: Mutes) -> tuple[Window, list[Finding], list[Finding]]:
        with self._lock:
            fresh = self._sample([name for name in self._sources if name not in self._costly])
            window = self._memory.window(fresh)
            held, past = self._advanced(window)
        return window, _gravest_first(held, mutes), _gravest_first(past, mutes)

    def _sample(self, names: Collection[str]) -> Sample:
        since, fields = self._memory.latest_time, {}
        for name in sorted(names, key=lambda name: name not in self._costly):
            try:
                fields[name] = self._sources[name](since)
            except Exception as error:
                self._fault(name, error)
        return Sample(self._clock(), **fields)

    def _advanced(self, window: Window) -> tuple[_Held, _Held]:
        now = time.time() - (self._clock() - window.now.time)
        found = {(each.kind, each.subject): each for each in self._run_checks(window)}
        gone = {key: each for key, each in self._held.items() if key not in found}
        held, past = {}, dict(self._past)
        for key, finding in found.items():
            # With more evidence, a finding may name a better subject. It is still the same one.
            renamed = next((old for old in gone if old[0] == key[0]), None)
            earlier = self._held.get(key) or (gone.pop(renamed) if renamed else None)
            location = finding.location or (earlier.location if earlier else None)
            held[key] = dataclasses.replace(
                finding,
                location=location,
                first_seen=earlier.first_seen if earlier else now,
                last_seen=now,
                code=_source_code.line(location.file, location.line)[:_LONGEST_CODE]
                if location
                else "",
            )
            if earlier and _rank(earlier) < _rank(finding):
                gone[key] = earlier  # so that the run's record keeps its worst
        for key, finding in gone.items():
            kept = past.pop(key, finding)
            worst = finding if _rank(finding) <= _rank(kept) else kept
            past[key] = dataclasses.replace(worst, first_seen=kept.first_seen)
        for key in [key for key in past if key in held and _rank(held[key]) <= _rank(past[key])]:
            held[key] = dataclasses.replace(held[key], first_seen=past.pop(key).first_seen)
        while len(past) > _MOST_PAST:
            del past[max(past, key=lambda key: _rank(past[key]))]
        return held, past

    def _run_checks(self, window: Window) -> list[Finding]:
        by_check = []
        for check in self._checks:
            try:
                found = sorted(check.run(window), key=_rank)
                by_check.append((check, found[:_MOST_OF_A_KIND]))
            except Exception as error:
                self._fault(check.kind, error)
        serious = {each.kind for _, found in by_check for each in found if each.severity != "info"}
        return [
            each
            if serious.isdisjoint(check.yields_to)
            else dataclasses.replace(each, severity="info")
            for check, found in by_check
            for each in found
        ]

    def _fault(self, part: str, error: Exception) -> None:
        self._faults[part,] += 1
        warn_once(f"monitor {part}", f"the Monitor's {part} has failed: {describe(error)}")


def _rank(finding: Finding) -> int:
    return SEVERITIES.index(finding.severity)


def _gravest_first(findings: _Held, mutes: Mutes) -> list[Finding]:
    return sorted(
        map(mutes.apply, findings.values()),
        key=lambda each: (_rank(each), -each.evidence.get("share", 0)),
    )
