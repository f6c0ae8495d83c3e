"""The user's lines that took most time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tfmetrics._model._findings import Location
from tfmetrics._model._wording import duration

_NOTABLE = 0.2  # of the run; an activity that takes more is worth a line of the summary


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
