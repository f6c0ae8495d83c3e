"""The rule that no large loss of time goes without a finding, and what removing a loss would gain.

A check that knows the cause of a loss gives the fix. For any other loss, the finding made here
states the share and the line.
"""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tfmetrics._diagnosis import _serving
from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import SustainedShare, Window, common_location
from tfmetrics._diagnosis.checks import _gpus, cpu_starved
from tfmetrics._types._findings import LARGE_LOSS, Finding, Location
from tfmetrics._types._formatting import duration
from tfmetrics._types._observations import Activity
from tfmetrics._types._status import Line

_SPANS = (30, 20, 12)  # the longest that fits after the first step is used
_IF_ONCE = "If this happens only once, no action is needed. Otherwise, "


class _Loss(NamedTuple):
    """How to report the time of one avoidable activity."""

    kind: str
    description: str
    advice: str
    title: str = ""  # if that of its kind would claim a cause
    may_warn: bool = True  # False if the activity's own check warns whenever it can be avoided


LOSSES: dict[Activity, _Loss] = {
    "input": _Loss(
        "input_bound",
        "Waiting for input",
        "Load the next batches while a step runs, for example with prefetch(), or do less work "
        "for each batch.",
    ),
    "python": _Loss(
        "python_bound", "Python code", "Run this line less often, or make it do less work."
    ),
    "checkpoint": _Loss(
        "checkpoint_bound",
        "Saving and loading",
        "Save and load less often. A crash then loses more work.",
    ),
    "evaluation": _Loss(
        "evaluation_bound",
        "Evaluation",
        "Evaluate less often or on less data, if you can do with fewer or noisier results.",
        may_warn=False,
    ),
    "tracing": _Loss(
        "retracing",
        "Tracing",
        "Reuse models and tf.functions, because each new one has to be traced.",
        title="Time spent tracing",
        may_warn=False,
    ),
    "compiling": _Loss(
        "recompiling",
        "Compiling",
        "Reuse models and input shapes, because each new one is compiled. A short run that uses "
        "XLA may be faster with jit_compile=False.",
        title="Time spent compiling",
        may_warn=False,
    ),
}


def unexplained(
    window: Window, checks: Iterable[Check], explained: Collection[Activity], lines: Sequence[Line]
) -> Iterator[Finding]:
    """A finding for each large loss in an activity that is not `explained`.

    `checks` are those that no blind spot prevents. `lines` is empty unless the run has ended.
    """
    if _serving.is_serving(window):  # its share of the time says nothing about its requests
        explained = {*explained, "input", "python"}
    by_kind = {check.kind: check for check in checks}
    for activity, loss in LOSSES.items():
        if activity in explained or (check := by_kind.get(loss.kind)) is None:
            continue
        if finding := _finding(window, activity, lines):
            titled = dataclasses.replace(finding, title=loss.title or check.title)
            if activity not in ("input", "python"):
                yield titled
            elif bounded := _gpus.with_gpu_cost(window, titled, LARGE_LOSS):
                yield bounded


def has_unknown_cause(finding: Finding) -> bool:
    """Whether `unexplained` has made this finding."""
    return "lost_seconds" in finding.evidence


def with_gain(finding: Finding) -> Finding:
    """Adds how much faster the job would be without the finding's share of the time."""
    if not (share := finding.evidence.get("share")):
        return finding
    speedup = 1 / max(1 - share, 0.01)
    if speedup >= 20:  # the rest is too small to be measured well
        gain = "many times as fast"
    elif speedup >= 2:
        gain = f"up to {speedup:.2g} times as fast"
    else:
        gain = f"up to {speedup - 1:.0%} faster"
    return dataclasses.replace(
        finding,
        summary=f"{finding.summary} Removing this cost would make the job {gain}.",
        evidence={**finding.evidence, "speedup": speedup},
    )


def _finding(window: Window, activity: Activity, lines: Sequence[Line]) -> Finding | None:
    recurring = window.sustained(activity, LARGE_LOSS)
    if not (found := recurring or _recent(window, activity)):
        return None
    loss, whole = LOSSES[activity], window.working_seconds if window.is_final else found.seconds
    lost = found.share * whole
    # Python that is all of the job's work, as in a script that only loads data, is no loss.
    has_computed = window.share(found.seconds, "compute", "evaluation") > 0
    may_warn = loss.may_warn and has_computed and not cpu_starved.may_be_the_cause(window)
    is_known_to_recur = recurring and not window.is_final
    finding = Finding(
        loss.kind,
        found.severity if may_warn and is_known_to_recur else "info",
        activity,
        f"{loss.description} took {found.share:.0%} of {window.period(found.seconds)} "
        f"({duration(lost)}).",
        loss.advice if is_known_to_recur else _IF_ONCE + loss.advice[0].lower() + loss.advice[1:],
        _location(window, activity, found.seconds, lines),
        {**found.evidence, "lost_seconds": lost},
    )
    return with_gain(finding) if recurring else finding


def _recent(window: Window, activity: Activity) -> SustainedShare | None:
    """A large share that has not recurred so far."""
    span = next(iter(window.elapsed_spans(_SPANS)), None)
    if span is None or window.is_final:
        return None
    share = window.share(span, activity)
    return SustainedShare(span, share, "info") if window.exceeds(share, LARGE_LOSS) else None


def _location(
    window: Window, activity: Activity, seconds: float, lines: Sequence[Line]
) -> Location | None:
    of_whole_run = next((each.location for each in lines if each.activity == activity), None)
    sampled = window.stacks(seconds, activity) or window.stacks(seconds, "compute")
    return of_whole_run or common_location(sampled) or window.now.job.location
