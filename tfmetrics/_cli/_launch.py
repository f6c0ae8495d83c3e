"""Starts tfmetrics inside a program that does not know of it.

`run` replaces its own process with `python script.py`, and hands the options to
autostart/sitecustomize.py. The program is then run by the interpreter itself, so its argv, path,
__main__, tracebacks, signals and exit status cannot differ from a plain run.
"""

import functools
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from tfmetrics import _serving, _wiring
from tfmetrics._cli import _children, _early_imports
from tfmetrics._introspection import _source_code
from tfmetrics._runtime._faults import say
from tfmetrics._session import current
from tfmetrics._types import _formatting
from tfmetrics._types._ending import Ending
from tfmetrics._types._errors import ConfigError, Error
from tfmetrics.exporter import outputs
from tfmetrics.exporter.options import _options
from tfmetrics.exporter.options._declarations import FOR_START

AUTOSTART = Path(__file__).resolve().parents[1] / "autostart"
# sitecustomize.py knows these two by name.
_HANDOVER = "_TFMETRICS_RUN"
_EARLY = "_TFMETRICS_EARLY"  # under --children: the pid that starts before its program, or "all"


def run(given: dict[str, Any], program: list[str]) -> NoReturn:
    """`program` is what would follow `python`."""
    _check_program(program)
    command = [sys.executable, *_interpreter_flags(), *program]
    if _options.from_environment("disable"):
        os.execv(sys.executable, command)
    keras = given.pop("keras", False) or _options.from_environment("keras")
    children = given.pop("children", False) or _options.from_environment("children")
    options = _options.resolve(given, FOR_START, warn=lambda *_: None)  # the program warns
    _check_options(options)
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise ConfigError("run cannot work under python -E, -I or -S; call tfmetrics.start()")
    python_path = os.environ.get("PYTHONPATH")
    settings = {"given": given, "keras": keras, "folder": _first_on_path(program)}
    if children and (for_children := _children.prepare(options)):
        handed = {
            _children.VARIABLE: json.dumps(settings | for_children),
            _EARLY: "all" if options.catch_sigterm else str(os.getpid()),
        }
    else:
        handed = {_HANDOVER: json.dumps(settings | {"python_path": python_path})}
    path = os.pathsep.join(filter(None, [str(AUTOSTART), python_path]))
    os.execve(sys.executable, command, {**os.environ, "PYTHONPATH": path, **handed})


def start_before_program(modules_before: set[str]) -> None:
    """Called by sitecustomize in a process that `run` has started, before the first line."""
    settings = _children.inherited_settings() if _HANDOVER not in os.environ else None
    try:
        if settings is None:
            settings = json.loads(os.environ.pop(_HANDOVER))
            del os.environ["PYTHONPATH"]
            if settings["python_path"] is not None:
                os.environ["PYTHONPATH"] = settings["python_path"]
            # Now, or the sampler would open it just as its first lines close descriptors.
            _source_code.read(os.path.join(os.getcwd(), sys.argv[0]))
            _start(_options_of(settings), settings["keras"], has_summary=True)
            return
        options = _options_of(settings)
        if options.catch_sigterm:  # now, since uvicorn sets its own before it imports the app
            current().sigterm_handler.install()
        if settings["program"] == os.getpid() and options.port is not None:
            _children.serve(options, settings["temporary"], _go_on_without)
    finally:
        if settings:
            _early_imports.set_aside(sys.modules.keys() - modules_before, settings["folder"])


def start_after_import() -> None:
    """Called by sitecustomize when a process has imported TensorFlow."""
    if (settings := _children.inherited_settings()) is None:
        _start(_options.resolve({}, FOR_START), _options.from_environment("keras"))
        return
    options = _options_of(settings).replace(port=None)  # the program's own process has the port
    current().settings.are_children_watched = True
    start = functools.partial(_start, options, settings["keras"])
    if settings["program"] == os.getpid():
        start(has_summary=True)
    else:
        _children.start_on_first_use(start, options)
    _children.repeat_in_forks(start, options)


def _options_of(settings: dict[str, Any]) -> _options.Options:
    options = _options.resolve(settings["given"], FOR_START)
    return options.replace(directory=options.directory or settings.get("temporary"))


def _start(options: _options.Options, keras: bool, has_summary: bool = False) -> None:
    current().configure(keras=keras)
    server = _serving.start_server(options, _go_on_without)
    server._yields_port = True  # the program must run as it does alone
    if has_summary:
        if server.url:
            say(f"serving {server.url}")
        current().at_end(say_summary)


def _first_on_path(program: list[str]) -> str:
    import zipfile  # here, so that the program does not pay for it

    if program[0] in ("-m", "-"):
        return os.getcwd()
    script = os.path.realpath(program[0])
    is_archive = os.path.isfile(script) and zipfile.is_zipfile(script)
    return script if is_archive or os.path.isdir(script) else os.path.dirname(script)


def _check_options(options: _options.Options) -> None:
    """Raises what would be only a warning once the program has started."""
    _wiring.check(options)
    for _, output in outputs.wanted(options):
        if hasattr(output, "check"):
            output.check(options)


def _check_program(program: list[str]) -> None:
    if program[0] != "-m":
        if program[0] != "-" and not os.path.exists(program[0]):
            raise ConfigError(f"there is no script {program[0]!r}")
        return
    top = program[1].partition(".")[0]  # finding a submodule would run its package
    sys.path.insert(0, os.getcwd())
    if not top or importlib.util.find_spec(top) is None:
        raise ConfigError(f"there is no module {program[1]!r}")


def _interpreter_flags() -> list[str]:
    """Those of `python -u -X dev -m tfmetrics`."""
    flags = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    if flags and flags[-1].startswith("-") and flags[-1].endswith("m"):
        flags[-1] = flags[-1].removesuffix("m")
    return [flag for flag in flags if flag != "-"]


def _go_on_without(error: Error) -> None:
    say(f"{getattr(error, 'strerror', None) or error}; the program runs without it")


def say_summary(ending: Ending) -> None:
    for line in _summary(ending).splitlines():
        say(line)


def _summary(ending: Ending) -> str:
    status = _wiring.status_as(None, ending)
    has_own_news = status.workload or status.all_findings() or ending.is_cut_short
    if current().watcher().has_workers and not has_own_news:  # a server's parent has only waited
        return f"{ending.title} after {_formatting.duration(status.wall_seconds)}."
    return str(status)
