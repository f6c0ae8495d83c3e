"""What a file in checks/ declares, and the findings that the user has muted."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from tfmetrics._diagnosis._window import Window
from tfmetrics._types._errors import ConfigError
from tfmetrics._types._findings import Finding
from tfmetrics._types._observations import BlindSpot
from tfmetrics._types._status import Json

# The blind spots beside which the time budget cannot be trusted.
WHOLE_BREAKDOWN: tuple[BlindSpot, ...] = ("passive", "probes", "backend")


@dataclass(frozen=True)
class Check:
    kind: str
    title: str
    alert: str  # the name of its Prometheus alert
    means: str
    run: Callable[[Window], Iterable[Finding]] = lambda window: ()
    reads: tuple[str, ...] = ()  # paths in TensorFlow's registry
    yields_to: tuple[str, ...] = ()  # kinds that explain it; beside one of them it is only info
    needs: tuple[BlindSpot, ...] = ()  # beside any of these blind spots, it is not run
    # Its finding is a fact, and no share of the time. It shows at once, and clears at once.
    is_immediate: bool = False
    # Run by `serve` on the status and the `fate` of each worker. A finding's subject is a key.
    compare: Callable[[Mapping[str, Json]], Iterable[Finding]] = lambda statuses: ()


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
