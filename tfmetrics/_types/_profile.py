"""The result of a profile: the time of the ops, divided by layer and by op type."""

from dataclasses import dataclass
from typing import NamedTuple

from tfmetrics._types._findings import Location

# Pseudo-layers, for the ops that belong to no layer.
OPTIMIZER, COLLECTIVES, NO_LAYER, INSIDE_XLA = "optimizer", "collectives", "no layer", "inside XLA"
LOOP = "loop"  # the kind of the pseudo-layer for a loop outside any layer
VECTORIZED_MAP, MAP_FN, WHILE_LOOP = "tf.vectorized_map", "tf.map_fn", "tf.while_loop"


@dataclass(frozen=True, slots=True)
class LayerShare:
    """One layer's share of the time in which ops ran."""

    name: str  # includes the enclosing models and layers, as in "net/block/dense"
    share: float
    forward: float = 0.0  # forward + backward = share, but both are 0 for a pseudo-layer
    backward: float = 0.0
    kind: str = ""  # the layer's class, if known
    location: Location | None = None  # the line that made the layer, or its costliest ops


@dataclass(frozen=True, slots=True)
class OpShare:
    """One op type's share of the time in which ops ran."""

    name: str
    share: float
    location: Location | None = None  # the line that made the costliest ops of this type


@dataclass(frozen=True, slots=True)
class Profile:
    """The shares of layers and of op types, each sorted with the largest first."""

    layers: tuple[LayerShare, ...]
    ops: tuple[OpShare, ...]
    at_seconds: float  # the age of the process when the profile ended


class Table(NamedTuple):
    """The largest embedding table whose rows the optimizer all rewrites at each step."""

    name: str
    rows: int
    weights_share: float  # the share of all such tables in the weights that the optimizer updates


class SampleLoop(NamedTuple):
    """A loop that runs small ops on one sample at a time, and takes most of a layer's time."""

    layer: str
    kind: str  # VECTORIZED_MAP or MAP_FN
    location: Location | None


@dataclass(frozen=True, slots=True)
class Profiled:
    """A profile, with what the checks need to explain it."""

    profile: Profile
    op_share: float  # the share of the steps' time in which ops ran
    emulated_share: float = 0.0  # the share of op time in float16 products that the CPU emulates
    table: Table | None = None
    location: Location | None = None  # the training loop
    emulated_location: Location | None = None  # the costliest of the emulated layers
    sample_loop: SampleLoop | None = None  # that of the costliest layer that has one
    is_doubtful: bool = False  # the shares may be wholly wrong, and a blind spot says why
