"""Removes from the readings of a process what happened before a block began."""

import dataclasses
from collections.abc import Mapping

from tfmetrics._types import _paths
from tfmetrics._types._gpus import Gpu, Gpus
from tfmetrics._types._memory import AllocationTrace
from tfmetrics._types._observations import (
    BlindSpot,
    Function,
    Node,
    Observation,
    Pipeline,
    RegistryReading,
    Usage,
)
from tfmetrics._types._profile import Profiled

_REPORTED_COUNTERS = (_paths.COMPILATIONS, _paths.CHECKPOINT_WRITES)  # the rest give only rates
_PAST_BLIND_SPOTS: tuple[BlindSpot, ...] = ("stopped", "profile")  # they tell of an event


class Baseline:
    """Each method takes a reading for the field of Observation that has its name."""

    def __init__(self, before: Observation) -> None:
        self._before = before
        self._traces = {(each.name, each.definition): each.traces for each in before.functions}
        self._openings = {_key(each): each.opened for each in before.pipelines}
        runtime = before.runtime or RegistryReading()
        self._timings = dict(zip(runtime.iterators, runtime.profiles, strict=True))
        self._peak_bytes = 0

    def functions(self, now: tuple[Function, ...]) -> tuple[Function, ...]:
        return tuple(
            dataclasses.replace(each, traces=traces)
            for each in now
            if (traces := each.traces - self._traces.get((each.name, each.definition), 0))
        )

    def pipelines(self, now: tuple[Pipeline, ...]) -> tuple[Pipeline, ...]:
        """An earlier pipeline stays if the program opened it, since it may hold the iterator."""
        opened = ((each, max(0, each.opened - self._openings.get(_key(each), 0))) for each in now)
        return tuple(dataclasses.replace(each, opened=n) for each, n in opened if n or not each.api)

    def runtime(self, now: RegistryReading | None) -> RegistryReading | None:
        """An interrupted cell's traceback keeps its iterator, and so the old code's timings."""
        if now is None or (before := self._before.runtime) is None:
            return now
        counters = dict(now.counters)
        for path in counters.keys() & _REPORTED_COUNTERS:
            counters[path] -= before.counters.get(path, 0)
        # The id of an iterator that has been freed can be used again.
        self._timings = {key: each for key, each in self._timings.items() if key in now.iterators}
        profiles = tuple(
            _timings_since(self._timings.get(key, ()), each)
            for key, each in zip(now.iterators, now.profiles, strict=True)
        )
        return dataclasses.replace(now, counters=counters, profiles=profiles)

    def usage(self, now: Usage) -> Usage:
        """The kernel's peak is the block's only if it has risen. Otherwise readings give it."""
        has_risen = now.peak_bytes > self._before.usage.peak_bytes
        peak = now.peak_bytes if has_risen else now.resident_bytes
        self._peak_bytes = max(self._peak_bytes, peak)
        return dataclasses.replace(now, peak_bytes=self._peak_bytes)

    def allocations(self, now: AllocationTrace) -> AllocationTrace:
        is_old = now.lines == self._before.allocations.lines
        return now._replace(lines=(), seconds=0.0) if is_old else now

    def gpus(self, now: Gpus) -> Gpus:
        before = self._before.gpus
        earlier = {each.now.uuid: each for each in before.every}
        return now._replace(
            every=tuple(_gpu_since(earlier.get(each.now.uuid), each) for each in now.every),
            seconds=now.seconds - before.seconds,
            busy_seconds=now.busy_seconds - before.busy_seconds,
        )

    def profiled(self, now: Profiled | None) -> Profiled | None:
        return None if now is self._before.profiled else now

    def blind(self, now: Mapping[BlindSpot, str]) -> dict[BlindSpot, str]:
        return {
            spot: detail
            for spot, detail in now.items()
            if spot not in _PAST_BLIND_SPOTS or detail != self._before.blind.get(spot)
        }


def _key(pipeline: Pipeline) -> object:
    return pipeline.stages, pipeline.api, pipeline.opened_at


def _timings_since(before: tuple[Node, ...], now: tuple[Node, ...]) -> tuple[Node, ...]:
    """Empty for an iterator that has not worked since."""
    if len(before) != len(now) or (now and now[-1].elements < before[-1].elements):
        return now  # another iterator
    nodes = tuple(
        dataclasses.replace(new, seconds=max(0.0, new.seconds - old.seconds))
        for old, new in zip(before, now, strict=True)
    )
    return nodes if any(each.seconds for each in nodes) else ()


def _gpu_since(before: Gpu | None, now: Gpu) -> Gpu:
    if before is None:
        return now
    return now._replace(
        # A lost GPU stays lost.
        errors={
            kind: count if kind == "lost" else count - before.errors.get(kind, 0)
            for kind, count in now.errors.items()
        },
        joules=now.joules and now.joules - (before.joules or 0.0),
        seconds=now.seconds - before.seconds,
        busy_seconds=now.busy_seconds - before.busy_seconds,
    )
