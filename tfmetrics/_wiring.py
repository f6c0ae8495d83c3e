"""Hands this process's metrics, findings and status to whatever shows them."""

import functools
import os
import platform
import socket
from collections.abc import Container

import tfmetrics
from tfmetrics._diagnosis._check import Mutes
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._runtime import _clock
from tfmetrics._runtime._rank import rank
from tfmetrics._runtime._secrets import command
from tfmetrics._session import current
from tfmetrics._types._ending import Ending
from tfmetrics._types._findings import Finding
from tfmetrics._types._snapshot import Metric, Snapshot
from tfmetrics._types._status import Run, Status
from tfmetrics.exporter._process import Failures, MetricSource, Process, gather
from tfmetrics.exporter.options._options import Options
from tfmetrics.reader import _registry
from tfmetrics.reader.cells import _definitions


def findings() -> list[Finding]:
    """What is wrong with this job now, the most severe first."""
    return current().watch_unless_stopped().monitor.findings(mutes())[0]


def mutes(options: Options | None = None) -> Mutes:
    """Those of a running server hold for the whole process, and any others for their own page."""
    given = [*_options_of_servers(), *([options] if options else [])]
    return Mutes.parse([mute for each in given for mute in each.mute], CHECKS)


def status() -> Status:
    """All that is known of this run now. In a notebook, it shows itself."""
    return status_as(None, None)


def status_as(options: Options | None, ending: Ending | None) -> Status:
    return current().watch_unless_stopped().monitor.status(run(options), ending, mutes(options))


def run(options: Options | None = None) -> Run:
    named = dict(zip(("tfmetrics", "tensorflow", "python"), versions(), strict=True))
    started_at = _clock.wall_time() - current().watcher().recorder.age()
    given = [options] if options else _options_of_servers()
    labels = {name: value for each in given for name, value in each.labels.items()}
    return Run(
        command(), os.getpid(), socket.gethostname(), started_at, labels, named, rank() or None
    )


def check(options: Options) -> None:
    """Raises what `process` would."""
    Mutes.parse(options.mute, CHECKS)


def process(options: Options, delivers: bool = False) -> Process:
    """Starts to watch this process, and describes it to the exporter. Imports no TensorFlow."""
    check(options)
    session, failures = current(), Failures()
    session.configure(
        passive=options.passive, profile=options.profile, trace_memory=options.trace_memory
    )

    session.settings.logs_findings_with = mutes(options)

    def from_watcher(name: str) -> MetricSource:
        # Looked up at each scrape, since a router may have been made before a fork.
        return lambda: session.watch_unless_stopped().sources()[name]()

    sources = {
        "registry": _registered,
        **{name: from_watcher(name) for name in session.watch().sources()},
    }
    sources["findings"] = lambda: session.watcher().monitor.metrics(mutes(options))
    if delivers:
        sources["delivery"] = failures
    return Process(
        {} if session.settings.is_disabled else sources,
        versions,
        functools.partial(status_as, options),
        failures,
        threads=session.threads,
        periods=session.periods,
    )


def versions() -> tuple[str, str, str]:
    return tfmetrics.__version__, _registry.tensorflow_version() or "", platform.python_version()


def snapshot() -> Snapshot:
    """Every metric of this process, in TensorFlow's own names and units. Imports TensorFlow.

    It does not start to measure steps, calls and time. `start()` and `status()` do.
    """
    return read(None)


def read(only: Container[str] | None) -> Snapshot:
    """Unlike a scrape, raises UnsupportedError if the registry cannot be read."""
    session = current()
    if not session.is_stopped:
        session.install_probes()
    _registry.load()
    watcher = session.watcher()
    ours = {**watcher.sources(), "findings": lambda: watcher.monitor.metrics(mutes())}
    metrics = [*(_registered(only) or []), *gather(ours)[0].values()]
    return Snapshot(metric for metric in metrics if only is None or metric.name in only)


def _registered(only: Container[str] | None = None) -> list[Metric] | None:
    metrics = _registry.metrics(only)
    return metrics and _definitions.with_latest_descriptions(metrics)


def _options_of_servers() -> list[Options]:
    return [server._options for server in current().servers]
