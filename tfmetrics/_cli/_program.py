"""Turns the words after `tfmetrics run` into a Python command line."""

import importlib.util
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from tfmetrics._types._errors import ConfigError

_INTERPRETER_NAME = re.compile(r"python(\d+(\.\d+)?t?)?")
# Short flags can be bundled, as in -um. The first one that takes a value ends the bundle.
_SHORT_FLAGS = re.compile(r"-(?P<switches>[^-cmWX]*)(?:(?P<letter>[cmWX])(?P<value>.*))?", re.S)
# pip and uv start a script through /bin/sh if the interpreter's path does not fit a #! line.
_SHELL_LAUNCHER = re.compile(r"""#!/bin/sh\n'''exec' (.+) "\$0" "\$@"\n""")
_SCRIPT_FOLDER = '"$(dirname -- "$(realpath -- "$0")")"'  # in a relocatable environment of uv
_HEAD_BYTES = 4096


class Program(NamedTuple):
    """A Python command line, split into its parts."""

    interpreter: str
    flags: list[str]  # the interpreter's own, such as -u
    arguments: list[str]  # a script, "-", "-m" and a module, or "-c" and code; then its arguments

    @property
    def command(self) -> list[str]:
        return [self.interpreter, *self.flags, *self.arguments]

    @property
    def skips_sitecustomize(self) -> bool:
        """Whether -E, -I or -S keeps Python from running the file that starts tfmetrics."""
        bundles = filter(None, map(_SHORT_FLAGS.fullmatch, self.flags))
        return any(set(bundle["switches"]) & set("EIS") for bundle in bundles)

    def first_on_path(self) -> str:
        """The folder or archive that Python will put first on sys.path."""
        import zipfile  # imported late, because the program's process imports this module too

        if self.arguments[0] in ("-m", "-c", "-"):
            return os.getcwd()
        script = os.path.realpath(self.arguments[0])
        is_archive = os.path.isfile(script) and zipfile.is_zipfile(script)
        return script if is_archive or os.path.isdir(script) else os.path.dirname(script)


def find(words: list[str]) -> Program:
    """Accepts a script, -m and a module, a `python` command line, or an installed Python command.

    Raises ConfigError if the program does not exist, or belongs to another Python environment.
    """
    name, *rest = words
    is_local = name in ("-m", "-") or _is_runnable(name)
    installed = shutil.which(os.path.abspath(name) if is_local else name)
    if installed and _is_interpreter(installed):
        _require_own_environment(name, installed)
        program = Program(installed, *_split_flags(rest))
    elif installed and not is_local:
        interpreter, flags = _interpreter_of(name, installed)
        _require_own_environment(name, interpreter)
        program = Program(interpreter, flags, [installed, *rest])
    elif is_local or os.sep in name or name.endswith(".py"):
        program = Program(sys.executable, _own_flags(), words)
    else:
        raise ConfigError(f"there is no script {name!r}, and no such command on PATH")
    _check_target(program.arguments)
    return program


def of_exec(path: str, argv: list[str]) -> Program | None:
    """The command line that `os.execv(path, argv)` runs, if it uses this Python environment."""
    try:
        if _is_interpreter(path):
            program = Program(path, *_split_flags(argv[1:]))
        else:
            program = Program(*_interpreter_of(path, path), [path, *argv[1:]])
        _require_own_environment(path, program.interpreter)
    except ConfigError:
        return None
    return program if program.arguments else None


def _is_runnable(path: str) -> bool:
    """A folder without __main__.py is not, so a source folder named python/ hides no command."""
    return os.path.exists(os.path.join(path, "__main__.py") if os.path.isdir(path) else path)


def _is_interpreter(path: str) -> bool:
    return _INTERPRETER_NAME.fullmatch(os.path.basename(path)) is not None


def _split_flags(words: list[str]) -> tuple[list[str], list[str]]:
    """Splits the words after `python` into the interpreter's flags and the program."""
    flags: list[str] = []
    rest = list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        flag = rest.pop(0)
        bundle = _SHORT_FLAGS.fullmatch(flag)
        if bundle and bundle["letter"] in ("c", "m"):
            flags += [f"-{bundle['switches']}"] if bundle["switches"] else []
            attached = [bundle["value"]] if bundle["value"] else []
            return flags, [f"-{bundle['letter']}", *attached, *rest]
        flags.append(flag)
        if flag == "--":
            break
        lacks_value = bundle and bundle["letter"] and not bundle["value"]
        if rest and (lacks_value or flag == "--check-hash-based-pycs"):
            flags.append(rest.pop(0))
    return flags, rest


def _interpreter_of(name: str, script: str) -> tuple[str, list[str]]:
    """The interpreter and the flags that an installed command names in its first lines."""
    head = _head(script)
    words = head.partition("\n")[0][2:].split() if head.startswith("#!") else []
    if launcher := _SHELL_LAUNCHER.match(head):
        folder = shlex.quote(os.path.dirname(os.path.realpath(script)))
        words = shlex.split(launcher[1].replace(_SCRIPT_FOLDER, folder))
    if words and os.path.basename(words[0]) == "env":
        words = [word for word in words[1:] if word != "-S"]
    if not words or not _is_interpreter(words[0]):
        raise _not_python(f"{name!r} ({script})")
    return shutil.which(words[0]) or words[0], words[1:]


def _head(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(_HEAD_BYTES))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None


def _not_python(subject: str) -> ConfigError:
    return ConfigError(
        f"{subject} is not a Python script. Put `tfmetrics run` before the Python command "
        "that it starts, or set PYTHONPATH as `tfmetrics doctor` shows."
    )


def _require_own_environment(name: str, interpreter: str) -> None:
    """Another environment may lack our dependencies, or have another version of Python."""
    if not os.path.exists(interpreter):
        raise ConfigError(f"{name!r} needs the interpreter {interpreter}, which does not exist")
    if _environment_of(interpreter) != _environment_of(sys.executable):
        subject = name if name == interpreter else f"{name!r} uses {interpreter}, which"
        raise ConfigError(
            f"{subject} is not in the same Python environment as tfmetrics ({sys.executable}). "
            f"Install tfmetrics in that environment, and use `{interpreter} -m tfmetrics run`."
        )


def _environment_of(interpreter: str) -> Path:
    """Its virtual environment, or else its file. Several environments can link to one file."""
    folder = Path(interpreter).parent.resolve()
    for root in (folder, folder.parent):
        if (root / "pyvenv.cfg").exists():
            return root
    return Path(interpreter).resolve()


def _own_flags() -> list[str]:
    """The interpreter's flags in a command such as `python -u -X dev -m tfmetrics`."""
    return _split_flags(sys.orig_argv[1:])[0]


def _check_target(arguments: list[str]) -> None:
    """Reports a missing script or module before any output is opened."""
    if arguments in ([], ["-m"], ["-c"]):
        raise ConfigError("run needs a script, or -m and a module, after the interpreter")
    target = arguments[0]
    if target == "-m":
        package = arguments[1].partition(".")[0]  # finding a submodule would run its package
        sys.path.insert(0, os.getcwd())
        if not package or importlib.util.find_spec(package) is None:
            raise ConfigError(f"there is no module {arguments[1]!r}")
    elif target not in ("-c", "-"):
        if not os.path.exists(target):
            raise ConfigError(f"there is no script {target!r}")
        # Only a regular file is read, because reading a pipe would consume the script.
        is_binary = os.path.isfile(target) and _head(target).startswith("\x7fELF")
        if is_binary or target.endswith(".sh"):
            raise _not_python(repr(target))
