"""When a finding comes and goes. It takes more to raise one than to keep it, for every check."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from tfmetrics._introspection import _source_code
from tfmetrics._types._findings import SEVERITIES, Finding

# While a finding holds, the shares that its check asks for are this much of the usual ones.
KEEPING_FACTOR = 0.6
# It clears, or becomes milder, only when its check has not found it for this long. A cause that
# comes back seldom was found over a long span, and gets half of that.
CLEARING_SECONDS = 24
_MOST_PAST = 50

FindingKey: TypeAlias = tuple[str, str]  # kind and subject


@dataclass(frozen=True)
class ActiveFindings:
    held: Mapping[FindingKey, Finding] = field(default_factory=dict)
    past: Mapping[FindingKey, Finding] = field(default_factory=dict)
    confirmed: Mapping[FindingKey, float] = field(
        default_factory=dict
    )  # when it was last found as it is

    def advanced(
        self, findings: Iterable[Finding], age: float, now: float, lingering: Collection[str]
    ) -> "ActiveFindings":
        """`age` is the time in which a cause could have shown, and `now` the date. Kinds that are
        not `lingering` are facts, which clear as soon as they are over."""
        found = {(each.kind, each.subject): each for each in findings}
        gone = {key: each for key, each in self.held.items() if key not in found}
        held, confirmed = {}, {}

        def lingers(key: FindingKey) -> bool:
            patience = max(CLEARING_SECONDS, self.held[key].evidence.get("span_seconds", 0) / 2)
            return key[0] in lingering and age - self.confirmed[key] < patience

        for key, finding in found.items():
            # With more evidence, a finding may name a better subject. It is still the same one.
            old = key if key in self.held else next((old for old in gone if old[0] == key[0]), None)
            earlier = self.held[old] if old else None
            gone.pop(old or key, None)
            held[key], confirmed[key] = _dated(finding, earlier, now), age
            if old and earlier and rank(earlier) < rank(finding):
                if lingers(old):
                    held[key] = dataclasses.replace(held[key], severity=earlier.severity)
                    confirmed[key] = self.confirmed[old]
                else:
                    gone[key] = earlier  # so that the run's record keeps its worst
        for key in [key for key in gone if key not in held and lingers(key)]:
            held[key], confirmed[key] = gone.pop(key), self.confirmed[key]
        return ActiveFindings(held, _with_past(held, dict(self.past), gone), confirmed)


def rank(finding: Finding) -> int:
    return SEVERITIES.index(finding.severity)


def _dated(finding: Finding, earlier: Finding | None, now: float) -> Finding:
    location = finding.location or (earlier.location if earlier else None)
    code = _source_code.line(location)
    first_seen = earlier.first_seen if earlier else now
    return dataclasses.replace(
        finding, location=location, first_seen=first_seen, last_seen=now, code=code
    )


def _with_past(
    held: dict[FindingKey, Finding],
    past: dict[FindingKey, Finding],
    gone: Mapping[FindingKey, Finding],
) -> dict[FindingKey, Finding]:
    """One that has come back, as grave as it was, leaves the past and keeps its first date."""
    for key, finding in gone.items():
        kept = past.pop(key, finding)
        worst = finding if rank(finding) <= rank(kept) else kept
        past[key] = dataclasses.replace(worst, first_seen=kept.first_seen)
    for key in [key for key in past if key in held and rank(held[key]) <= rank(past[key])]:
        held[key] = dataclasses.replace(held[key], first_seen=past.pop(key).first_seen)
    while len(past) > _MOST_PAST:
        del past[max(past, key=lambda key: rank(past[key]))]
    return past
