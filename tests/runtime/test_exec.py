"""A program that replaces itself with `os.exec*`."""

import json
import sys

import pytest
from support import TFMETRICS, free_port

JOB = """#!{python}
import os, sys, tfmetrics
if "again" not in sys.argv:
    {call}
for _ in tfmetrics.steps(range(7)):
    pass
print([name for name in os.environ if "TFMETRICS" in name], "autostart" in str(os.environ))
"""


@pytest.fixture
def run(launch, tmp_path):
    def run_job(call, *flags):
        (tmp_path / "job.py").write_text(JOB.format(python=sys.executable, call=call))
        (tmp_path / "job.py").chmod(0o755)
        flags = "--port", free_port(), "--report=run.json", *flags
        job = launch(*TFMETRICS, "run", *flags, "job.py").succeeds()
        return job, json.loads((tmp_path / "run.json").read_text())

    return run_job


@pytest.mark.parametrize(
    "call",
    [
        "os.execl(sys.executable, sys.executable, *sys.argv, 'again')",
        "os.execvpe('job.py', ['job.py', 'again'], {**os.environ, 'PATH': '/missing:.'})",
    ],
    ids=["interpreter", "script on the path"],
)
def test_the_new_program_is_monitored_with_the_same_options(run, call):
    job, report = run(call)
    assert (report["state"], report["steps"]) == ("finished", {"train": 7})
    assert job.stdout == "[] False\n"
    assert "cannot" not in job.stderr


def test_another_kind_of_program_ends_the_run_and_gets_no_variables(run):
    job, report = run("os.execvp('env', ['env'])")
    assert (report["state"], report["ending"]["outcome"]) == ("finished", "unknown")
    assert "replaces itself with env, which is not monitored" in job.stderr
    assert "_TFMETRICS" not in job.stdout and "autostart" not in job.stdout


def test_a_forked_child_is_left_alone(run):
    job, report = run("os.wait() if os.fork() else os.execvp('true', ['true'])")
    assert report["steps"] == {"train": 7}
    assert "not monitored" not in job.stderr
