"""How the time in which ops ran is divided among layers, and among kinds of op."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tfmetrics._types._findings import Location

# These stand among the layers, for the ops that belong to none.
OPTIMIZER, COLLECTIVES, NO_LAYER, INSIDE_XLA = "optimizer", "collectives", "no layer", "inside XLA"
_MOST_NAMED, _LEAST_NAMED = 4, 0.01


@dataclass(frozen=True, slots=True)
class LayerShare:
    name: str  # with those of the models and layers around it, as in "net/block/dense"
    share: float
    forward: float = 0.0  # these two add up to the share, except for what is no layer
    backward: float = 0.0
    kind: str = ""  # its class, where that is known

    @property
    def has_passes(self) -> bool:
        return bool(self.forward or self.backward)


@dataclass(frozen=True, slots=True)
class OpShare:
    name: str
    share: float


@dataclass(frozen=True, slots=True)
class Profile:
    layers: tuple[LayerShare, ...]  # the largest first, like the ops
    ops: tuple[OpShare, ...]
    at_seconds: float  # the age of the process when it ended

    def sentences(self) -> Iterator[str]:
        for title, parts in ("layer", self.layers), ("op", self.ops):
            named = (each for each in parts[:_MOST_NAMED] if each.share >= _LEAST_NAMED)
            if listed := ", ".join(f"{each.name} {each.share:.0%}" for each in named):
                yield f"Compute by {title}: {listed}."


class Table(NamedTuple):
    """The largest Embedding of an optimizer that rewrites all of its rows at each step."""

    name: str
    rows: int
    weights_share: float  # of all such tables, among the weights that the optimizer updates


@dataclass(frozen=True, slots=True)
class Profiled:
    """A profile, with what the checks need to explain it."""

    profile: Profile
    op_share: float  # of the time in which the job worked
    emulated_share: float = 0.0  # of the ops' time: products of float16, on a CPU that has none
    table: Table | None = None
    location: Location | None = None  # of the loop that was training
