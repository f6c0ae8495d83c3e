"""Runs the collectors of the user's prometheus_client registry, which may raise or hang."""

import collections
import contextvars
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from tfmetrics._runtime import _clock, _fork
from tfmetrics._runtime._faults import (
    describe,
    ignoring,
    raise_if_from_signal_handler,
    traceback_if_debugging,
    warn_once,
)
from tfmetrics._runtime._fork import PerProcess, collectors_lock
from tfmetrics._runtime._imports import imported
from tfmetrics._runtime._threads import Flag, Threads, use_programs_signal_mask
from tfmetrics.exporter.options._declarations import Registry

if TYPE_CHECKING:
    from prometheus_client.metrics_core import Metric as ClientFamily

# Within what `serve` waits for a worker, and Prometheus by default for a scrape.
PATIENCE_SECONDS = 4.0
# When closing, so that the last delivery is made in the 1.5 s that it has after SIGTERM.
_HURRIED_PATIENCE_SECONDS = 1.0
_GLANCE_SECONDS = 0.1

# Tells a Collector of ours in the user's registry that its series are exported already.
appending = contextvars.ContextVar("appending", default=False)

# The ids of collectors that have not returned. Their threads keep them alive.
_hanging: PerProcess[set[int]] = PerProcess(set)

_NAME = "prometheus_client"
_COPY = "tfmetrics._prometheus_client"


def collect(registry: Any, hurry: Flag, threads: Threads) -> tuple[list["ClientFamily"], bool]:
    """The families of the collectors that answer in time, and whether all did."""
    # In a hurry, do not queue behind a scrape that waits for a slow collector.
    while not collectors_lock.acquire(_GLANCE_SECONDS) and not hurry.is_set():
        pass
    try:
        collectors = _collectors_of(registry)
        waiting = collections.deque(each for each in collectors if id(each) not in _hanging.get())
        families: list[ClientFamily] = []
        whole = len(waiting) == len(collectors)
        while waiting:
            turn = _Turn(waiting, hurry)
            waiting = turn.run(threads)
            families += turn.families
            whole &= turn.whole
        return families, whole
    finally:
        collectors_lock.release()


class _Turn:
    """One thread's run through the collectors, until one of them hangs."""

    def __init__(self, waiting: collections.deque[Any], hurry: Flag) -> None:
        self.families: list[ClientFamily] = []
        self.whole = True
        self._waiting = waiting
        self._hurry = hurry
        self._began = _clock.monotonic()

    def run(self, threads: Threads) -> collections.deque[Any]:
        """Returns the collectors that were left waiting."""
        context = contextvars.copy_context()

        def as_the_program() -> None:
            use_programs_signal_mask()
            context.run(self._collect_each)

        library = client()
        built_in = (library.GCCollector, library.PlatformCollector, library.ProcessCollector)
        done = None
        if not all(type(each) in built_in for each in self._waiting):  # those cannot hang
            # At exit, Python starts no thread. The caller's has a deadline.
            with ignoring(RuntimeError):
                done = threads.run("collectors", as_the_program)
        if done is None:
            context.run(self._collect_each)
            return self._waiting
        while not done.wait(_GLANCE_SECONDS) and _clock.monotonic() < self._began + self._patience:
            pass
        rest, self._waiting = self._waiting.copy(), collections.deque()
        if rest:
            self.whole = False
            _hanging.get().add(id(stuck := rest.popleft()))
            if done.is_set():  # it returned just now
                _hanging.get().discard(id(stuck))
            _report(stuck, f"it took over {self._patience:g} s, and is left out until it returns")
        return rest

    @property
    def _patience(self) -> float:
        return _HURRIED_PATIENCE_SECONDS if self._hurry.is_set() else PATIENCE_SECONDS

    def _collect_each(self) -> None:
        appending.set(True)
        waiting = self._waiting
        while self._waiting:
            collector, self._began = waiting[0], _clock.monotonic()
            try:
                self.families.extend(collector.collect())
            except Exception as error:
                raise_if_from_signal_handler(error)
                self.whole = False
                _report(collector, describe(error) + traceback_if_debugging(error))
            finally:
                _hanging.get().discard(id(collector))
            waiting.popleft()


def _report(collector: Any, reason: str) -> None:
    name = getattr(collector, "_name", None) or type(collector).__qualname__
    warn_once(f"collector {name}", f"the prometheus_client collector {name} is down: {reason}")


class _TargetInfo:
    def __init__(self, family: Callable[[], "ClientFamily"]) -> None:
        self._family = family

    def collect(self) -> Iterable["ClientFamily"]:
        return [self._family()]


def _collectors_of(registry: Any) -> list[Any]:
    prometheus_client = client()
    registry = prometheus_client.REGISTRY if registry is Registry.GLOBAL else registry
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ or "prometheus_multiproc_dir" in os.environ:
        # This worker holds only a share of the user's metrics. Those about the process are whole.
        is_global = registry is prometheus_client.REGISTRY
        return [prometheus_client.PROCESS_COLLECTOR] if is_global else []
    # The client has no public list of a registry's collectors. Without it, the registry is one.
    listed = getattr(registry, "_collector_to_names", None)
    if type(registry) is not prometheus_client.CollectorRegistry or listed is None:
        return [registry]
    info = [_TargetInfo(registry._target_info_metric)] if registry._target_info else []
    return info + list(listed)


def client() -> Any:
    """prometheus_client. Call this first in the program's thread, since ours import nothing.

    The library reads its variables once, at its import, and a script may set them just before its
    own. So until the program has imported it, we use a copy under another name.
    """
    if imported(_NAME):
        return sys.modules[_NAME]
    with _fork.fork_lock:  # also the lock among threads
        if _COPY not in sys.modules:
            _load_copy()
        return sys.modules[_COPY]


def _load_copy() -> None:
    found = importlib.util.find_spec(_NAME)
    spec = found and importlib.util.spec_from_file_location(_COPY, found.origin)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"No module named {_NAME!r}", name=_NAME)
    sys.modules[_COPY] = copy = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(copy)
    except BaseException:
        del sys.modules[_COPY]
        raise
