"""A CPU quota or other processes keep the job waiting for cores."""

from collections.abc import Iterator

from tfmetrics._diagnosis._check import Check
from tfmetrics._diagnosis._recurrence import recurs
from tfmetrics._diagnosis._window import Window
from tfmetrics._diagnosis.checks import _gpus
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import cores, duration
from tfmetrics._types._status import Point

SHARE = 0.25  # on two cores, one busy thread costs a two-thread job a third
SPANS = (30, 20, 60, 300, 900, 3600)  # all longer than another job's start-up
_LATEST_SECONDS = 6
_GPU_IDLE_SHARE = 0.1  # below this, the waiting threads still keep up with the GPU
ADVICE = {
    "quota": (
        "Raise the CPU limit of the container or cgroup, or reduce the job's CPU work, for "
        "example by decoding the data once in advance."
    ),
    "neighbours": (
        "Stop or move the other processes, or give the job dedicated cores with taskset or a "
        "Kubernetes CPU request. Until then, its timings say little about its code."
    ),
}


def may_be_the_cause(window: Window) -> bool:
    """Whether the job is short of cores right now, so other checks should not blame its code."""
    first, last = window.point_at(window.now.time - _LATEST_SECONDS), window.points[-1]
    return _share(first, last) > SHARE and _delays_ops(window, first, last)


def _run(window: Window) -> Iterator[Finding]:
    def is_starved(start: Point, end: Point) -> bool:
        return window.exceeds(_share(start, end), SHARE)

    for span in window.elapsed_spans(SPANS):
        if recurs(window.points, span, is_starved, parts=3):
            yield _finding(window, window.point_at(window.now.time - span), window.points[-1])
            return


def _finding(window: Window, first: Point, last: Point) -> Finding:
    seconds, share = last.time - first.time, _share(first, last)
    limit = cores(window.now.usage.cores)
    if _is_the_quota(first, last):
        subject, cause = "quota", f"It is throttled by its CPU quota of {limit}."
    else:
        taken = (last.neighbour_seconds - first.neighbour_seconds) / seconds
        subject, cause = (
            "neighbours",
            f"Other processes use {round(taken, 2):g} of this job's {limit}.",
        )
    # The share is an upper bound, because a waiting loader may still keep up with a device.
    summary = (
        f"The job waited for a core for up to {share:.0%} of the last {duration(seconds)}. {cause}"
    )
    evidence = {"share": share, "span_seconds": seconds}
    if _delays_ops(window, first, last):
        return Finding(CHECK.kind, "warning", subject, summary, ADVICE[subject], None, evidence)
    summary += (
        f" That leaves {cores(_available_cores(first, last))}, so the real loss may be far smaller."
    )
    return Finding(CHECK.kind, "info", subject, summary, ADVICE[subject], None, evidence)


def _is_the_quota(first: Point, last: Point) -> bool:
    return last.lost_to_quota - first.lost_to_quota > (last.starved - first.starved) / 2


def _delays_ops(window: Window, first: Point, last: Point) -> bool:
    """Whether the wait certainly slows the job down.

    A tiny op waits for a core as long as a large one, so the wait alone overstates the loss. It is
    certain only under a quota, or if fewer cores are left than one op can use.
    """
    one_op = window.now.pools.intra_op if window.now.pools else 1
    wanted = min(one_op, window.now.usage.cores)
    return _is_the_quota(first, last) or _available_cores(first, last) < (1 - SHARE) * wanted


def _available_cores(first: Point, last: Point) -> float:
    """The cores available to the job: those that it used, plus the idle ones."""
    used, spare = last.cpu_seconds - first.cpu_seconds, last.spare_seconds - first.spare_seconds
    return (used + spare) / (last.time - first.time)


def _share(before: Point, after: Point) -> float:
    seconds = after.time - before.time
    return (after.starved - before.starved) / seconds if seconds > 0 else 0.0


CHECK = Check(
    "cpu_starved",
    "Waiting for CPU",
    "TensorFlowCpuStarved",
    "A CPU quota or other processes keep the job waiting for a core.",
    _gpus.only_if_gpu_idle(_run, _GPU_IDLE_SHARE),
    yields_to=("too_many_threads",),
    explains=("compute",),
)
