"""Tracks which findings are active, with hysteresis so that they do not flap."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from tfmetrics._introspection import _source_code
from tfmetrics._types._findings import SEVERITIES, Finding

# While a finding is active, the thresholds of its check are multiplied by this.
HYSTERESIS = 0.6
# A finding clears or is downgraded after it has been absent for this long, or for half of the
# window in which it was found if that is longer.
CLEARING_SECONDS = 24
_MAX_PAST = 50

FindingKey: TypeAlias = tuple[str, str]  # kind and subject


@dataclass(frozen=True)
class ActiveFindings:
    """The findings that are active (`held`), and those that have cleared (`past`)."""

    held: Mapping[FindingKey, Finding] = field(default_factory=dict)
    past: Mapping[FindingKey, Finding] = field(default_factory=dict)
    # When each active finding was last found at its current severity.
    confirmed: Mapping[FindingKey, float] = field(default_factory=dict)

    def advanced(
        self, findings: Iterable[Finding], age: float, now: float, lingering: Collection[str]
    ) -> "ActiveFindings":
        """Return the state after a round of checks.

        `age` is the clock for clearing findings, and `now` is Unix time. Kinds that are not in
        `lingering` clear as soon as they are no longer found.
        """
        found = {(each.kind, each.subject): each for each in findings}
        gone = {key: each for key, each in self.held.items() if key not in found}
        active, confirmed = {}, {}

        def lingers(key: FindingKey) -> bool:
            delay = max(CLEARING_SECONDS, self.held[key].evidence.get("span_seconds", 0) / 2)
            return key[0] in lingering and age - self.confirmed[key] < delay

        for key, finding in found.items():
            # A finding may get a better subject as evidence grows, and keeps its identity.
            old = key if key in self.held else next((old for old in gone if old[0] == key[0]), None)
            earlier = self.held[old] if old else None
            gone.pop(old or key, None)
            active[key], confirmed[key] = dated(finding, earlier, now), age
            if old and earlier and severity_rank(earlier) < severity_rank(finding):
                if lingers(old):
                    active[key] = dataclasses.replace(active[key], severity=earlier.severity)
                    confirmed[key] = self.confirmed[old]
                else:
                    gone[key] = earlier  # the past keeps the highest severity
        for key in [key for key in gone if key not in active and lingers(key)]:
            active[key], confirmed[key] = gone.pop(key), self.confirmed[key]
        return ActiveFindings(active, _with_past(active, dict(self.past), gone), confirmed)


def severity_rank(finding: Finding) -> int:
    """A sort key that puts the most severe finding first."""
    return SEVERITIES.index(finding.severity)


def dated(finding: Finding, earlier: Finding | None, now: float) -> Finding:
    location = finding.location or (earlier.location if earlier else None)
    code = _source_code.line(location)
    first_seen = earlier.first_seen if earlier else now
    return dataclasses.replace(
        finding, location=location, first_seen=first_seen, last_seen=now, code=code
    )


def _with_past(
    active: dict[FindingKey, Finding],
    past: dict[FindingKey, Finding],
    gone: Mapping[FindingKey, Finding],
) -> dict[FindingKey, Finding]:
    """Move the findings in `gone` to `past`.

    A past finding that is active again, at the same severity or higher, leaves `past` and keeps its
    `first_seen`.
    """
    for key, finding in gone.items():
        kept = past.pop(key, finding)
        worst = finding if severity_rank(finding) <= severity_rank(kept) else kept
        past[key] = dataclasses.replace(worst, first_seen=kept.first_seen)
    for key in [
        key
        for key in past
        if key in active and severity_rank(active[key]) <= severity_rank(past[key])
    ]:
        active[key] = dataclasses.replace(active[key], first_seen=past.pop(key).first_seen)
    while len(past) > _MAX_PAST:
        del past[max(past, key=lambda key: severity_rank(past[key]))]
    return past
