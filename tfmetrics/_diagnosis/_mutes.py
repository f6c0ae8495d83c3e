"""Findings that the user has accepted. Muting changes how they are shown, not what is found."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from tfmetrics._diagnosis._check import Check
from tfmetrics._model._errors import ConfigError
from tfmetrics._model._findings import Finding


@dataclass(frozen=True)
class Mutes:
    accepted: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, texts: Collection[str], checks: Iterable[Check]) -> "Mutes":
        """Each is a kind, or "kind:subject"."""
        kinds = sorted(check.kind for check in checks)
        for text in texts:
            if text.partition(":")[0].strip() not in kinds:
                raise ConfigError(f"mute={text!r}: expected a kind of finding: {', '.join(kinds)}")
        return cls(frozenset(":".join(map(str.strip, text.split(":", 1))) for text in texts))

    def apply(self, finding: Finding) -> Finding:
        if self.accepted.isdisjoint((finding.kind, f"{finding.kind}:{finding.subject}")):
            return finding
        return replace(finding, severity="info", evidence={**finding.evidence, "muted": 1})


NO_MUTES = Mutes()
