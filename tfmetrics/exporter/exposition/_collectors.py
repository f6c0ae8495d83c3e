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

# Shorter than the time that `serve` waits for a worker, and than Prometheus's default timeout.
TIMEOUT_SECONDS = 4.0
# When closing, so that the last delivery is made in the 1.5 s that it has after SIGTERM.
_CLOSING_TIMEOUT_SECONDS = 1.0
_POLL_SECONDS = 0.1

# Tells a Collector of ours in the user's registry that its series are exported already.
appending = contextvars.ContextVar("appending", default=False)

# The ids of collectors that have not returned. Their threads keep them alive.
_hanging: PerProcess[set[int]] = PerProcess(set)

_NAME = "prometheus_client"
_COPY = "tfmetrics._prometheus_client"


def collect(registry: Any, closing: Flag, threads: Threads) -> tuple[list["ClientFamily"], bool]:
    """The families of the collectors that answer in time, and whether all did."""
    # When closing, do not queue behind a scrape that waits for a slow collector.
    while not collectors_lock.acquire(_POLL_SECONDS) and not closing.is_set():
        pass
    try:
        collectors = _collectors_of(registry)
        waiting = collections.deque(each for each in collectors if id(each) not in _hanging.get())
        families: list[ClientFamily] = []
        is_complete = len(waiting) == len(collectors)
        while waiting:
            attempt = _CollectorRun(waiting, closing)
            waiting = attempt.run(threads)
            families += attempt.families
            is_complete &= attempt.is_complete
        return families, is_complete
    finally:
        collectors_lock.release()


class _CollectorRun:
    """Runs the collectors in one thread, until they are done or one of them hangs."""

    def __init__(self, waiting: collections.deque[Any], closing: Flag) -> None:
        self.families: list[ClientFamily] = []
        self.is_complete = True
        self._waiting = waiting
        self._closing = closing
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
            # Python starts no thread at exit. The calling thread has its own deadline then.
            with ignoring(RuntimeError):
                done = threads.run("collectors", as_the_program)
        if done is None:
            context.run(self._collect_each)
            return self._waiting
        while not done.wait(_POLL_SECONDS) and _clock.monotonic() < self._began + self._timeout:
            pass
        rest, self._waiting = self._waiting.copy(), collections.deque()
        if rest:
            self.is_complete = False
            _hanging.get().add(id(stuck := rest.popleft()))
            if done.is_set():  # it returned just now
                _hanging.get().discard(id(stuck))
            _report(stuck, f"it took over {self._timeout:g} s, and is left out until it returns")
        return rest

    @property
    def _timeout(self) -> float:
        return _CLOSING_TIMEOUT_SECONDS if self._closing.is_set() else TIMEOUT_SECONDS

    def _collect_each(self) -> None:
        appending.set(True)
        waiting = self._waiting
        while self._waiting:
            collector, self._began = waiting[0], _clock.monotonic()
            try:
                self.families.extend(collector.collect())
            except Exception as error:
                raise_if_from_signal_handler(error)
                self.is_complete = False
                _report(collector, describe(error) + traceback_if_debugging(error))
            finally:
                _hanging.get().discard(id(collector))
            waiting.popleft()


def _report(collector: Any, reason: str) -> None:
    name = getattr(collector, "_name", None) or type(collector).__qualname__
    warn_once(f"collector {name}", f"the prometheus_client collector {name} is down: {reason}")


class _TargetInfo:
    """A collector for a registry's target_info."""

    def __init__(self, family: Callable[[], "ClientFamily"]) -> None:
        self._family = family

    def collect(self) -> Iterable["ClientFamily"]:
        return [self._family()]


def _collectors_of(registry: Any) -> list[Any]:
    prometheus_client = client()
    registry = prometheus_client.REGISTRY if registry is Registry.GLOBAL else registry
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ or "prometheus_multiproc_dir" in os.environ:
        # This worker holds only a share of the user's metrics. Its process metrics are complete.
        is_global = registry is prometheus_client.REGISTRY
        return [prometheus_client.PROCESS_COLLECTOR] if is_global else []
    # The client has no public list of a registry's collectors. The fallback is the whole registry.
    listed = getattr(registry, "_collector_to_names", None)
    if type(registry) is not prometheus_client.CollectorRegistry or listed is None:
        return [registry]
    info = [_TargetInfo(registry._target_info_metric)] if registry._target_info else []
    return info + list(listed)


def client() -> Any:
    """Returns prometheus_client. Call this first in the program's thread, as ours must not import.

    The library reads its environment variables once, on import, and a script may set them just
    before importing it. So until the program has imported it, we use a copy under another name.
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
