"""Runs the collectors of the user's prometheus_client registry, which may raise or hang."""

import collections
import contextlib
import contextvars
import os
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from tfmetrics._host import _fork
from tfmetrics._host._faults import describe, warn_once
from tfmetrics._host._threads import Flag, join_by, spawn, take_hosts_signal_mask
from tfmetrics.exporter.exposition._library import client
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

_hanging: set[int] = set()  # ids of collectors, which their abandoned threads keep alive


def collect(registry: Any, hurry: Flag) -> tuple[list["ClientFamily"], bool]:
    """The families of the collectors that answer in time, and whether all did."""
    # In a hurry, do not queue behind a scrape that waits for a slow collector.
    while not _fork.in_host_code.wait_briefly(_GLANCE_SECONDS) and not hurry.is_set():
        pass
    try:
        collectors = _collectors_of(registry)
        waiting = collections.deque(each for each in collectors if id(each) not in _hanging)
        families: list[ClientFamily] = []
        whole = len(waiting) == len(collectors)
        while waiting:
            turn = _Turn(waiting, hurry)
            waiting = turn.run()
            families += turn.families
            whole &= turn.whole
        return families, whole
    finally:
        _fork.in_host_code.__exit__()


class _Turn:
    """One thread's run through the collectors, until one of them hangs."""

    def __init__(self, waiting: collections.deque[Any], hurry: Flag) -> None:
        self.families: list[ClientFamily] = []
        self.whole = True
        self._waiting = waiting
        self._hurry = hurry
        self._began = time.monotonic()

    def run(self) -> collections.deque[Any]:
        """Returns the collectors that were left waiting."""
        context = contextvars.copy_context()

        def as_the_host() -> None:
            take_hosts_signal_mask()
            context.run(self._collect_each)

        library = client()
        built_in = (library.GCCollector, library.PlatformCollector, library.ProcessCollector)
        thread = None
        if not all(type(each) in built_in for each in self._waiting):  # those cannot hang
            # At exit, Python starts no thread. The caller's has a deadline.
            with contextlib.suppress(RuntimeError):
                thread = spawn("collectors", as_the_host)
        if thread is None:
            context.run(self._collect_each)
            return self._waiting
        while thread.is_alive() and time.monotonic() < self._began + self._patience:
            join_by(thread, time.monotonic() + _GLANCE_SECONDS)
        rest, self._waiting = self._waiting.copy(), collections.deque()
        if rest:
            self.whole = False
            _hanging.add(id(stuck := rest.popleft()))
            if not thread.is_alive():  # it returned just now
                _hanging.discard(id(stuck))
            _report(stuck, f"it took over {self._patience:g} s, and is left out until it returns")
        return rest

    @property
    def _patience(self) -> float:
        return _HURRIED_PATIENCE_SECONDS if self._hurry.is_set() else PATIENCE_SECONDS

    def _collect_each(self) -> None:
        appending.set(True)
        waiting = self._waiting
        while self._waiting:
            collector, self._began = waiting[0], time.monotonic()
            try:
                self.families.extend(collector.collect())
            except Exception as error:
                self.whole = False
                _report(collector, describe(error))
            finally:
                _hanging.discard(id(collector))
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


os.register_at_fork(after_in_child=_hanging.clear)
