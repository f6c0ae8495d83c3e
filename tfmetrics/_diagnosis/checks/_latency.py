"""`slowing` for a service: a rise in latency, or a version that is slower than the one before."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from tfmetrics._diagnosis import _serving
from tfmetrics._diagnosis._recurrence import split
from tfmetrics._diagnosis._serving import Period
from tfmetrics._diagnosis._window import Window
from tfmetrics._types import _durations
from tfmetrics._types._durations import DurationCounts
from tfmetrics._types._events import Callee
from tfmetrics._types._findings import Finding, Severity
from tfmetrics._types._formatting import duration, rate
from tfmetrics._types._observations import Observation
from tfmetrics._types._requests import RouteCount

RATIO = 1.5  # of the medians
SERIOUS_RATIO, SERIOUS_RISE_SECONDS = 2, 0.02
RISE_SECONDS = 0.005  # a smaller one can come from the machine alone
VERSION_RATIO, SERIOUS_VERSION_RATIO = 1.25, 1.5
_SPANS = (16, 60, 280)  # the shortest with enough calls or requests is used
_ENOUGH, _ENOUGH_BEFORE = 5, 20  # in each half of it, and before it
_SAME_BATCH_SIZE = 1.2
ADVICE = {
    "model": "If the rate has risen, add workers or replicas. Otherwise look for larger inputs, or "
    "for another process on the same cores or device.",
    "python": "Look for larger requests, or for work on this line that grows over time.",
    "waiting": "Look at what this line waits for, such as a store or a lock.",
    "queue": "Requests now wait for a free worker. Add workers or replicas.",
}
ADVICE_FOR_VERSION = (
    "If that is not the expected price of the new version, go back to the old one, and compare "
    "their size and how they were exported."
)


class _Rise(NamedTuple):
    """The medians before a recent period and in it."""

    period: Period
    before: float
    now: float
    ratio: float  # the lower of those of the period's halves

    @property
    def evidence(self) -> dict[str, float]:
        return {"median_seconds": self.now, "earlier_median_seconds": self.before}


def findings(window: Window, kind: str) -> Iterator[Finding]:
    if window.now.job.workload != "inference":
        return
    if versions := list(_slower_versions(window, kind)):
        yield from versions
    elif window.now.job.requests:
        yield from _slower_routes(window, kind)
    else:
        yield from _slower_calls(window, kind)


def _slower_versions(window: Window, kind: str) -> Iterator[Finding]:
    calls = [each for each in window.now.job.calls if each.callee.version]
    calls.sort(key=lambda each: (each.callee.model, each.callee.function, each.first_began or 0))
    for old, new in pairwise(each for each in calls if each.calls >= _ENOUGH_BEFORE):
        if old.callee._replace(version=new.callee.version) != new.callee:
            continue
        if new.samples / new.calls > _SAME_BATCH_SIZE * old.samples / old.calls:
            continue
        rise = _rise(window, _durations_of(new.callee), old.durations)
        if rise and window.exceeds(rise.ratio - 1, VERSION_RATIO - 1):
            is_serious = rise.ratio > SERIOUS_VERSION_RATIO
            yield Finding(
                kind,
                "warning" if is_serious else "info",
                f"{new.callee._replace(version='')}",
                f"The median call of {new.callee} took {duration(rise.now)} in the last "
                f"{duration(rise.period.seconds)}. That is {rise.now / rise.before:.1f} times as "
                f"long as with version {old.callee.version}, which took {duration(rise.before)}.",
                ADVICE_FOR_VERSION,
                new.location,
                rise.evidence,
            )


def _slower_routes(window: Window, kind: str) -> Iterator[Finding]:
    for route in (each.route for each in window.now.job.requests if each.model):
        rise = _rise(window, _durations_of(route))
        if rise is None or not (severity := _severity(window, rise)):
            continue
        period = rise.period
        before, now = _serving.count_at(period.start, route), period.of(route)
        means = [_mean_parts(each) for each in (before, now)]
        grown = max(ADVICE, key=lambda part: means[1][part] - means[0][part])
        earlier_rate = before.requests / (period.start.time - before.first_began)
        yield Finding(
            kind,
            severity,
            route,
            f"The median request to {route} took {duration(rise.now)} in the last "
            f"{duration(period.seconds)}, up from {duration(rise.before)} before. The {grown} time "
            f"grew from {duration(means[0][grown])} to {duration(means[1][grown])} on average. The "
            f"rate is {rate(now.requests / period.seconds)} requests/s, and was "
            f"{rate(earlier_rate)}.",
            ADVICE[grown],
            _serving.line_of_part(period, route, "model" if grown == "queue" else grown),
            rise.evidence,
        )


def _slower_calls(window: Window, kind: str) -> Iterator[Finding]:
    """The calls of a loop, or of `predict` on a dataset, may simply have got more to do."""
    for call in window.now.job.calls:
        if call.is_in_loop or not call.samples:
            continue
        rise = _rise(window, _durations_of(call.callee))
        if rise is None or not (severity := _severity(window, rise)):
            continue
        before = rise.period.start.job.calls_of(call.callee)
        samples = (call.samples - before.samples) / (call.calls - before.calls)
        if samples <= _SAME_BATCH_SIZE * before.samples / before.calls:
            summary = (
                f"The median call of {call.callee} took {duration(rise.now)} in the last "
                f"{duration(rise.period.seconds)}, up from {duration(rise.before)} before."
            )
            subject, advice = str(call.callee), ADVICE["model"]
            yield Finding(kind, severity, subject, summary, advice, call.location, rise.evidence)


def _rise(
    window: Window,
    durations_at: Callable[[Observation], DurationCounts],
    baseline: DurationCounts | None = None,
) -> _Rise | None:
    """By default the baseline is all that came before, so a lasting rise becomes the new normal."""
    for span in _SPANS:
        bounds = split(window.observations, span, parts=2)
        counts = list(map(durations_at, bounds))
        halves = [_durations.since(later, earlier) for earlier, later in pairwise(counts)]
        if not halves or min(sum(each.values()) for each in halves) < _ENOUGH:
            continue
        if sum((earlier := baseline or counts[0]).values()) < _ENOUGH_BEFORE:
            return None
        before, now = _median(earlier), _median(_durations.added(halves))
        return _Rise(Period(bounds[0], bounds[-1]), before, now, min(map(_median, halves)) / before)
    return None


def _severity(window: Window, rise: _Rise) -> Severity | None:
    more = (rise.ratio - 1) * rise.before
    if not window.exceeds(rise.ratio - 1, RATIO - 1) or not window.exceeds(more, RISE_SECONDS):
        return None
    return "warning" if rise.ratio > SERIOUS_RATIO and more > SERIOUS_RISE_SECONDS else "info"


def _durations_of(key: str | Callee) -> Callable[[Observation], DurationCounts]:
    """Reads the counts of a route, or of a function."""
    if isinstance(key, str):
        return lambda observation: _serving.count_at(observation, key).durations
    return lambda observation: observation.job.calls_of(key).durations


def _median(counts: DurationCounts) -> float:
    return _durations.quantile(counts, 0.5) or 0.0


def _mean_parts(count: RouteCount) -> dict[str, float]:
    parts = count.time | {"waiting": count.waiting - count.queue, "queue": count.queue}
    return {part: max(0.0, seconds) / count.requests for part, seconds in parts.items()}
