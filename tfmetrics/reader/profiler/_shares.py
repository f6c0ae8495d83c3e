"""Sums the op time of one or more traces, by layer and by op type."""

import collections
import heapq
from collections.abc import Container, Iterable
from typing import NamedTuple

from tfmetrics._runtime._faults import log_fault
from tfmetrics._runtime._threads import with_breaks
from tfmetrics._types import _profile
from tfmetrics._types._findings import Location
from tfmetrics._types._profile import LayerShare, OpShare, Profile, Profiled, SampleLoop
from tfmetrics.reader.profiler import _origins, _scopes
from tfmetrics.reader.profiler._op_times import OpTimes
from tfmetrics.reader.profiler._origins import Origin
from tfmetrics.reader.profiler._scopes import Owner
from tfmetrics.reader.profiler._trace import LOOP_OVERHEAD, Level, Op, Trace

_MAX_LAYERS, _MAX_OPS = 100, 30
_MAX_ORIGINS = 300  # only the stacks of the costliest ops are read
_NOTABLE = 0.2  # a share of op time; a smaller share cannot hide a hot spot
_NOISE = 0.05  # the share of op time that may rest on a single, brief run of an op
_ENOUGH_RECORDED = 0.5  # of compute time
_SMALL_OP_SECONDS = 0.0005  # batching gains little for ops that take longer on one sample
_DIGITS = 4
_NO_KERNELS = (
    "The profile recorded no GPU kernel, so it may show only the time to launch ops. If the model "
    "runs on the GPU, look for a CUPTI error in TensorFlow's log."
)
_PARTIAL = "The profile covers only part of a step or call, so its shares may be skewed."
_TOO_SHORT = "The profile covers only one short step or call, so its shares may be due to chance."


class _Part(NamedTuple):
    """One op's share of the op time, with what is known about the op."""

    op: Op
    share: float
    owner: Owner
    origin: Origin
    location: Location | None


class Shares:
    """Accumulates traces, and turns them into a profile. `has_gpu` says if TensorFlow has one."""

    def __init__(self, has_gpu: bool = False) -> None:
        self._times = OpTimes()
        self._functions: set[str] = set()
        self._has_session_run = False
        self._has_gpu, self._has_kernels = has_gpu, False

    def add(self, trace: Trace) -> None:
        self._times.add(trace)
        self._functions |= trace.functions
        self._has_session_run |= trace.has_session_run
        self._has_gpu |= trace.has_gpu
        self._has_kernels |= trace.has_kernels

    def blind_spot(self, computed: float) -> str:
        """What the profile cannot show. `computed` is the job's compute time in the traces."""
        shares = self._shares()
        if doubt := self._doubt(shares):
            return doubt
        unnamed: dict[Level, float] = collections.defaultdict(float)
        for op, share in shares.items():
            unnamed[op.level] += 0 if op.name else share
        if unnamed[Level.XLA] > _NOTABLE:
            return (
                f"The profile cannot see the layers in {unnamed[Level.XLA]:.0%} of compute time, "
                "because XLA compiled them. Run once with jit_compile=False to see them."
            )
        if unnamed[Level.WORK] > _NOTABLE:
            return (
                f"The profile cannot see the layers in {unnamed[Level.WORK]:.0%} of compute time, "
                "because that part runs eagerly. Put the step in a tf.function to see them."
            )
        if shares and (busy := self._times.busy_seconds) < _ENOUGH_RECORDED * computed:
            return (
                f"The ops in the profile account for only {busy / computed:.0%} of compute time, "
                "so its shares may be far too high. TensorFlow records neither ops that take "
                "microseconds nor the time to dispatch ops."
            )
        return _PARTIAL if shares and self._times.is_partial else ""

    def profiled(self, now: float, worked: float, location: Location | None) -> Profiled | None:
        """The profile, or None if no op ran. `worked` is the time of the steps in the traces."""
        if not (shares := self._shares()):
            return None
        parts = self._parts(shares)
        by_layer: dict[str, list[_Part]] = collections.defaultdict(list)
        by_kind: dict[str, list[_Part]] = collections.defaultdict(list)
        for each in parts:
            by_layer[each.owner.name].append(each)
            by_kind[each.op.kind].append(each)
        layers = heapq.nlargest(_MAX_LAYERS, by_layer.values(), key=_share)
        kinds = heapq.nlargest(_MAX_OPS, by_kind.values(), key=_share)
        ops = (OpShare(each[0].op.kind, _share(each), _main_line(each)) for each in kinds)
        emulated = [each for each in parts if each.owner.is_float16 and each.op.is_emulating]
        busy = self._times.busy_seconds
        return Profiled(
            Profile(tuple(map(_layer, layers)), tuple(ops), now),
            busy / max(busy, worked),
            _share(emulated),
            next((each.owner.table for each in parts if each.owner.table), None),
            location,
            emulated_location=_main_line(emulated),
            sample_loop=next(filter(None, map(self._sample_loop, layers)), None),
            is_doubtful=bool(self._doubt(shares)),
        )

    def _shares(self) -> dict[Op, float]:
        seconds = self._times.seconds()
        whole = sum(seconds.values())
        return {op: each / whole for op, each in seconds.items()} if whole else {}

    def _doubt(self, shares: dict[Op, float]) -> str:
        """Why the shares may be wholly wrong, or ""."""
        if self._has_gpu and not self._has_kernels:
            return _NO_KERNELS
        notable = (op for op, share in shares.items() if op.name and share > _NOISE)
        return _TOO_SHORT if any(map(self._times.may_be_pause, notable)) else ""

    def _parts(self, shares: dict[Op, float]) -> list[_Part]:
        origins = self._origins(heapq.nlargest(_MAX_ORIGINS, shares, key=shares.__getitem__))
        parts: list[_Part] = []
        forward: set[str] = set()
        for op in with_breaks(sorted(shares, key=lambda each: _scopes.is_backward(each.name))):
            origin = origins.get(op) or Origin()
            owner = _owner_of(op, origin, forward)
            forward.add(owner.name)
            parts.append(_Part(op, shares[op], owner, origin, _location(owner, origin)))
        return parts

    def _origins(self, ops: Iterable[Op]) -> dict[Op, Origin | None]:
        try:
            # A trace names only the functions whose calls it contains in full.
            unnamed = _origins.latest_functions() if self._times.is_partial else ()
            graphs = _origins.Graphs({*self._functions, *unnamed}, self._has_session_run)
            named = (op for op in with_breaks(ops) if op.name)
            return {op: graphs.origin(_scopes.forward_name(op.name)) for op in named}
        except Exception as error:  # the shares are right without the lines
            log_fault("op origins", "cannot find the lines of a profile's ops", error)
            return {}

    def _sample_loop(self, layer: list[_Part]) -> SampleLoop | None:
        """The loop of small ops over the samples that takes most of this layer's time, if any."""
        for kind in (_profile.VECTORIZED_MAP, _profile.MAP_FN):
            looped = [
                each._replace(location=each.origin.loop_location)
                for each in layer
                if each.origin.loop == kind and self._is_small(each.op)
            ]
            if _share(looped) > _share(layer) / 2:
                return SampleLoop(layer[0].owner.name, kind, _main_line(looped))
        return None

    def _is_small(self, op: Op) -> bool:
        return op.kind == LOOP_OVERHEAD or self._times.mean_seconds(op) < _SMALL_OP_SECONDS


def _owner_of(op: Op, origin: Origin, forward: Container[str]) -> Owner:
    if op.level is not Level.WORK:
        return Owner(_profile.COLLECTIVES if op.level is Level.WAIT else _profile.INSIDE_XLA)
    owner = _scopes.owner_of(op.name, forward)
    # A map has scopes of its own, which are no layers. Another loop may have layers inside it.
    is_map = origin.loop in (_profile.VECTORIZED_MAP, _profile.MAP_FN)
    is_bare = is_map and not owner.kind and not origin.is_in_layer
    if origin.loop_location and (is_bare or owner.name == _profile.NO_LAYER):
        return Owner(f"{origin.loop} in {origin.loop_location.function}", _profile.LOOP)
    return owner


def _location(owner: Owner, origin: Origin) -> Location | None:
    """The user's line that made the op, or else the line that made its layer."""
    if owner.name == _profile.OPTIMIZER:
        return owner.location
    if origin.is_in_layer:
        return owner.location or origin.location
    # Without the op's stack, nothing is known about the lines inside a layer of the user's.
    return origin.location or (owner.location if owner.is_whole else None)


def _layer(parts: list[_Part]) -> LayerShare:
    name, share = parts[0].owner.name, _share(parts)
    kind = next((each.owner.kind for each in parts if each.owner.kind), "")
    location = _main_line(parts) or parts[0].owner.location
    if name in (_profile.OPTIMIZER, _profile.COLLECTIVES, _profile.INSIDE_XLA):
        return LayerShare(name, share, kind=kind, location=location)
    backward = _share(each for each in parts if _scopes.is_backward(each.op.name))
    return LayerShare(name, share, round(share - backward, _DIGITS), backward, kind, location)


def _share(parts: Iterable[_Part]) -> float:
    return round(sum((each.share for each in parts), 0.0), _DIGITS)


def _main_line(parts: list[_Part]) -> Location | None:
    """The line whose ops take the most time, unless the lines of nearly all ops are unknown."""
    shares: dict[Location, float] = collections.defaultdict(float)
    for each in parts:
        if each.location:
            shares[each.location] += each.share
    if sum(shares.values()) <= _NOTABLE * _share(parts):
        return None
    return max(shares, key=shares.__getitem__)
