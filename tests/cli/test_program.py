"""How `tfmetrics run` finds the program that its arguments name."""

import os
import sys
from pathlib import Path

import pytest

from tfmetrics import ConfigError
from tfmetrics._cli._program import find

BIN = Path(sys.executable).parent


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    """Works in a folder with a job.py. Returns a function that puts a command on PATH."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "job.py").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{BIN}")
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name, text):
        path = tmp_path / "bin" / name
        path.write_text(text)
        path.chmod(0o755)
        return str(path)

    return write


@pytest.mark.parametrize(
    ("words", "flags", "arguments"),
    [
        ("python job.py -u", "", "job.py -u"),
        ("python3 -u -X dev -Wignore job.py", "-u -X dev -Wignore", "job.py"),
        ("python -um job a", "-u", "-m job a"),
        ("python -mjob", "", "-m job"),
        ("python -c pass -I", "", "-c pass -I"),
        ("python --check-hash-based-pycs never -", "--check-hash-based-pycs never", "-"),
        ("python -WError -- job.py", "-WError --", "job.py"),
    ],
)
def test_the_interpreters_flags_are_separated_from_the_program(words, flags, arguments):
    program = find(words.split())
    assert program == (str(BIN / words.split()[0]), flags.split(), arguments.split())
    assert not program.skips_sitecustomize


@pytest.mark.parametrize(
    ("head", "flags"),
    [
        (f"#!{BIN}/python -u", ["-u"]),
        ("#!/usr/bin/env python", []),
        ("#!/usr/bin/env -S python -u", ["-u"]),
        (f"#!/bin/sh\n'''exec' \"{BIN}/python\" \"$0\" \"$@\"\n' '''", []),
    ],
)
def test_an_installed_command_runs_on_the_interpreter_that_it_names(install, head, flags):
    script = install("tool", f"{head}\n")
    assert find(["tool", "app:app"]) == (f"{BIN}/python", flags, [script, "app:app"])


def test_a_local_file_wins_over_a_command_but_a_source_folder_does_not(install):
    script = install("tool", f"#!{sys.executable}\n")
    Path("tool").mkdir()
    assert find(["tool"]).arguments == [script]
    Path("tool/__main__.py").touch()
    assert find(["tool"]).arguments == ["tool"]
    Path("python").touch()
    assert find(["python", "job.py"]).arguments == ["python", "job.py"]


def test_another_environment_is_refused_even_if_it_links_to_the_same_python(install, tmp_path):
    (tmp_path / "pyvenv.cfg").touch()
    (tmp_path / "bin/python").symlink_to(sys.executable)
    install("tool", f"#!{tmp_path}/bin/python\n")
    for name in ("python", "bin/python", "tool"):
        with pytest.raises(ConfigError, match=f"use `{tmp_path}/bin/python -m tfmetrics run`"):
            find([name, "job.py"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("python -u", "run needs a script"),
        ("python -m", "run needs a script"),
        ("python missing.py", "there is no script 'missing.py'"),
        ("python -m missing", "there is no module 'missing'"),
        ("wrapper", "is not a Python script"),
        ("bin/start.sh", "is not a Python script"),
        ("/bin/sh", "is not a Python script"),
        ("stale", "needs the interpreter /removed/python, which does not exist"),
    ],
)
def test_what_cannot_run_is_refused(install, words, message):
    install("wrapper", "#!/bin/sh\npython job.py\n")
    install("start.sh", "python job.py\n")
    install("stale", "#!/removed/python\n")
    with pytest.raises(ConfigError, match=message):
        find(words.split())
