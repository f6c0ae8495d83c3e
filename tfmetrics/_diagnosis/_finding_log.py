"""Says when a finding begins and when it clears."""

from collections.abc import Iterable, Iterator

from tfmetrics._diagnosis._active_findings import FindingKey
from tfmetrics._types._findings import Finding
from tfmetrics._types._formatting import duration


class FindingLog:
    """Follows the findings that are more than info."""

    def __init__(self) -> None:
        self._logged: dict[FindingKey, Finding] = {}

    def changes(self, findings: Iterable[Finding]) -> Iterator[str]:
        """A line for each that is new, has changed its severity, or has gone."""
        active = {(each.kind, each.subject): each for each in findings if each.severity != "info"}
        before, self._logged = self._logged, active
        for key, each in before.items():
            if key not in active:
                lasted = duration(each.last_seen - each.first_seen)
                yield f"Cleared: {each.title} ({each.kind}) for {each.subject}, after {lasted}."
        for key, each in active.items():
            if key not in before or before[key].severity != each.severity:
                yield f"Found: {each}"
