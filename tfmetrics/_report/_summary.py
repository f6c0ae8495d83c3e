"""The parts of a run's summary: its costliest lines, its calls and its findings."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from tfmetrics._report import _wording
from tfmetrics._types import _formatting
from tfmetrics._types._findings import SEVERITIES, Finding, Location
from tfmetrics._types._formatting import duration

_MOST_INFOS, _MOST_CALLEES = 3, 5

_NOTABLE = 0.2  # of the run; an activity that takes more is worth a line of the summary


class _CallFigures(Protocol):
    @property
    def count(self) -> int: ...

    @property
    def errors(self) -> int: ...


def call_line(
    name: str,
    count: int,
    errors: int,
    per_second: float | None,
    median: Sequence[float | None],
    p99: Sequence[float | None],
) -> str:
    """A percentile is one figure, or the ends of a range."""
    figures = [f"{_formatting.counted(errors, 'error')} in {count:,}"]
    if per_second:
        figures.insert(0, f"{_formatting.rate(per_second)} calls a second")
    for title, ends in ("median", median), ("99th percentile", p99):
        if told := [
            _formatting.duration(float(f"{each:.2g}")) for each in ends if each is not None
        ]:
            figures.append(f"{title} about {' to '.join(dict.fromkeys(told))}")
    return f"{name}: {', '.join(figures)}."


def busiest(calls: Iterable[_CallFigures]) -> Iterator[str]:
    ranked = sorted(calls, key=lambda each: -each.count)
    yield from map(str, ranked[:_MOST_CALLEES])
    if rest := ranked[_MOST_CALLEES:]:
        errors = _formatting.counted(sum(each.errors for each in rest), "error")
        yield f"And {_formatting.counted(len(rest), 'more function')}, with {errors}."


def without_findings(blind_spots: Collection[str]) -> str:
    return _wording.NOTHING_SEEN if blind_spots else "There were no findings."


def finding_lines(findings: Iterable[Finding], cleared: Container[Finding] = ()) -> Iterator[str]:
    ranked = sorted(findings, key=lambda each: SEVERITIES.index(each.severity))
    serious = sum(each.severity != "info" for each in ranked)
    for each in ranked[: serious + _MOST_INFOS]:
        note = ", has cleared" if each in cleared else ""
        place = f" at {each.location}" if each.location else ""
        yield f"{each.kind} ({each.severity}{note}){place}: {each.summary}"
        yield f"  {each.advice}"
    if rest := ranked[serious + _MOST_INFOS :]:
        yield f"And {len(rest)} more of severity info."


def blind_spot_lines(blind_spots: Iterable[str]) -> Iterator[str]:
    return (f"Blind spot: {each}" for each in blind_spots)


@dataclass(frozen=True, slots=True)
class Line:
    location: Location
    code: str
    activity: str
    seconds: float
    callers: tuple[Location, ...] = ()  # by which it was mostly reached, the nearest first


def sentences(lines: Sequence[Line], time: Mapping[str, float]) -> Iterator[str]:
    """The top line of each large activity. That of compute would only be the step's."""
    for activity, seconds in sorted(time.items(), key=lambda item: -item[1]):
        top = next((each for each in lines if each.activity == activity), None)
        if top and activity != "compute" and seconds > _NOTABLE * sum(time.values()):
            code = f": {top.code}" if top.code else "."
            spent = f"{duration(top.seconds)} of {duration(seconds)}"
            yield f"The top line of {activity}, with {spent}, is {top.location}{code}"
