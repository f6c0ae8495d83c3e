"""Judges the summed calls and requests of all workers.

A worker that is recycled within seconds never has the evidence for a finding of its own.
"""

import dataclasses
from collections.abc import Sequence

from tfmetrics._diagnosis._active_findings import HYSTERESIS
from tfmetrics._diagnosis._check import Check, Mutes
from tfmetrics._runtime._faults import log_fault
from tfmetrics._types._error_counts import ErrorCount
from tfmetrics._types._findings import Finding
from tfmetrics._types._status import CallTotal, RequestTotal


def judge_errors(
    checks: Sequence[Check],
    mutes: Mutes,
    now: CallTotal | RequestTotal,
    counts: Sequence[ErrorCount],
    active: Sequence[Finding],
) -> list[Finding]:
    """The findings for one function or route."""
    found: list[Finding] = []
    for check in checks:
        hysteresis = HYSTERESIS if any(each.kind == check.kind for each in active) else 1
        try:
            if finding := check.over_workers(now, counts, hysteresis):
                found.append(mutes.apply(dataclasses.replace(finding, title=check.title)))
        except Exception as error:
            log_fault(f"all workers {check.kind}", f"the {check.kind} check failed", error)
    return found
