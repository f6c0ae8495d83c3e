"""Measures one process: samples its stacks, adds up its events and runs the checks."""

import dataclasses
import math
import weakref
from dataclasses import dataclass

from tfmetrics._aggregation import _counters
from tfmetrics._block_watching import BlockWatcher
from tfmetrics._diagnosis._check import Mutes
from tfmetrics._diagnosis._finding_log import FindingLog
from tfmetrics._diagnosis._memory_kinds import traceable_growth
from tfmetrics._diagnosis._monitor import FindingsRecorder, Monitor
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._instrumentation import _keras
from tfmetrics._instrumentation._event_queue import emit
from tfmetrics._instrumentation._installer import Probes
from tfmetrics._instrumentation._leak_search import LeakSearch
from tfmetrics._instrumentation._recorder import Recorder
from tfmetrics._instrumentation._sampler import StackSampler, sample_final_stacks
from tfmetrics._runtime import _clock, _rank
from tfmetrics._runtime._clock import CpuBudgeted
from tfmetrics._runtime._descriptors import KernelFiles
from tfmetrics._runtime._faults import log_fault, warn
from tfmetrics._runtime._fork import Lock
from tfmetrics._runtime._imports import imported
from tfmetrics._runtime._threads import Flag, Threads
from tfmetrics._types import _paths
from tfmetrics._types._errors import UnsupportedError
from tfmetrics._types._events import GpusRead, GpuTime
from tfmetrics._types._formatting import duration
from tfmetrics._types._gpus import Gpus
from tfmetrics._types._observations import BlindSpot, RegistryReading, Usage
from tfmetrics._types._snapshot import Metric
from tfmetrics.exporter._process import MetricSource
from tfmetrics.reader import _counter_readings, _devices, _machine, _pipelines, _registry, _traces
from tfmetrics.reader._memory import MemoryReader
from tfmetrics.reader.gpus import _poller
from tfmetrics.reader.profiler._profiler import Profiler

# The share of a core that reading the registry may take, early in a run and later.
_REGISTRY_COST_SHARE, _LATER_REGISTRY_COST_SHARE = 0.01, 0.0003
_REGISTRY_LONGEST_PAUSE_SECONDS = 10  # the checks need two readings of it within 30 s
_CHILDREN_COST_SHARE = 0.001
_RESTING_SECONDS = 10  # a process that works itself has children only to load its data
_NOTABLE_STOP_SECONDS = 1
_WATCHED = {
    _paths.CHECKPOINT_WRITES,
    *_counters.READS,
    *(path for check in CHECKS for path in check.reads),
}


@dataclass
class Settings:
    """The options that hold for a whole process. A forked child inherits them."""

    is_disabled: bool = False
    is_passive: bool = False
    reports_keras: bool = False  # as if every fit, evaluate and predict had the callback
    wants_profiles: bool = False
    traces_memory: bool = False
    are_children_watched: bool = False
    logs_findings_with: Mutes | None = None  # set once anything exports them, unlike in a test


class Watcher:
    """Holds the figures of one process. It keeps them when it is stopped and started again."""

    def __init__(
        self, settings: Settings, probes: Probes, threads: Threads, main_thread: int
    ) -> None:
        self._settings, self._probes, self._threads = settings, probes, threads
        self._lock = Lock()
        self._stopping: Flag | None = None  # while it runs
        self._stopped_at: float | None = None
        self._stopped_seconds = 0.0
        self._has_tensorflow_children = False
        self._episodes: weakref.WeakSet[FindingsRecorder | BlockWatcher] = weakref.WeakSet()

        self._files = KernelFiles()
        self._usage = _machine.UsageReader(self._files)
        self._memory = MemoryReader(self._files)
        self._leaks = LeakSearch()
        self._latest_usage: Usage | None = None  # which spares each scrape the reading
        self._look_for_children = CpuBudgeted(
            lambda: _machine.has_tensorflow_child(self._files), _CHILDREN_COST_SHARE
        )
        self.recorder = Recorder(_clock.monotonic() - _machine.age(), main_thread)
        self.gpu_poller = _poller.Poller()
        self.profiler = Profiler(
            lambda: self.recorder.observe(math.inf), self._obstacle_to_profiles, threads
        )
        self.monitor = self._new_monitor()
        self._finding_log = FindingLog()

    @property
    def is_running(self) -> bool:
        return self._stopping is not None

    @property
    def has_workers(self) -> bool:
        """Whether it has children that use TensorFlow and are watched themselves."""
        return self._has_tensorflow_children and self._settings.are_children_watched

    def start(self, period: float) -> None:
        """The checks run every `period` seconds."""
        self._stopping = stopping = Flag()
        if self._stopped_at is not None:
            self._stopped_seconds, self._stopped_at = self._unwatched_seconds(), None
        self.profiler.reopen()
        self.apply_settings()
        try:
            sampler = StackSampler(
                self.recorder, CpuBudgeted(self._read_runtime, _REGISTRY_COST_SHARE)
            )
            self._threads.run("monitor", lambda: self._run(sampler, period, stopping))
            if not self._settings.is_passive:
                self.gpu_poller.start(self._threads, stopping)
        except Exception as error:
            self._probes.record(False)
            log_fault("monitor", "cannot start the monitor", error)

    def stop(self) -> None:
        """Its threads end after their current wait."""
        self.profiler.close()
        if self._stopping:
            self._stopping.set()
            self._stopping, self._stopped_at = None, _clock.monotonic()
            self.apply_settings()

    def apply_settings(self) -> None:
        settings = self._settings
        self.profiler.is_wanted = settings.wants_profiles
        self._leaks.is_wanted = (
            settings.traces_memory and self.is_running and not settings.is_passive
        )
        with self.recorder.aggregator() as aggregator:
            for each in aggregator, *(follower.aggregator for follower in self.recorder.followers):
                each.configure(
                    is_passive=settings.is_passive,
                    counts_all_keras=settings.reports_keras,
                    is_stopped=self._stopped_at is not None,
                )
        self._probes.record(self.is_running and not settings.is_passive, settings.reports_keras)

    def sources(self) -> dict[str, MetricSource]:
        """Those of its metrics, by the names that tfmetrics_source_up gives them."""
        sources: dict[str, MetricSource] = {
            "traces": self._trace_metrics,
            "training": self.recorder.metrics,
            "device_memory": _devices.memory_metrics,
            "machine": self._machine_metrics,
        }
        if _poller.has_driver():
            sources["gpus"] = lambda: _poller.metrics(self.gpu_poller.gpus())
        return sources

    def episode(self) -> FindingsRecorder:
        """It is followed for as long as the caller keeps it."""
        branch = self.monitor.branch(
            runtime=lambda since: self._read_runtime(),
            job=self.recorder.observer_from_now(),
            profiled=lambda since: None,  # it may be of code that ran before the test
            # A test judges code, and must not fail because of the machine that runs it.
            usage=lambda since: dataclasses.replace(self._usage.read(), wait_seconds=None),
            gpus=lambda since: Gpus(),
        )
        begun = FindingsRecorder(branch)
        with self._lock:
            self._episodes.add(begun)
        return begun

    def begin_block(self) -> BlockWatcher:
        """Like an episode, but with a whole status. The caller must call `end_block`."""
        self.recorder.restart_sampling()
        begun = BlockWatcher(self.recorder, self.monitor, self._read_runtime)
        self.apply_settings()
        with self._lock:
            self._episodes.add(begun)
        return begun

    def end_block(self, block: BlockWatcher) -> None:
        block.close()
        with self._lock:
            self._episodes.discard(block)

    def time_estimate(self) -> dict[str, float]:
        """The time breakdown, with TensorFlow's counters as they stand now."""
        self._read_runtime()
        with self.recorder.aggregator() as aggregator:
            return aggregator.estimate()

    def catch_up(self) -> None:
        """Before a last delivery, which must not show a loop that has just been left as running."""
        try:
            if self.is_running and not self._settings.is_passive:
                sample_final_stacks()
        except Exception as error:
            log_fault("sampler", "cannot sample the stacks", error)

    def _new_monitor(self) -> Monitor:
        early, later = (
            CpuBudgeted(self._read_runtime, share, _REGISTRY_LONGEST_PAUSE_SECONDS)
            for share in (_REGISTRY_COST_SHARE, _LATER_REGISTRY_COST_SHARE)
        )
        return Monitor(
            CHECKS,
            {
                "runtime": lambda since: later() if self.recorder.is_settled() else early(),
                "job": self.recorder.observe,
                "functions": lambda since: _traces.functions(),
                "pipelines": lambda since: _pipelines.pipelines(),
                "device_bytes": lambda since: _devices.memory_in_use(),
                "usage": lambda since: self._usage.read(),
                "memory": lambda since: self._memory.latest,
                "allocations": lambda since: self._leaks.latest,
                "blind": lambda since: self._blind_spots(),
                "is_forked_from_tensorflow": lambda since: _devices.is_inherited(),
                "has_workers": lambda since: self.has_workers,
                "profiled": lambda since: self.profiler.latest(),
                "pools": lambda since: _devices.pools(),
                "gpus": lambda since: self.gpu_poller.gpus(),
            },
            self.recorder.age,
            costly={"runtime"},
        )

    def _run(self, sampler: StackSampler, period: float, stopping: Flag) -> None:
        due = 0.0
        while not stopping.is_set():
            if _clock.monotonic() >= due:
                self._tick()
                due = _clock.monotonic() + period
            if self._settings.is_passive:
                stopping.wait_until(due)
            else:
                sampler.sleep_and_sample()
        sampler.close()
        self._files.close()

    def _tick(self) -> None:
        try:
            self._memory.update()
            sample = self.monitor.tick()
            job, self._latest_usage = sample.job, sample.usage
            if sample.gpus.has_utilization:
                emit(GpusRead, GpuTime(sample.gpus.seconds, sample.gpus.busy_seconds))
            is_resting = job.started is None or sample.time - job.last_call > _RESTING_SECONDS
            if is_resting and not job.stall.place and not self._has_tensorflow_children:
                self._has_tensorflow_children = bool(self._look_for_children())
            self.profiler.follow(sample, is_slowing=self.monitor.holds("slowing"))
            # A service runs for weeks, so its findings cannot wait for the summary at its exit.
            if job.workload == "inference" and (mutes := self._settings.logs_findings_with):
                for line in self._finding_log.changes(map(mutes.apply, self.monitor.active())):
                    warn(line)
            self._leaks.follow(sample, traceable_growth(self.monitor.active()))
            with self._lock:
                episodes = list(self._episodes)
            for each in episodes:
                each.tick()
        except Exception as error:
            log_fault("monitor", "the monitor has failed", error)

    def _read_runtime(self) -> RegistryReading | None:
        """The recorder gets each reading too."""
        if self._settings.is_disabled:
            return None
        try:
            runtime = _counter_readings.read(_WATCHED)
        except UnsupportedError:  # the registry's own source says so
            return None
        if runtime:
            self.recorder.add_registry_reading(runtime)
        return runtime

    def _unwatched_seconds(self) -> float:
        latest = 0.0 if self._stopped_at is None else _clock.monotonic() - self._stopped_at
        return self._stopped_seconds + latest

    def _blind_spots(self) -> dict[BlindSpot, str]:
        if self._settings.is_passive:
            return {"disabled" if self._settings.is_disabled else "passive": ""}
        spots: dict[BlindSpot, str] = {}
        if (seconds := self._unwatched_seconds()) > _NOTABLE_STOP_SECONDS:
            spots["stopped"] = duration(seconds)
        if self._has_tensorflow_children and not self._settings.are_children_watched:
            spots["children"] = ""
        if missing := self._probes.missing():
            spots["probes"] = ", ".join(missing[:3]) + (" and more" if missing[3:] else "")
        if imported("keras") and (backend := _keras.backend()) != "tensorflow":
            spots["backend"] = backend
        if sentence := self.profiler.blind_spot():
            spots["profile"] = sentence
        return spots

    def _obstacle_to_profiles(self) -> str:
        if self._settings.is_disabled:
            return "TFMETRICS_DISABLE is set"
        if self._settings.is_passive:
            return "the option passive is on"
        if any("ProfilerSession" in name for name in self._probes.missing()):
            return "it could not give way to a profile of the job's own in this TensorFlow"
        if imported("keras") and (backend := _keras.backend()) != "tensorflow":
            return f"Keras runs on {backend}"
        if _devices.is_inherited():
            return "TensorFlow had run before this process was forked"
        return ""

    def _machine_metrics(self) -> list[Metric]:
        usage = self._latest_usage or self._usage.read()
        memory = self._memory.metrics(usage.resident_bytes)
        return [*_machine.metrics(usage), *memory, *_rank.metrics()]

    def _trace_metrics(self) -> list[Metric] | None:
        if self._settings.is_passive:
            return []
        if _registry.tensorflow_version() is None:
            return None
        if any("_create_concrete_function" in name for name in self._probes.missing()):
            raise UnsupportedError("tfmetrics cannot count traces in this version of TensorFlow")
        return [_traces.definition()]
