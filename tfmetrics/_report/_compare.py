"""`tfmetrics compare`: what changed between the reports of two runs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tfmetrics._report import _files
from tfmetrics._report._compare_memory import MemoryComparison, MemoryFigures, memory_of
from tfmetrics._report._compare_rows import (
    Change,
    PartComparison,
    Parts,
    amount,
    changes,
    heading,
    parts_of,
    row,
)
from tfmetrics._report._compare_service import (
    MIN_CALLS,
    ServedByKey,
    ServedComparison,
    calls_of,
    requests_of,
)
from tfmetrics._report._summary import finding_name
from tfmetrics._types._errors import ConfigError
from tfmetrics._types._formatting import cores, duration, rate

_NOTABLE_SHARE = 0.02  # of the time; background tasks on an idle machine take less
_NOTABLE_OUTSIDE = 0.05  # of the wall time
_MAX_STARVED = 0.99
_WHOLE_RUN = ("wall_seconds", "traces", "compilations", "peak_memory_bytes")


@dataclass(frozen=True)
class MachineFigures:
    """The cores that a run could use and did use, and the share of time it waited for one."""

    cores: float
    used: float
    starved: float | None


def machine_of(report: dict[str, Any]) -> MachineFigures | None:
    if not (machine := report.get("machine")):  # older reports lack it
        return None
    starved = machine["starved_share"]
    return MachineFigures(
        amount(machine["cores"]),
        amount(machine["cores_used"] or 0),
        None if starved is None else min(amount(starved), _MAX_STARVED),
    )


@dataclass(frozen=True)
class CpuShortage:
    """One run had less CPU than the other, which can explain a slowdown."""

    run: str  # "old" or "new"
    factor: float  # the slowdown that the shortage can explain
    reason: str

    def as_json(self) -> dict[str, Any]:
        return {"run": self.run, "percent": (self.factor - 1) * 100, "reason": self.reason}

    def __str__(self) -> str:
        effect = (
            "--fail-over allows for this" if self.run == "new" else "this may hide a regression"
        )
        return (
            f"The {self.run} run had less CPU: {self.reason}. That alone can make it "
            f"take {self.factor - 1:.0%} more time, and {effect}."
        )


def cpu_shortage(old: MachineFigures | None, new: MachineFigures | None) -> CpuShortage | None:
    """Returns the largest shortage. They are not multiplied, since a quota causes both kinds."""
    if not old or not new:
        return None
    found = [*_shortages("new", new, old), *_shortages("old", old, new)]
    return max(found, key=lambda each: each.factor, default=None)


def _shortages(name: str, run: MachineFigures, other: MachineFigures) -> list[CpuShortage]:
    found = []
    if 0 < run.cores < min(other.cores, other.used):
        reason = f"it was limited to {cores(run.cores)}, and the other used {cores(other.used)}"
        found.append(CpuShortage(name, other.used / run.cores, reason))
    if run.starved and other.starved is not None and run.starved > other.starved + _NOTABLE_SHARE:
        reason = (
            f"it waited for a core for {run.starved:.0%} of its time, and the other for "
            f"{other.starved:.0%}"
        )
        # More work also waits more, such as for an unchanged quota. The same work with less CPU
        # uses fewer cores, in proportion to its slowdown.
        fewer_cores = other.used / run.used if run.used else math.inf
        factor = min((1 - other.starved) / (1 - run.starved), fewer_cores)
        if factor > 1 + _NOTABLE_SHARE:
            found.append(CpuShortage(name, factor, reason))
    return found


@dataclass(frozen=True)
class SavedRun:
    """The figures of one report that are compared."""

    path: str
    per_step: dict[str, float]  # seconds by activity; empty without two training steps
    requests: ServedByKey  # these two are empty unless the workload is inference
    calls: ServedByKey
    memory: MemoryFigures
    parts: Parts
    totals: dict[str, float]
    findings: dict[
        tuple[str, str], dict[str, Any]
    ]  # warnings and critical findings of the whole run
    is_finished: bool
    machine: MachineFigures | None

    @classmethod
    def read(cls, path: str) -> "SavedRun":
        report = _files.read(path)
        try:
            return cls._of(path, report)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise ConfigError(f"{path} is a damaged report: {error!r}") from None

    @classmethod
    def _of(cls, path: str, report: dict[str, Any]) -> "SavedRun":
        steady = report["steady"]
        ending = report.get("ending") or {}  # reports of version 0.1 lack it
        spent = steady["time"] if steady else {}
        totals = {
            "startup_seconds": steady["startup_seconds"] if steady else report["time"]["startup"],
            **{name: report[name] for name in _WHOLE_RUN},
        }
        if steady:
            in_steps = steady["startup_seconds"] + sum(spent.values())
            totals["outside_steps_seconds"] = max(0.0, report["wall_seconds"] - in_steps)
        findings = {
            (str(each["kind"]), str(each["subject"])): {**each, "summary": str(each["summary"])}
            for each in [*report["past_findings"], *report["findings"]]
            if each["severity"] != "info"
        }
        per_step = {name: amount(seconds / steady["steps"]) for name, seconds in spent.items()}
        if steady and steady.get("rows"):
            totals["rows_per_second"] = steady["rows"] / sum(spent.values())
        return cls(
            path,
            per_step,
            requests_of(report),
            calls_of(report),
            memory_of(report),
            parts_of(report, per_step),
            {name: amount(total) for name, total in totals.items()},
            findings,
            report["ended"] == "exit" and ending.get("outcome") != "failure",
            machine_of(report),
        )


class Comparison:
    """The differences between two runs, as text or as JSON."""

    def __init__(self, old: SavedRun, new: SavedRun) -> None:
        self._runs = old, new
        served = ("requests", old.requests, new.requests), ("calls", old.calls, new.calls)
        self.served = [ServedComparison(*each) for each in served if all(each)]
        self.memory = MemoryComparison(old.memory, new.memory)
        self.step: Change | None = None
        self.activities: list[Change] = []
        if all(sum(run.per_step.values()) for run in self._runs):
            self.step = Change("step", sum(old.per_step.values()), sum(new.per_step.values()))
            self.activities = [
                Change(name, old.per_step.get(name, 0.0), new.per_step.get(name, 0.0))
                for name in old.per_step | new.per_step
            ]
        self.activities.sort(key=lambda each: -abs(each.new - each.old))
        self.parts = PartComparison(old.parts, new.parts, "call" if self.served else "step")
        self.totals = changes(old.totals, new.totals)
        self.totals.sort(key=lambda each: -abs(math.inf if each.percent is None else each.percent))
        self.new_findings = [each for key, each in new.findings.items() if key not in old.findings]
        self.resolved_findings = [
            each for key, each in old.findings.items() if key not in new.findings
        ]
        self.shortage = cpu_shortage(old.machine, new.machine)

    def slower_by_over(self, percent: float) -> list[str]:
        """Returns which of "steps", "requests" and "calls" have slowed by more than this."""
        if self.shortage and self.shortage.run == "new":
            percent = (100 + percent) * self.shortage.factor - 100
        if self.served:
            if worst := {n.things: max(n.slowdowns()) for n in self.served if n.slowdowns()}:
                return [things for things, slowdown in worst.items() if slowdown > percent]
            raise ConfigError(
                f"--fail-over cannot be checked: no function has {MIN_CALLS} calls in both runs, "
                "and no route has as many requests."
            )
        if self.step is None:
            raise ConfigError(f"--fail-over cannot be checked: {self._why_no_step()}")
        return ["steps"] if (self.step.percent or 0) > percent else []

    def as_json(self) -> dict[str, Any]:
        return {
            "step": self.step and self.step.as_json(),
            "activities": [each.as_json() for each in self.activities],
            "requests": [],
            "calls": [],
            **{each.things: each.as_json() for each in self.served},
            "memory": self.memory.as_json(),
            **self.parts.as_json(),
            "totals": [each.as_json() for each in self.totals],
            "findings_that_came": self.new_findings,
            "findings_that_went": self.resolved_findings,
            "less_of_the_machine": self.shortage and self.shortage.as_json(),
        }

    def lines(self) -> Iterator[str]:
        if self.served:
            tables = "\n".join(line for each in self.served for line in each.lines())
            yield from tables.rstrip().splitlines()
            if bool(self._runs[0].requests) != bool(self._runs[1].requests):
                yield "\nOnly one run has figures of requests, so only the calls are compared."
        elif self.step is None:
            yield f"Steps cannot be compared: {self._why_no_step()}"
        else:
            percent, old, new = self.step.percent or 0, self.step.old, self.step.new
            yield (
                f"A step took {duration(old)} and now takes {duration(new)}: "
                f"{abs(percent):.1f}% {'more' if percent >= 0 else 'less'} time."
            )
            yield from self._whole_run_sentences()
            yield f"\n{heading('Time per step')}"
            for each in self.activities:
                if max(each.old, each.new) > min(old, new) / 1000:
                    yield row(each.name, each, duration, each.in_time())
        yield from self.parts.lines()
        yield f"\n{heading('Whole run')}"
        for each in self.totals:
            if each.name != "peak_memory_bytes":  # the memory table has it
                title, shown = _TOTALS.get(each.name, (each.name, "{:,.0f}".format))
                yield row(title, each, shown, each.in_percent())
        yield from self.memory.lines()
        for title, findings in (("New", self.new_findings), ("Resolved", self.resolved_findings)):
            if findings:
                yield f"\n{title} findings"
                yield from (f"  {finding_name(each)}: {each['summary']}" for each in findings)
        if self.shortage:
            yield f"\n{self.shortage}"
        for run in self._runs:
            if not run.is_finished:
                yield f"\nThe run in {run.path} failed, was killed or was still running."

    def _whole_run_sentences(self) -> Iterator[str]:
        """The time per step says nothing of the time that is lost after the last step."""
        old, new = (run.totals for run in self._runs)
        wall, outside = "wall_seconds", "outside_steps_seconds"
        yield f"The whole run took {duration(old[wall])} and now takes {duration(new[wall])}."
        if abs(new[outside] - old[outside]) > _NOTABLE_OUTSIDE * old[wall]:
            yield (
                "The time after the last step, or idle between loops, was "
                f"{duration(old[outside])} and is now {duration(new[outside])}."
            )

    def _why_no_step(self) -> str:
        path = next(run.path for run in self._runs if not sum(run.per_step.values()))
        return f"{path} has fewer than two training steps."


_TOTALS: dict[str, tuple[str, Callable[[float], str]]] = {
    "wall_seconds": ("wall time", duration),
    "startup_seconds": ("startup", duration),
    "outside_steps_seconds": ("outside steps", duration),
    "rows_per_second": ("samples/s", rate),
}
