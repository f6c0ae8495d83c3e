"""Starts tfmetrics inside a program that does not know of it.

`run` replaces its own process with `python script.py`, and hands the options to
autostart/sitecustomize.py. The program is then run by the interpreter itself, so its argv, path,
__main__, tracebacks, signals and exit status cannot differ from a plain run.
"""

import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from tfmetrics._cli import _children, _early_imports
from tfmetrics._host import _source_code
from tfmetrics._host._faults import say
from tfmetrics._model._errors import ConfigError, Error
from tfmetrics.exporter import outputs
from tfmetrics.exporter.options import _options
from tfmetrics.exporter.options._declarations import FOR_START

AUTOSTART = Path(__file__).resolve().parents[1] / "autostart"


def run(given: dict[str, Any], program: list[str]) -> NoReturn:
    """`program` is what would follow `python`."""
    keras = given.pop("keras", False) or _options.from_environment("keras")
    children = given.pop("children", False) or _options.from_environment("children")
    _check_options(_options.resolve(given, FOR_START, warn=lambda *_: None))  # the program warns
    _check_program(program)
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise ConfigError("run cannot work under python -E, -I or -S; call tfmetrics.start()")
    python_path = os.environ.get("PYTHONPATH")
    folder = _first_on_path(program)
    settings = {"given": given, "keras": keras, "python_path": python_path, "folder": folder}
    handed = (
        _children.prepare(given, keras) if children else {"_TFMETRICS_RUN": json.dumps(settings)}
    )
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(AUTOSTART), python_path])),
        **handed,
    }
    os.execve(sys.executable, [sys.executable, *_interpreter_flags(), *program], environment)


def start_in_program(handover: str | None, modules_before: set[str]) -> None:
    """Called by sitecustomize: with what `run` handed over, or else at TensorFlow's import."""
    if handover is None and (inherited := _children.handed_down()):
        _start(inherited)
        _children.repeat_in_forks(lambda: _start(inherited))
        return
    if handover is None:
        _start({"keras": _options.from_environment("keras")})
        return
    settings = json.loads(handover)
    del os.environ["PYTHONPATH"]
    if settings["python_path"] is not None:
        os.environ["PYTHONPATH"] = settings["python_path"]
    try:
        # Now, or the sampler would open it just as its first lines close descriptors.
        _source_code.line(os.path.join(os.getcwd(), sys.argv[0]), 1)
        _start(settings)
    finally:
        _early_imports.set_aside(sys.modules.keys() - modules_before, settings["folder"])


def _start(settings: dict[str, Any]) -> None:
    from tfmetrics import _serving, _watching

    options = _options.resolve(settings.get("given", {}), FOR_START)
    if "program" in settings:  # by `run --children`, whose port is another process's
        options = options.replace(port=None)
        _watching.expect_watched_children()
    server = _serving.start_as_guest(options, _go_on_without)
    if settings["keras"]:
        _watching.report_keras()
    if "given" in settings and settings.get("program", os.getpid()) == os.getpid():  # by `run`
        if server.url:
            say(f"serving {server.url}")
        from tfmetrics._cli import _summary

        _serving.at_end(_summary.say_summary)


def _first_on_path(program: list[str]) -> str:
    import zipfile  # here, so that the program does not pay for it

    if program[0] in ("-m", "-"):
        return os.getcwd()
    script = os.path.realpath(program[0])
    is_archive = os.path.isfile(script) and zipfile.is_zipfile(script)
    return script if is_archive or os.path.isdir(script) else os.path.dirname(script)


def _check_options(options: _options.Options) -> None:
    """Raises what would be only a warning once the program has started."""
    from tfmetrics import _wiring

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
