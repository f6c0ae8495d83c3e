"""Builds a Status, including the overall state, from the monitor's history."""

import math
from collections.abc import Sequence
from typing import Literal

from tfmetrics._diagnosis import _blind_spots, _exit_summary, _serving
from tfmetrics._diagnosis._window import Window
from tfmetrics._types import _durations
from tfmetrics._types._ending import Ending, How
from tfmetrics._types._findings import EVIDENCE_SECONDS, LARGE_LOSS, Finding
from tfmetrics._types._gpus import GpuTotal
from tfmetrics._types._memory import MemoryUse
from tfmetrics._types._observations import ACTIVITIES, CallCount, Observation
from tfmetrics._types._requests import RouteCount
from tfmetrics._types._status import (
    CallTotal,
    Line,
    Machine,
    Point,
    Progress,
    RequestTotal,
    Run,
    State,
    Status,
    Steady,
)
from tfmetrics._types._traffic import Totals, TrafficHistory

_RECENT_SECONDS = 30
_RATE_SECONDS = 5  # the shortest window for a step rate
_RATE_STEPS = 10  # fewer give too rough a time for each step
_ENDED: dict[How, Literal["exit", "exception"] | None] = {
    "exit": "exit",
    "exception": "exception",
    "interrupt": "exception",
    "signal": None,
}

_IDLE_SECONDS = 2.5
_IDLE_SHARE = 0.9
_SERVICE_IDLE_SECONDS = 60  # a service counts as idle after this long without a request
_WAITING_SECONDS = 5


def status(
    window: Window,
    state: State,
    findings: Sequence[Finding],
    past: Sequence[Finding],
    run: Run,
    ending: Ending | None,
    lines: tuple[Line, ...],
    traffic: TrafficHistory,
    started_at: float,
) -> Status:
    now, last = window.now, window.points[-1]
    served = totals(now, started_at)
    timeline = _timeline(window.points)
    figures = ("step_rate", "loss", "compilations", "traces", "memory", "device_memory")
    latest = {name: timeline[name][-1] for name in (*figures, "loss_not_finite")}
    return Status(
        state="finished" if ending else state,
        ended=_ENDED[ending.how] if ending else None,
        findings=tuple(findings),
        past_findings=tuple(past),
        wall_seconds=sum(now.job.time.values()),
        time=now.job.time,
        steps=now.job.steps,
        steady=_steady(window),
        progress=_progress(window),
        traces=last.traces,
        compilations=last.compilations,
        peak_memory_bytes=now.usage.peak_bytes,
        latest=latest | {"input_wait": window.share(_RECENT_SECONDS, "input")},
        timeline=timeline,
        run=run,
        ending=ending and _exit_summary.explained(ending, window),
        memory_warning=_exit_summary.memory_warning(window),
        memory=MemoryUse.of(last.memory, last.memory_reading),
        workload=now.job.workload,
        blind_spots=tuple(_blind_spots.of(now).values()),
        calls=tuple(served.calls),
        requests=tuple(served.requests),
        requests_in_progress=now.job.requests_in_progress,
        request_lines=_serving.lines(now.job.requests),
        recent=traffic.recent(served),
        traffic=traffic.timeline(),
        lines=lines,
        profile=now.profiled.profile if now.profiled else None,
        machine=_machine(window),
        last_seen=_exit_summary.last_seen(window),
        gpus=tuple(map(GpuTotal.of, now.gpus.own)),
    )


def step_rate(points: Sequence[Point], index: int) -> float | None:
    """The steps/s at a point, measured between step ends so that long steps are accurate too."""
    now = points[index]
    if not now.steps:
        return None
    earlier = None
    for position in range(index - 1, -1, -1):
        if not points[position].steps:
            break
        if points[position].steps < now.steps:
            earlier = points[position]
            if now.last_step - earlier.last_step >= _RATE_SECONDS:
                break
        elif index - position > 150:  # no step for a long time
            return 0.0
    if earlier is None or now.last_step <= earlier.last_step:
        return None
    between = (now.last_step - earlier.last_step) / (now.steps - earlier.steps)
    # Keras reports several steps at once, so compare with the time between reports.
    is_waiting = now.time - now.last_step > max(
        1.5 * (now.last_step - earlier.last_step), 2 * between
    )
    return 0.0 if is_waiting else 1 / between


def totals(now: Observation, started_at: float) -> Totals:
    """`started_at` is the Unix time at which the process started."""
    calls = [_call_total(each, started_at) for each in now.job.calls]
    requests = [_request_total(each, started_at) for each in now.job.requests if each.requests]
    return Totals(started_at + now.time, calls, requests)


def _request_total(count: RouteCount, started_at: float) -> RequestTotal:
    period = count.last_ended - count.first_began
    return RequestTotal(
        route=count.route,
        count=count.requests,
        errors=count.errors,
        seconds=count.seconds,
        median_seconds=_durations.quantile(count.durations, 0.5),
        p99_seconds=_durations.quantile(count.durations, 0.99),
        time=count.time,
        per_second=count.requests / period if count.requests > 1 and period else None,
        first_at=started_at + count.first_began,
        last_at=started_at + count.last_ended,
        latest_error=count.latest_error,
        durations=count.durations,
    )


def _call_total(count: CallCount, started_at: float) -> CallTotal:
    return CallTotal(
        **count.callee._asdict(),
        count=count.calls,
        errors=count.errors,
        seconds=count.seconds,
        per_second=count.per_second,
        median_seconds=count.median_seconds,
        p99_seconds=count.p99_seconds,
        first_call_seconds=count.first_began,
        last_at=started_at + count.last_used,
        durations=count.durations,
        latest_error=count.latest_error,
        location=count.location,
    )


def _steady(window: Window) -> Steady | None:
    """The totals after warm-up.

    They end at a step, because freeing an iterator can take TensorFlow as long as the loop did.
    """
    first, last = window.now.job.warm_up, window.now.job.stepped
    if not first or not last or not (steps := last.steps["train"] - first.steps["train"]):
        return None
    kept = [each for each in ACTIVITIES if each not in ("startup", "idle")]
    spent: dict[str, float] = {each: max(0.0, last.time[each] - first.time[each]) for each in kept}
    rows = window.now.job.rows_per_step
    return Steady(steps, spent, sum(first.time.values()), rows and rows * steps)


def _machine(window: Window) -> Machine | None:
    usage, job = window.now.usage, window.now.job
    if not usage.cores:
        return None
    began = sum(job.warm_up.time.values()) if job.warm_up else job.started
    first = window.point_at(window.now.time if began is None else began)
    last = window.point_at(max(job.last_step, job.last_call))
    seconds = last.time - first.time - (last.breakdown["idle"] - first.breakdown["idle"])
    if seconds <= 0:
        return Machine(usage.cores, usage.limit_bytes, None, None)
    used = min(usage.cores, (last.cpu_seconds - first.cpu_seconds) / seconds)
    starved = min(1.0, (last.starved - first.starved) / seconds)
    is_wait_known = usage.wait_seconds is not None
    return Machine(usage.cores, usage.limit_bytes, used, starved if is_wait_known else None)


def _progress(window: Window) -> Progress | None:
    job = window.now.job
    total = _exit_summary.real_total(job.total)
    if total is None or job.done > total:
        return None
    first = next((each for each in window.observations if each.job.done > 0), window.now)
    is_same_loop = job.done > first.job.done and first.job.total == total
    if is_same_loop and all(each.job.done <= job.done for each in window.observations):
        return Progress(job.done, total, (total - job.done) * _seconds_per_step(window, first))
    rate = step_rate(window.points, len(window.points) - 1) if job.steps.get("train") else None
    left_now = (total - job.done) / rate if rate else None
    return Progress(job.done, total, left_now)


def _seconds_per_step(window: Window, first: Observation) -> float:
    """Steps count at their recent speed, and evaluations and saves at their mean since `first`."""

    def pauses(observation: Observation) -> float:
        job = observation.job
        between_epochs = job.evaluation_input + job.input_setup
        return job.time["evaluation"] + job.time["checkpoint"] + between_epochs

    now, recent = window.now, window.last(_RECENT_SECONDS)[0]
    if recent.time < first.time or now.job.done - recent.job.done < _RATE_STEPS:
        recent = first
    stepping = now.time - recent.time - (pauses(now) - pauses(recent))
    pausing = (pauses(now) - pauses(first)) / (now.job.done - first.job.done)
    return max(0.0, stepping) / (now.job.done - recent.job.done) + pausing


def _timeline(points: Sequence[Point]) -> dict[str, tuple[float | None, ...]]:
    """The points as columns. Counts are cumulative, as are the seconds of each activity."""
    columns: dict[str, list[float | None]] = {
        "time": [round(each.time, 2) for each in points],
        **{name: [round(each.breakdown[name], 2) for each in points] for name in ACTIVITIES},
        "starved": [round(each.starved, 2) for each in points],
        "step_rate": [_rounded(step_rate(points, index)) for index in range(len(points))],
        "loss": [_rounded(each.loss) for each in points],
        "loss_not_finite": [int(not math.isfinite(each.loss or 0)) for each in points],
    }
    for name in ("steps", "traces", "compilations", "memory", "device_memory", "epoch", "saves"):
        columns[name] = [getattr(each, name) for each in points]
    uses = [MemoryUse.of(each.memory, each.memory_reading) for each in points]
    for name in ("heap_in_use", "heap_free", "children"):
        columns[name] = [getattr(each, name) for each in uses]
    return {name: tuple(values) for name, values in columns.items()}


def _rounded(value: float | None) -> float | None:
    return float(f"{value:.5g}") if value is not None and math.isfinite(value) else None


class Verdict:
    """Decides the overall state of a job. A job is in the state "too_early" at most once."""

    def __init__(self) -> None:
        self._has_evidence = False
        self._has_left_too_early = False
        self._latest: State = "starting"

    def advance(self, window: Window, findings: Sequence[Finding]) -> None:
        """Update at a tick. This is the only method that changes the verdict's memory."""
        if window.now.job.started is not None and not _is_idle(window):
            is_conclusive = _has_problem(findings) or not _is_unsure(window)
            self._has_evidence |= is_conclusive
        before, self._latest = self._latest, self.state(window, findings)
        has_just_left = before == "too_early" and self._latest != "too_early"
        if has_just_left or self._latest == "problem":
            self._has_left_too_early = True

    def state(self, window: Window, findings: Sequence[Finding]) -> State:
        if _has_problem(findings):
            return "problem"
        if window.now.job.started is None:
            # A server's parent does no work, and would keep the whole group at "starting".
            return "idle" if window.now.has_workers else "starting"
        if _is_idle(window):
            return "idle"
        if self._has_evidence:
            return "healthy"
        return "starting" if self._has_left_too_early else "too_early"


def _has_problem(findings: Sequence[Finding]) -> bool:
    return any(finding.severity != "info" for finding in findings)


def _is_idle(window: Window) -> bool:
    job = window.now.job
    last_served = max([job.last_call, *(each.last_ended for each in job.requests)])
    if job.workload == "inference" and window.now.time - last_served < _SERVICE_IDLE_SECONDS:
        return False
    return window.share(_IDLE_SECONDS, "idle") > _IDLE_SHARE


def _is_unsure(window: Window) -> bool:
    """Whether a problem could exist that no check has had time to confirm."""
    job = window.now.job
    is_young = window.now.time - (job.started or 0) < EVIDENCE_SECONDS
    stall = job.stall
    is_waiting = bool(stall.place) and stall.seconds > max(_WAITING_SECONDS, 2 * stall.longest)
    has_no_step = job.workload == "training" and not any(job.steps.values())
    lost = window.share(_RECENT_SECONDS / 2, "tracing", "compiling")
    lost += 0 if _serving.is_serving(window) else window.input_wait_share(_RECENT_SECONDS)
    return is_young or is_waiting or has_no_step or lost > LARGE_LOSS
