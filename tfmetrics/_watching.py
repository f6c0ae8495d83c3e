"""Watches this process: builds its one Monitor, and runs the threads that feed it."""

import math
import os
import time
import weakref

from tfmetrics._diagnosis._episode import Episode
from tfmetrics._diagnosis._monitor import PERIOD_SECONDS, Monitor
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._host import _fork, _usage
from tfmetrics._host._faults import describe, warn_once
from tfmetrics._host._rationing import Rationed
from tfmetrics._host._repeating import Wait, repeat
from tfmetrics._host._sources import Source
from tfmetrics._host._threads import spawn
from tfmetrics._model import _paths
from tfmetrics._model._errors import UnsupportedError
from tfmetrics._model._samples import Runtime
from tfmetrics._training import _corrections, _fetches
from tfmetrics._training._recorder import Recorder
from tfmetrics._training.keras import _saves
from tfmetrics.reader import _memory, _pipelines, _runtime, _traces

_REGISTRY_COST_SHARE = 0.01  # of a core; a huge registry is read less often
_REGISTRY_LONGEST_PAUSE_SECONDS = 10  # the checks need two readings of it within 30 s
_WATCHED = {
    _paths.CHECKPOINT_WRITES,
    *_corrections.READS,
    *(path for check in CHECKS for path in check.reads),
}


class _Life:
    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        self.began = time.monotonic() - _usage.age()
        self.is_watched = False

    def clock(self) -> float:
        return time.monotonic() - self.began


def _read_runtime() -> Runtime | None:
    try:
        return _runtime.read(_WATCHED)
    except UnsupportedError:  # the registry's own source says so
        return None


_life = _Life()
_lock = _fork.Lock()
_recorder = Recorder(time.monotonic, lambda: _life.began)
_rationed_runtime = Rationed(_read_runtime, _REGISTRY_COST_SHARE, _REGISTRY_LONGEST_PAUSE_SECONDS)
_rationed_between_ticks = Rationed(_read_runtime, _REGISTRY_COST_SHARE, math.inf)
_monitor = Monitor(
    CHECKS,
    {
        "runtime": lambda since: _rationed_runtime(),
        "training": _recorder.observe,
        "functions": lambda since: _traces.functions(),
        "pipelines": lambda since: _pipelines.pipelines(),
        "device_bytes": lambda since: _memory.total(),
        "usage": lambda since: _usage.usage(),
    },
    _life.clock,
    costly={"runtime"},
)
SOURCES: dict[str, Source] = {
    "traces": _traces.metrics,
    "training": _recorder.metrics,
    "device_memory": _memory.metrics,
}
_episodes: weakref.WeakSet[Episode] = weakref.WeakSet()


def _begin_anew() -> None:
    """A forked child has neither its parent's threads, nor its steps and time."""
    _life.begin()
    _recorder.reset()
    _monitor.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_begin_anew)


def monitor(start: bool = True) -> Monitor:
    """Starts it, if this process has not yet."""
    if start and not _life.is_watched:
        _start()
    return _monitor


def recorder() -> Recorder:
    """Starts the Monitor too, so that what is recorded never depends on whether it is read."""
    if not _life.is_watched:
        _start()
    return _recorder


def episode() -> Episode:
    """It is followed for as long as the caller keeps it."""
    training = recorder().observer_from_now()
    begun = Episode(_monitor.branch(runtime=lambda since: _read_runtime(), training=training))
    with _lock:
        _episodes.add(begun)
    return begun


def catch_up() -> None:
    """Before a last delivery, which must not show a loop that has just been left as running."""
    try:
        if _recorder.loops:
            from tfmetrics._training._sampler import Sampler

            Sampler(_recorder).follow_loops()
    except Exception as error:
        warn_once("sampler", f"cannot sample the stacks: {describe(error)}")


def age() -> float:
    return _life.clock()


def install_probes() -> None:
    with _lock:
        _traces.watch()
        _pipelines.watch()
        _fetches.watch(_recorder)
        _saves.watch(_recorder.add_save)


def _start() -> None:
    with _lock:
        if _life.is_watched:
            return
        _life.is_watched = True
    try:
        install_probes()
        repeat("monitor", _tick)
        from tfmetrics._training._sampler import Sampler  # native, and built only on Linux

        spawn("sampler", Sampler(_recorder).run)
    except Exception as error:
        warn_once("monitor", f"cannot start the Monitor: {describe(error)}")


def _tick() -> Wait:
    try:
        if runtime := _monitor.tick().runtime:
            _recorder.correct(runtime)
        _tick_episodes()
        if _traces.has_fetch_in_graph():
            _correct_until(time.monotonic() + PERIOD_SECONDS)
            return Wait(0)
    except Exception as error:
        warn_once("monitor", f"the Monitor has failed: {describe(error)}")
    return Wait(PERIOD_SECONDS)


def _correct_until(due: float) -> None:
    """One counter holds all waits inside graphs, so it is read where the phase changes."""
    while (left := due - time.monotonic()) > 0:
        is_wanted = _recorder.await_border(left) and _traces.has_fetch_in_graph()
        if is_wanted and (runtime := _rationed_between_ticks()):
            _recorder.correct(runtime)


def _tick_episodes() -> None:
    with _lock:
        episodes = list(_episodes)
    for each in episodes:
        each.tick()
