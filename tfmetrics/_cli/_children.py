"""`run --children`: monitors each process of the program, and serves them all on one port.

The program's main process owns the port, and acts as `tfmetrics serve`. Every process starts
through autostart/sitecustomize.py, and finds its settings in the environment.
"""

import dataclasses
import functools
import json
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import Any

from tfmetrics._diagnosis._exit_summary import reasons
from tfmetrics._runtime import _clock, _first_use
from tfmetrics._runtime._faults import log_fault, say
from tfmetrics._server import addresses
from tfmetrics._session import current
from tfmetrics._types._ending import Ending
from tfmetrics._types._errors import ConfigError, Error
from tfmetrics.exporter._process import RunEnd
from tfmetrics.exporter.options._options import Options

VARIABLE = "_TFMETRICS_CHILDREN"


def prepare(options: Options) -> dict[str, Any] | None:
    """The extra settings for the program's processes, or None if the children cannot be served."""
    if options.port is None or options.directory is not None:
        return {"program": os.getpid(), "temporary": None}
    if "process" in options.labels:
        raise ConfigError(f"labels={options.labels!r}: the label 'process' is set by tfmetrics")
    try:
        return {"program": os.getpid(), "temporary": tempfile.mkdtemp(prefix="tfmetrics-")}
    except OSError as error:
        say(
            f"cannot create a temporary directory ({error.strerror}), so the child processes are "
            "not monitored. Pass a writable directory with --directory."
        )
        return None


def inherited_settings() -> dict[str, Any] | None:
    return json.loads(os.environ[VARIABLE]) if VARIABLE in os.environ else None


def serve(options: Options, temporary: str | None, on_error: Callable[[Error], None]) -> None:
    """Opens the port in the program's own process, and prints the workers' summary at its end."""
    from tfmetrics._cli import _serve
    from tfmetrics.exporter.workers._merged_views import ServingParent
    from tfmetrics.exporter.workers._totals import ExitTotals

    session, end, started_at = current(), RunEnd(), _clock.wall_time()
    totals = ExitTotals(os.getpid(), started_at)

    def explained_ending() -> Ending | None:
        return end.ending and dataclasses.replace(end.ending, explanation=reasons(end.ending))

    def at_end(ending: Ending) -> None:
        for line in totals.lines():
            say(line)
        if temporary:
            shutil.rmtree(temporary, ignore_errors=True)

    session.at_end(at_end)
    if not options.passive:
        session.watch_exit_status()
    program = ServingParent(os.getpid(), started_at, explained_ending)
    server = session.add_server(options, end)
    server._yields_port = True
    server._open({"port": functools.partial(_serve.start, options, totals, program)}, on_error)
    if server.url:
        say(f"serving {addresses(server.url)}")


def start_on_first_use(start: Callable[[], None], options: Options) -> None:
    """Delays `start`, so that a pool worker that imports TensorFlow without using it is skipped."""

    def start_safely() -> None:
        try:
            start()
        except Exception as error:
            log_fault("child", "not started", error)

    session = current()
    if options.passive:  # without probes, the first use cannot be detected
        start_safely()
        return
    session.install_probes()
    session.probes.install_for_first_use()
    if options.catch_sigterm:  # the first use may be outside the main thread, too late for this
        session.sigterm_handler.install()
    _first_use.call_back(start_safely)


def repeat_in_forks(start: Callable[[], None], options: Options) -> None:
    def in_child() -> None:
        if not _is_about_to_exec():
            start_on_first_use(start, options)

    current().in_forked_child = in_child


def _is_about_to_exec() -> bool:
    """Whether subprocess made this fork. It runs the fork hooks if it has a preexec_fn."""
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_globals.get("__name__") == "subprocess" for frame, _ in frames)
