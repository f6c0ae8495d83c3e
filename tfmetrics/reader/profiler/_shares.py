"""Sums the op time of one or more traces, by layer and by op type."""

import collections
import math
from collections.abc import Container, Iterable

from tfmetrics._runtime._threads import with_breaks
from tfmetrics._types import _profile
from tfmetrics._types._findings import Location
from tfmetrics._types._profile import LayerShare, OpShare, Profile, Profiled
from tfmetrics.reader.profiler import _scopes
from tfmetrics.reader.profiler._scopes import Owner
from tfmetrics.reader.profiler._trace import Interval, Level, Op, Trace

_MAX_LAYERS, _MAX_OPS = 100, 30
_NOTABLE = 0.2  # a share of op time; a smaller share cannot hide a hot spot
_DIGITS = 4


class Shares:
    """Accumulates op time, keeping ops in complete calls apart from those in partial calls."""

    def __init__(self) -> None:
        self._whole: dict[Op, float] = collections.defaultdict(float)
        self._partial: dict[Op, float] = collections.defaultdict(float)

    def add(self, trace: Trace) -> None:
        first, last = trace.whole_calls() or (math.inf, math.inf)
        inside = [each for each in trace.spans if first <= each.start <= last]
        _divide(inside, self._whole)
        _divide((each for each in trace.spans if not first <= each.start <= last), self._partial)

    @property
    def _seconds(self) -> dict[Op, float]:
        """Op time in complete calls, unless those are trivial next to a long, partial call."""
        is_representative = sum(self._whole.values()) > _NOTABLE * sum(self._partial.values())
        return self._whole if is_representative else self._partial

    def blind_spot(self) -> str:
        seconds = self._seconds
        whole = sum(seconds.values())
        unnamed: dict[Level, float] = collections.defaultdict(float)
        for op, each in seconds.items():
            unnamed[op.level] += 0 if op.name else each / whole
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
        if seconds and seconds is self._partial:
            return "The profile covers only part of a step or call, so its shares may be skewed."
        return ""

    def profiled(self, now: float, worked: float, location: Location | None) -> Profiled | None:
        """The profile, or None if no op ran. `worked` is the job's busy time during the traces."""
        if not (whole := sum(self._seconds.values())):
            return None
        owners: dict[str, Owner] = {}
        passes: dict[str, list[float]] = collections.defaultdict(lambda: [0.0, 0.0])
        kinds: dict[str, float] = collections.defaultdict(float)
        emulated = 0.0
        ran = ((_scopes.is_backward(op.name), op, each) for op, each in self._seconds.items())
        for is_backward, op, seconds in with_breaks(sorted(ran)):
            owner = _owner_of(op, owners)
            owners[owner.name] = owner if owner.table else owners.get(owner.name, owner)
            passes[owner.name][is_backward] += seconds / whole
            kinds[op.kind] += seconds / whole
            emulated += seconds / whole if owner.is_float16 and op.is_emulating else 0
        layers = [_layer(owners[name], *each) for name, each in passes.items()]
        ops = [OpShare(name, round(share, _DIGITS)) for name, share in kinds.items()]
        profile = Profile(
            tuple(sorted(layers, key=lambda each: -each.share)[:_MAX_LAYERS]),
            tuple(sorted(ops, key=lambda each: -each.share)[:_MAX_OPS]),
            now,
        )
        busy = sum(self._whole.values()) + sum(self._partial.values())
        table = owners[_profile.OPTIMIZER].table if _profile.OPTIMIZER in owners else None
        return Profiled(profile, busy / max(busy, worked), emulated, table, location)


def _owner_of(op: Op, forward: Container[str]) -> Owner:
    if op.level is Level.WORK:
        return _scopes.owner_of(op.name, forward)
    return Owner(_profile.COLLECTIVES if op.level is Level.WAIT else _profile.INSIDE_XLA)


def _layer(owner: Owner, forward: float, backward: float) -> LayerShare:
    share = round(forward + backward, _DIGITS)
    if owner.name in (_profile.OPTIMIZER, _profile.COLLECTIVES, _profile.INSIDE_XLA):
        return LayerShare(owner.name, share, kind=owner.kind)
    return LayerShare(
        owner.name, share, round(forward, _DIGITS), round(backward, _DIGITS), owner.kind
    )


def _divide(spans: Iterable[Interval], seconds: dict[Op, float]) -> None:
    """Adds each op's time to `seconds`. Concurrent ops share it, so the sum is wall time."""
    lasting = [each for each in spans if each.end > each.start]
    edges = [(each.start, number) for number, each in enumerate(lasting)]
    edges += [(each.end, number) for number, each in enumerate(lasting)]
    running = [0] * len(Level)
    credit = [0.0] * len(Level)  # the time due to an op of each level that ran throughout
    credit_at_start: dict[int, float] = {}
    before = 0.0
    for moment, number in with_breaks(sorted(edges)):
        if highest := [level for level, count in enumerate(running) if count][-1:]:
            credit[highest[0]] += (moment - before) / running[highest[0]]
        before, op = moment, lasting[number].op
        if number in credit_at_start:
            running[op.level] -= 1
            seconds[op] += credit[op.level] - credit_at_start.pop(number)
        else:
            running[op.level] += 1
            credit_at_start[number] = credit[op.level]
