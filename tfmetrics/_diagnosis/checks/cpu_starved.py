"""A quota, or other processes, keep the job from the cores that it is ready to use."""

from collections.abc import Iterator
from itertools import pairwise

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import _gpus
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import cores, duration
from tfmetrics._types._status import Point

SHARE = 0.25  # one busy thread beside two of the job's, on two cores, takes a third
SPANS = (30, 20, 60, 300, 900, 3600)  # none so short that another job's start would fill it
_LATEST_SECONDS = 6
_GPU_IDLE_SHARE = 0.1  # with less, the threads that wait still keep up with the GPU
ADVICE = {
    "quota": "Raise the CPU limit of its container or cgroup. Or give it less to do on the CPU, "
    "such as decoding that could be done once, ahead of the job.",
    "neighbours": "Stop or move the other processes, or give the job cores of its own, as with "
    "taskset or a CPU request. Until then, its times say little about its code.",
}


def may_be_the_cause(window: Window) -> bool:
    """For a check that could blame the code before this one is sure."""
    first, last = window.point_at(window.now.time - _LATEST_SECONDS), window.points[-1]
    return _share(first, last) > SHARE and _holds_up_ops(window, first, last)


def _run(window: Window) -> Iterator[Finding]:
    for bounds in window.parts(3, SPANS):
        if all(window.exceeds(_share(*pair), SHARE) for pair in pairwise(bounds)):
            yield _finding(window, bounds[0], bounds[-1])
            return


def _finding(window: Window, first: Point, last: Point) -> Finding:
    seconds, share = last.time - first.time, _share(first, last)
    if _is_the_quota(first, last):
        subject, cause = "quota", f"Its quota of {cores(window.now.usage.cores)} holds it back."
    else:
        taken = (last.neighbour_seconds - first.neighbour_seconds) / seconds
        subject, cause = "neighbours", f"Other processes use {cores(taken)} of those it may use."
    # "Up to", since a loader that waits may still keep up with a device.
    summary = f"Up to {share:.0%} of {duration(seconds)} went to waiting for a core. {cause}"
    evidence = {"share": share, "span_seconds": seconds}
    if _holds_up_ops(window, first, last):
        return Finding(CHECK.kind, "warning", subject, summary, ADVICE[subject], None, evidence)
    summary += f" They leave it {cores(_left(first, last))}, so the loss may be far smaller."
    return Finding(CHECK.kind, "info", subject, summary, ADVICE[subject], None, evidence)


def _is_the_quota(first: Point, last: Point) -> bool:
    return last.lost_to_quota - first.lost_to_quota > (last.starved - first.starved) / 2


def _holds_up_ops(window: Window, first: Point, last: Point) -> bool:
    """A wait does not tell how much work waits: a tiny op stands in line behind a large one for as
    long as a large one would. So the loss is sure only if fewer cores are left than one op
    can use, or if a quota stops all its threads."""
    one_op = window.now.pools.intra_op if window.now.pools else 1
    wanted = min(one_op, window.now.usage.cores)
    return _is_the_quota(first, last) or _left(first, last) < (1 - SHARE) * wanted


def _left(first: Point, last: Point) -> float:
    """The cores that the job has used, and those that were idle while it slept."""
    used, spare = last.cpu_seconds - first.cpu_seconds, last.spare_seconds - first.spare_seconds
    return (used + spare) / (last.time - first.time)


def _share(before: Point, after: Point) -> float:
    seconds = after.time - before.time
    return (after.starved - before.starved) / seconds if seconds > 0 else 0.0


CHECK = Check(
    "cpu_starved",
    "Short of cores",
    "TensorFlowCpuStarved",
    "A CPU quota or other processes keep the job waiting for a core.",
    _gpus.unless_hidden(_run, _GPU_IDLE_SHARE),
    yields_to=("too_many_threads",),
)
