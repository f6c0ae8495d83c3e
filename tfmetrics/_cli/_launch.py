"""Starts tfmetrics inside an unmodified program.

`run` replaces its own process with `python script.py`, and passes the options to
autostart/sitecustomize.py. The interpreter itself then runs the program, so its argv, path,
__main__, tracebacks, signals and exit status are those of a plain run.
"""

import functools
import json
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from tfmetrics import _serving, _wiring
from tfmetrics._cli import _children, _early_imports, _program
from tfmetrics._introspection import _source_code
from tfmetrics._report._wording import ending_title
from tfmetrics._runtime._faults import say
from tfmetrics._server import addresses
from tfmetrics._session import current
from tfmetrics._types import _formatting
from tfmetrics._types._ending import Ending
from tfmetrics._types._errors import ConfigError, Error
from tfmetrics.exporter import outputs
from tfmetrics.exporter.options import _options
from tfmetrics.exporter.options._declarations import FOR_START

AUTOSTART = Path(__file__).resolve().parents[1] / "autostart"
# sitecustomize.py repeats the names of these two variables.
_HANDOVER = "_TFMETRICS_RUN"
_EARLY = "_TFMETRICS_EARLY"  # under --children: the pid that starts before its program, or "all"


def run(given: dict[str, Any], words: list[str]) -> NoReturn:
    """Replaces this process with the program that `words` name."""
    program = _program.find(words)
    if _options.from_environment("disable"):
        os.execv(program.interpreter, program.command)
    children = given.pop("children", False) or _options.from_environment("children")
    options = _options.resolve(given, FOR_START, warn=lambda *_: None)  # the new process will warn
    _check_options(options)
    if program.skips_sitecustomize:
        raise ConfigError("run cannot work under python -E, -I or -S; call tfmetrics.start()")
    if children and (for_children := _children.prepare(options)):
        settings = {"given": given, "folder": program.first_on_path()} | for_children
        variables = {
            "PYTHONPATH": _with_autostart(os.environ.get("PYTHONPATH")),
            _children.VARIABLE: json.dumps(settings),
            _EARLY: "all" if options.catch_sigterm else str(os.getpid()),
        }
    else:
        variables = _handover(given, program, os.environ.get("PYTHONPATH"))
    os.execve(program.interpreter, program.command, {**os.environ, **variables})


def _handover(
    given: dict[str, Any], program: _program.Program, python_path: str | None
) -> dict[str, str]:
    """The variables that start tfmetrics in the program. It removes them before its first line."""
    settings = {"given": given, "folder": program.first_on_path(), "python_path": python_path}
    return {"PYTHONPATH": _with_autostart(python_path), _HANDOVER: json.dumps(settings)}


def _with_autostart(python_path: str | None) -> str:
    return os.pathsep.join(filter(None, [str(AUTOSTART), python_path]))


def _before_exec(
    given: dict[str, Any], path: str, argv: list[str], environment: dict[str, str]
) -> dict[str, str]:
    """Hands over to the program that replaces this one, or else ends the run."""
    if not (os.path.isfile(path) and os.access(path, os.X_OK)):
        return {}  # the call will fail, as when execvp tries each folder of PATH
    if _HANDOVER in environment or _children.VARIABLE in environment:
        return {}  # the program is `tfmetrics run` itself
    if (program := _program.of_exec(path, argv)) and not program.skips_sitecustomize:
        return _handover(given, program, environment.get("PYTHONPATH"))
    say(f"the program replaces itself with {os.path.basename(path)}, which is not monitored")
    current().at_exit(is_called_by_program=True)
    return {}


def start_before_program(modules_before: set[str]) -> None:
    """Called by sitecustomize in a process that `run` has started, before the first line."""
    settings = _children.inherited_settings() if _HANDOVER not in os.environ else None
    try:
        if settings is None:
            settings = json.loads(os.environ.pop(_HANDOVER))
            del os.environ["PYTHONPATH"]
            if settings["python_path"] is not None:
                os.environ["PYTHONPATH"] = settings["python_path"]
            # Read the script early: the sampler could open it while the program closes descriptors.
            _source_code.read(os.path.join(os.getcwd(), sys.argv[0]))
            current().configure(keras=settings["given"].get("keras"))
            _start(_options_of(settings), has_summary=True)
            if not current().settings.is_passive:
                current().exec_hook.install(functools.partial(_before_exec, settings["given"]))
            return
        options = _options_of(settings)
        if options.catch_sigterm:  # uvicorn installs its handler before it imports the app
            current().sigterm_handler.install()
        if settings["program"] == os.getpid() and options.port is not None:
            _children.serve(options, settings["temporary"], _warn_and_continue)
    finally:
        if settings:
            _early_imports.set_aside(sys.modules.keys() - modules_before, settings["folder"])


def start_after_import() -> None:
    """Called by sitecustomize when a process has imported TensorFlow."""
    if (settings := _children.inherited_settings()) is None:
        _start(_options.resolve({}, FOR_START))
        return
    options = _options_of(settings).replace(port=None)  # the program's own process has the port
    current().settings.are_children_watched = True
    current().configure(keras=settings["given"].get("keras"))
    start = functools.partial(_start, options)
    if settings["program"] == os.getpid():
        start(has_summary=True)
    else:
        _children.start_on_first_use(start, options)
    _children.repeat_in_forks(start, options)


def _options_of(settings: dict[str, Any]) -> _options.Options:
    options = _options.resolve(settings["given"], FOR_START)
    return options.replace(directory=options.directory or settings.get("temporary"))


def _start(options: _options.Options, has_summary: bool = False) -> None:
    server = _serving.start_server(options, _warn_and_continue)
    server._yields_port = True  # the program's own start() must not fail because of us
    if has_summary:
        if server.url:
            say(f"serving {addresses(server.url)}")
        current().at_end(say_summary)


def _check_options(options: _options.Options) -> None:
    """Validates the options now, because a mistake is only a warning once the program runs."""
    _wiring.check(options)
    for _, output in outputs.wanted(options):
        if hasattr(output, "check"):
            output.check(options)


def _warn_and_continue(error: Error) -> None:
    say(f"{getattr(error, 'strerror', None) or error}; your program continues without this output")


def say_summary(ending: Ending) -> None:
    for line in _summary(ending).splitlines():
        say(line)


def _summary(ending: Ending) -> str:
    status = _wiring.status_as(None, ending)
    has_results = status.workload or status.all_findings() or ending.is_cut_short
    if current().watcher().has_workers and not has_results:  # such as gunicorn's master
        title = ending_title(ending.how, ending.outcome)
        return f"{title} after {_formatting.duration(status.wall_seconds)}."
    return str(status)
