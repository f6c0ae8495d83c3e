"""Hands this process's metrics, findings and status to whatever shows them."""

import functools
import os
import platform
import socket
import time
from collections.abc import Callable, Container, Mapping

import tfmetrics
from tfmetrics import _watching
from tfmetrics._diagnosis._mutes import Mutes
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._host._command import command
from tfmetrics._host._rank import rank
from tfmetrics._host._sources import gather
from tfmetrics._model._ending import Ending
from tfmetrics._model._findings import Finding
from tfmetrics._model._snapshot import Metric, Snapshot
from tfmetrics._model._status import Json, Run, Status
from tfmetrics.exporter._process import Failures, Process
from tfmetrics.exporter.options._options import Options
from tfmetrics.reader import _registry
from tfmetrics.reader.cells import _definitions

_delivering: list[Options] = []  # of the servers that are running


def findings() -> list[Finding]:
    """What is wrong with this job now, the gravest first."""
    return _watching.monitor().findings(mutes())[0]


def mutes(options: Options | None = None) -> Mutes:
    """Those of a running server hold for the whole process, and any others for their own page."""
    given = [*_delivering, options] if options else _delivering
    return Mutes.parse([mute for each in given for mute in each.mute], CHECKS)


def status() -> Status:
    """All that is known of this run now. In a notebook, it shows itself."""
    return status_as(None, None)


def status_as(options: Options | None, ending: Ending | None) -> Status:
    named = dict(zip(("tfmetrics", "tensorflow", "python"), versions(), strict=True))
    started_at = time.time() - _watching.age()
    given = [options] if options else _delivering
    labels = {name: value for each in given for name, value in each.labels.items()}
    run = Run(
        command(), os.getpid(), socket.gethostname(), started_at, labels, named, rank() or None
    )
    return _watching.monitor().status(run, ending, mutes(options))


def check(options: Options) -> None:
    """Raises what `process` would."""
    mutes(options)


def process(options: Options, delivers: bool = False) -> Process:
    """This process, as the exporter is to see it. No source imports TensorFlow."""
    check(options)
    if options.passive:
        _watching.become_passive()
    if options.profile:
        _watching.profiler().is_wanted = True
    if delivers:
        _delivering.append(options)
    failures = Failures()
    sources = {"registry": _registered, **_watching.SOURCES}
    sources["findings"] = lambda: _watching.monitor().metrics(mutes(options))
    sources |= {"delivery": failures} if delivers else {}
    _watching.monitor()
    return Process(sources, versions, functools.partial(status_as, options), failures)


def stop_delivering(options: Options) -> None:
    _delivering.remove(options)


def comparison(options: Options) -> Callable[[Mapping[str, Json]], list[Finding]]:
    """For `serve`, which has no job of its own, and so starts no Monitor."""
    return functools.partial(_watching.monitor(start=False).compare, mutes=mutes(options))


def versions() -> tuple[str, str, str]:
    return tfmetrics.__version__, _registry.tensorflow_version() or "", platform.python_version()


def snapshot() -> Snapshot:
    """Every metric of this process, in TensorFlow's own names and units. Imports TensorFlow."""
    return read(None)


def read(only: Container[str] | None) -> Snapshot:
    """Unlike a scrape, raises UnsupportedError if the registry cannot be read."""
    _watching.install_probes()
    _registry.load()
    ours = {
        **_watching.SOURCES,
        "findings": lambda: _watching.monitor(start=False).metrics(mutes()),
    }
    metrics = [*(_registered(only) or []), *gather(ours)[0].values()]
    return Snapshot(metric for metric in metrics if only is None or metric.name in only)


def _registered(only: Container[str] | None = None) -> list[Metric] | None:
    metrics = _registry.metrics(only)
    return metrics and _definitions.with_latest_descriptions(metrics)
