"""The declaration of a check, and the muting of findings."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tfmetrics._diagnosis._window import Window
from tfmetrics._types._error_counts import ErrorCount
from tfmetrics._types._errors import ConfigError
from tfmetrics._types._findings import Finding
from tfmetrics._types._observations import Activity, BlindSpot
from tfmetrics._types._status import CallTotal, Json, RequestTotal

# The blind spots that make the time breakdown unreliable.
WHOLE_BREAKDOWN: tuple[BlindSpot, ...] = ("passive", "probes", "backend")


@dataclass(frozen=True)
class Check:
    """One kind of finding, and the function that detects it."""

    kind: str
    title: str  # the headline of its findings and its alert
    alert: str  # the name of its Prometheus alert
    means: str  # the description of that alert
    run: Callable[[Window], Iterable[Finding]] = lambda window: ()
    reads: tuple[str, ...] = ()  # the paths that it needs from TensorFlow's registry
    yields_to: tuple[str, ...] = ()  # while one of these kinds warns, this one is only info
    explains: tuple[Activity, ...] = ()  # its findings give the cause of time in these activities
    needs: tuple[BlindSpot, ...] = ()  # it is skipped while any of these blind spots applies
    # The finding is a state, such as a NaN loss, so it is raised and cleared without delay.
    is_immediate: bool = False
    # For checks across workers: `serve` passes each worker's status, by the worker's name.
    compare: Callable[[Mapping[str, Json]], Iterable[Finding]] = lambda statuses: ()
    # Takes a function or a route, its counts summed over all workers, and the hysteresis.
    over_workers: Callable[
        [CallTotal | RequestTotal, Sequence[ErrorCount], float], Finding | None
    ] = lambda *_: None


@dataclass(frozen=True)
class Mutes:
    """The findings that the user has muted. They are downgraded to info."""

    muted: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, texts: Collection[str], checks: Iterable[Check]) -> "Mutes":
        """Parse values of the form "kind" or "kind:subject"."""
        kinds = sorted(check.kind for check in checks)
        for text in texts:
            if text.partition(":")[0].strip() not in kinds:
                raise ConfigError(f"mute={text!r}: expected a kind of finding: {', '.join(kinds)}")
        return cls(frozenset(":".join(map(str.strip, text.split(":", 1))) for text in texts))

    def apply(self, finding: Finding) -> Finding:
        if self.muted.isdisjoint((finding.kind, f"{finding.kind}:{finding.subject}")):
            return finding
        return replace(finding, severity="info", evidence={**finding.evidence, "muted": 1})


NO_MUTES = Mutes()
