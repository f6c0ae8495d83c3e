"""Runs the checks on a window, and completes and reconciles their findings."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Sequence

from tfmetrics._diagnosis import _blind_spots, _losses
from tfmetrics._diagnosis._active_findings import HYSTERESIS, severity_rank
from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._types._findings import Finding
from tfmetrics._types._status import Line

_MAX_PER_KIND = 5


class CheckRunner:
    """It keeps no state. A check that raises is passed to `on_fault`, and finds nothing."""

    def __init__(self, checks: Sequence[Check], on_fault: Callable[[str, Exception], None]) -> None:
        self._checks, self._on_fault = {check.kind: check for check in checks}, on_fault

    def recent(self, window: Window, active: Collection[Finding], is_tick: bool) -> list[Finding]:
        """Between ticks only the immediate checks run, and the other findings are carried over."""
        due = {kind for kind, check in self._checks.items() if is_tick or check.is_immediate}
        found = [each for each in active if each.kind not in due]
        with_cause = [each for each in active if not _losses.has_unknown_cause(each)]
        for check in self._able(window):
            if check.kind in due:
                is_active = any(each.kind == check.kind for each in with_cause)
                hysteresis = HYSTERESIS if is_active else 1
                found += self._run(check, dataclasses.replace(window, hysteresis=hysteresis))
        if is_tick:
            found += self._unexplained(window, [*found, *with_cause])
        return self._reconciled(found, active)

    def whole_run(
        self,
        window: Window,
        lines: Sequence[Line],
        active: Collection[Finding],
        past: Collection[Finding],
    ) -> list[Finding]:
        """The losses of a run that has ended, apart from those that it has been warned of."""
        window = dataclasses.replace(window, is_final=True)
        warnings = [each for each in (*active, *past) if each.severity != "info"]
        settled = {activity for each in warnings for activity in self._checks[each.kind].explains}
        found = []
        # Causes can be found only while the observations reach back to the start.
        if window.observations[0].time <= (window.now.job.started or 0):
            for check in self._able(window):
                if not settled.issuperset(check.explains):
                    found += self._run(check, window)
        found += self._unexplained(window, [*found, *active, *warnings], lines)
        return self._reconciled(found, warnings)

    def lingering(self, findings: Iterable[Finding]) -> set[str]:
        """The kinds that stay for a while after they were last found."""
        slow = {kind for kind, check in self._checks.items() if not check.is_immediate}
        return slow - self._yielding_to(findings)

    def _able(self, window: Window) -> list[Check]:
        blind = _blind_spots.of(window.now).keys()
        return [check for check in self._checks.values() if blind.isdisjoint(check.needs)]

    def _run(self, check: Check, window: Window) -> list[Finding]:
        try:
            found = sorted(check.run(window), key=severity_rank)[:_MAX_PER_KIND]
            found = [_losses.with_gain(each) if check.explains else each for each in found]
            return [dataclasses.replace(each, title=check.title) for each in found]
        except Exception as error:
            self._on_fault(check.kind, error)
            return []

    def _unexplained(
        self, window: Window, findings: Collection[Finding], lines: Sequence[Line] = ()
    ) -> list[Finding]:
        explained = {activity for each in findings for activity in self._checks[each.kind].explains}
        try:
            return list(_losses.unexplained(window, self._able(window), explained, lines))
        except Exception as error:
            self._on_fault("losses", error)
            return []

    def _reconciled(self, found: list[Finding], earlier: Iterable[Finding]) -> list[Finding]:
        yielding = self._yielding_to([*found, *earlier])
        return [
            dataclasses.replace(each, severity="info") if each.kind in yielding else each
            for each in found
        ]

    def _yielding_to(self, findings: Iterable[Finding]) -> set[str]:
        """The kinds that are only info beside these findings."""
        serious = {each.kind for each in findings if each.severity != "info"}
        return {kind for kind, check in self._checks.items() if serious & {*check.yields_to}}
