"""Watches this process: builds its accounts and its one Monitor, and runs what feeds them."""

import dataclasses
import math
import os
import time
import weakref

from tfmetrics._diagnosis._episode import Episode
from tfmetrics._diagnosis._monitor import PERIOD_SECONDS, Monitor
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._host import _children, _fork, _rank, _usage
from tfmetrics._host._faults import describe, warn_once
from tfmetrics._host._imports import imported
from tfmetrics._host._rationing import Rationed
from tfmetrics._host._repeating import Wait, repeat
from tfmetrics._host._sources import Source
from tfmetrics._host._threads import spawn
from tfmetrics._model import _paths
from tfmetrics._model._errors import UnsupportedError
from tfmetrics._model._gpus import Gpus
from tfmetrics._model._samples import Blindness, Runtime, Usage
from tfmetrics._model._snapshot import Metric
from tfmetrics._probes import _installer, _keras
from tfmetrics._probes._switches import GROUPS, switch
from tfmetrics._training import _counters
from tfmetrics._training._recorder import Recorder
from tfmetrics.exporter.options import _options
from tfmetrics.reader import _devices, _pipelines, _pools, _registry, _runtime, _traces
from tfmetrics.reader.gpus import _metrics, _poller
from tfmetrics.reader.profiler._profiler import Profiler

# Of a core, in a young run and later. A huge registry is read less often.
_REGISTRY_COST_SHARE, _LATER_REGISTRY_COST_SHARE = 0.01, 0.0003
_REGISTRY_LONGEST_PAUSE_SECONDS = 10  # the checks need two readings of it within 30 s
_CHILDREN_COST_SHARE = 0.001
_RESTING_SECONDS = 10  # a process that works itself has children only to load its data
_WATCHED = {
    _paths.CHECKPOINT_WRITES,
    *_counters.READS,
    *(path for check in CHECKS for path in check.reads),
}


class _Settings:
    """A forked child keeps them."""

    is_passive = False
    reports_keras = False
    are_children_watched = False


class _Life:
    is_watched = False
    has_tensorflow_children = False
    usage: Usage | None = None  # at the latest tick, which spares each scrape the reading

    def __init__(self) -> None:
        self.gpu_poller = _poller.Poller()


def _read_runtime() -> Runtime | None:
    """The accounts get each reading too."""
    try:
        runtime = _runtime.read(_WATCHED)
    except UnsupportedError:  # the registry's own source says so
        return None
    if runtime:
        _recorder.count(runtime)
    return runtime


def _blind_spots() -> dict[Blindness, str]:
    if _settings.is_passive:
        return {"passive": ""}
    misses_children = _life.has_tensorflow_children and not _settings.are_children_watched
    spots: dict[Blindness, str] = {"children": ""} if misses_children else {}
    if missing := _installer.missing():
        spots["probes"] = ", ".join(missing[:3]) + (" and more" if missing[3:] else "")
    if imported("keras") and (backend := _keras.backend()) != "tensorflow":
        spots["backend"] = backend
    if sentence := _profiler.blind_spot():
        spots["profile"] = sentence
    return spots


def _obstacle_to_profiles() -> str:
    if _settings.is_passive:
        return "the option passive is on"
    if any("ProfilerSession" in name for name in _installer.missing()):
        return "it could not give way to a profile of the job's own in this TensorFlow"
    if imported("keras") and (backend := _keras.backend()) != "tensorflow":
        return f"Keras runs on {backend}"
    return "TensorFlow had run before this process was forked" if _devices.is_inherited() else ""


def _trace_metrics() -> list[Metric] | None:
    if _settings.is_passive:
        return []
    if _registry.tensorflow_version() is None:
        return None
    if any("_create_concrete_function" in name for name in _installer.missing()):
        raise UnsupportedError("this TensorFlow traces in another way, so traces are not counted")
    return [_traces.definition()]


_settings, _life = _Settings(), _Life()
_lock = _fork.Lock()
_recorder = Recorder(time.monotonic() - _usage.age())
_young_runtime, _later_runtime = (
    Rationed(_read_runtime, share, _REGISTRY_LONGEST_PAUSE_SECONDS)
    for share in (_REGISTRY_COST_SHARE, _LATER_REGISTRY_COST_SHARE)
)
_rationed_children = Rationed(_children.use_tensorflow, _CHILDREN_COST_SHARE, math.inf)
_profiler = Profiler(lambda: _recorder.observe(math.inf), _obstacle_to_profiles)
_monitor = Monitor(
    CHECKS,
    {
        "runtime": lambda since: _later_runtime() if _recorder.is_settled() else _young_runtime(),
        "training": _recorder.observe,
        "functions": lambda since: _traces.functions(),
        "pipelines": lambda since: _pipelines.pipelines(),
        "device_bytes": lambda since: _devices.memory_in_use(),
        "usage": lambda since: _usage.usage(),
        "blind": lambda since: _blind_spots(),
        "is_forked_from_tensorflow": lambda since: _devices.is_inherited(),
        "has_workers": lambda since: has_workers(),
        "profiled": lambda since: _profiler.latest(),
        "pools": lambda since: _pools.pools(),
        "gpus": lambda since: _life.gpu_poller.gpus(),
    },
    _recorder.age,
    costly={"runtime"},
)
SOURCES: dict[str, Source] = {
    "traces": _trace_metrics,
    "training": _recorder.metrics,
    "device_memory": _devices.memory_metrics,
    "machine": lambda: [*_usage.metrics(_life.usage or _usage.usage()), *_rank.metrics()],
}
if _poller.has_driver():
    SOURCES["gpus"] = lambda: _metrics.metrics(_life.gpu_poller.gpus())
_episodes: weakref.WeakSet[Episode] = weakref.WeakSet()


def _begin_anew() -> None:
    """A forked child has neither its parent's threads, nor its steps and time."""
    global _life
    _life = _Life()
    _installer.record(False)
    _recorder.reset(time.monotonic() - _usage.age())
    _monitor.reset()
    _profiler.reset()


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


def profiler() -> Profiler:
    monitor()
    return _profiler


def episode() -> Episode:
    """It is followed for as long as the caller keeps it."""
    training = recorder().observer_from_now()
    branch = _monitor.branch(
        runtime=lambda since: _read_runtime(),
        training=training,
        profiled=lambda since: None,  # it may be of code that ran before the test
        # A test judges code, and must not fail because of the machine that runs it.
        usage=lambda since: dataclasses.replace(_usage.usage(), wait_seconds=None),
        gpus=lambda since: Gpus(),
    )
    begun = Episode(branch)
    with _lock:
        _episodes.add(begun)
    return begun


def time_estimate() -> dict[str, float]:
    """With TensorFlow's counters as they stand now."""
    _read_runtime()
    with recorder().accounts() as accounts:
        return accounts.estimate()


def catch_up() -> None:
    """Before a last delivery, which must not show a loop that has just been left as running."""
    try:
        if _life.is_watched and not _settings.is_passive:
            from tfmetrics._training._sampler import take_last_look

            take_last_look()
    except Exception as error:
        warn_once("sampler", f"cannot sample the stacks: {describe(error)}")


def age() -> float:
    return _recorder.age()


def become_passive() -> None:
    """For good. Probes that are in place already pass every call straight on."""
    _settings.is_passive = True
    switch(False, *GROUPS)
    _apply_settings()


def report_keras() -> None:
    """`--keras`: as if every fit, evaluate and predict had the callback."""
    _settings.reports_keras = True
    _apply_settings()


def expect_watched_children() -> None:
    """`--children`: they are no blind spot, since each reports for itself."""
    _settings.are_children_watched = True


def has_workers() -> bool:
    """Children that use TensorFlow, and are watched themselves."""
    return _life.has_tensorflow_children and _settings.are_children_watched


def install_probes() -> None:
    try:
        if not _settings.is_passive and _options.from_environment("passive"):
            become_passive()
        if not _settings.is_passive:
            with _lock:
                _installer.install()
    except Exception as error:
        warn_once("probes", f"cannot install the probes: {describe(error)}")


def missing_probes() -> list[str]:
    install_probes()
    return _installer.missing()


def _apply_settings() -> None:
    with _recorder.accounts() as accounts:
        accounts.lead.is_passive, accounts.keras.reports_all = (
            _settings.is_passive,
            _settings.reports_keras,
        )
    if _life.is_watched and not _settings.is_passive:
        _installer.record(True)
        switch(_settings.reports_keras, "values")


def _start() -> None:
    with _lock:
        if _life.is_watched:
            return
        _life.is_watched = True
    try:
        install_probes()
        _apply_settings()
        repeat("monitor", _tick)
        if not _settings.is_passive:
            from tfmetrics._training._sampler import Sampler  # native, and built only on Linux

            between_ticks = Rationed(_read_runtime, _REGISTRY_COST_SHARE, math.inf)
            spawn("sampler", Sampler(_recorder, between_ticks).run)
            _life.gpu_poller.start()
    except Exception as error:
        _installer.record(False)
        warn_once("monitor", f"cannot start the Monitor: {describe(error)}")


def _tick() -> Wait:
    try:
        sample = _monitor.tick()
        training, _life.usage = sample.training, sample.usage
        is_resting = training.started is None or sample.time - training.last_call > _RESTING_SECONDS
        if is_resting and not training.standstill.place and not _life.has_tensorflow_children:
            _life.has_tensorflow_children = bool(_rationed_children())
        _profiler.follow(sample, is_slowing=_monitor.holds("slowing"))
        with _lock:
            episodes = list(_episodes)
        for each in episodes:
            each.tick()
    except Exception as error:
        warn_once("monitor", f"the Monitor has failed: {describe(error)}")
    return Wait(PERIOD_SECONDS)
