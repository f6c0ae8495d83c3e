import json
import os
import re
import signal
import socket
import sys
from pathlib import Path

import pytest
from support import ROOT, TFMETRICS, free_port, http, scrape, series

import tfmetrics
from tfmetrics._report import _files, _summary

RUN = [*TFMETRICS, "run", "--port", "0"]
AUTOSTART = str(Path(tfmetrics.__file__).with_name("autostart"))

SELF_PORTRAIT = """
import atexit, os, pickle, signal, sys, traceback
class Mine: pass
atexit.register(lambda: print(pickle.dumps(Mine())))
print(sys.argv, sys.path, sorted(globals()), __name__, __file__, __package__, sys.flags)
print(sorted(os.environ.items()), signal.getsignal(signal.SIGINT), traceback.format_stack())
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), "tensorflow" in sys.modules)
exec(sys.argv[-1])
"""


@pytest.fixture
def broken_tensorflow(tmp_path):
    """Variables under which importing TensorFlow fails, as where it is not installed."""
    (tmp_path / "hide").mkdir()
    (tmp_path / "hide/sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    return {"PYTHONPATH": str(tmp_path / "hide")}


@pytest.mark.parametrize(
    ("program", "ending"),
    [
        (["app/main.py"], "pass"),
        (["app/main.py"], "sys.exit('a message')"),
        (["app/main.py"], "raise KeyboardInterrupt"),
        (["app/main.py"], "os.kill(os.getpid(), signal.SIGTERM)"),
        (["-m", "app.main"], "1 / 0"),
    ],
)
def test_run_is_the_same_as_python(launch, tmp_path, program, ending):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.py").write_text(SELF_PORTRAIT)
    arguments, env = [*program, "--port", "1", "--", "-m", ending], {"PYTHONPATH": f"/a:{ROOT}"}
    plain = launch(sys.executable, "-O", *arguments, env=env)
    ours = launch(sys.executable, "-O", *RUN[1:], *arguments, env=env)
    assert ours.wait() == plain.wait()
    assert ours.stdout == plain.stdout != ""
    theirs, _, summary = re.sub(r"\w+ed after", "\0", ours.stderr).partition("tfmetrics: \0")
    page = ours.url.removesuffix("metrics")
    assert theirs == f"tfmetrics: serving {ours.url} and the status page at {page}\n{plain.stderr}"
    assert all(line.startswith("tfmetrics: ") for line in summary.splitlines()[1:])


@pytest.mark.parametrize(
    "command", ["python job.py", "python3 -OX utf8 -um job", "./bin/tool", "tool"]
)
def test_run_of_a_command_is_the_same_as_the_command(launch, tmp_path, command):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tool").write_text(f"#!{sys.executable}{SELF_PORTRAIT}")
    (tmp_path / "bin/tool").chmod(0o755)
    (tmp_path / "job.py").write_text(SELF_PORTRAIT)
    env = {"PATH": f"{tmp_path / 'bin'}:{Path(sys.executable).parent}"}
    words = [*command.split(), "--port", "1", "print(sys.executable); sys.exit(3)"]
    plain, ours = launch(*words, env=env), launch(*RUN, *words, env=env)
    assert ours.wait() == plain.wait() == 3
    assert ours.stdout == plain.stdout
    assert ours.stderr.startswith(f"tfmetrics: serving {ours.url}")


def test_help_describes_the_product_and_groups_the_options(launch):
    top, run = launch(*TFMETRICS, "--help"), launch(*TFMETRICS, "run", "--help")
    assert (
        "Exports TensorFlow's internal metrics to Prometheus and to your tests, "
        "and shows where a job's time goes."
    ) in " ".join(top.succeeds().stdout.split())
    assert re.search(r"\nreports and other outputs:\n  --report FILE", run.succeeds().stdout)


@pytest.mark.parametrize("stored", sorted(ROOT.glob("tests/released/*.json")), ids=lambda p: p.name)
def test_show_prints_the_summary_of_a_stored_report(launch, stored):
    summary = _summary.of_report(_files.read(str(stored)))
    shown = launch(*TFMETRICS, "show", stored, env={"PYTHONIOENCODING": "ascii"}).succeeds()
    assert summary
    assert shown.stdout == summary.encode("ascii", "backslashreplace").decode() + "\n"


def test_run_takes_flags_over_variables(launch, tmp_path):
    (tmp_path / "job.py").write_text("input()")
    env = {"TFMETRICS_LABELS": "a=variable", "TFMETRICS_PORT": "1"}
    job = launch(*RUN, "--label", "a=x,y", "--label=b=2", "job.py", env=env)
    assert scrape(job.url)["tfmetrics_source_up{a=x,y,b=2,source=registry}"] == 0


def test_on_a_taken_port_run_warns_and_the_rest_goes_on(launch, tmp_path):
    (tmp_path / "job.py").write_text("print('ran')")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        job = launch(
            *TFMETRICS, "run", "--port", port, "--textfile", "job.prom", "job.py"
        ).succeeds()
    assert job.stdout == "ran\n"
    assert job.stderr.startswith(f"tfmetrics: cannot listen on 127.0.0.1:{port}: Address already")
    assert (tmp_path / "job.prom").exists()


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        ("run missing.py", {}, "there is no script 'missing.py'"),
        ("run -m missing.module", {}, "there is no module 'missing.module'"),
        ("run", {}, "run needs a script"),
        ("run no-such-command", {}, "no script 'no-such-command', and no such command on PATH"),
        ("run sh job.py", {}, "is not a Python script"),
        (f"run {sys.executable} -uE job.py", {}, "cannot work under python -E"),
        ("show missing.json", {}, "cannot read missing.json"),
        ("run --port http job.py", {}, "--port 'http': expected a whole number"),
        ("run --label a job.py", {}, "--label 'a': expected name=value"),
        ("run --web-config none.yml job.py", {}, "none.yml': No such file"),
        ("run --textfile none/job.prom job.py", {}, "cannot write in"),
        ("run --psuh=http://me:hunter2@gateway job.py", {}, "unrecognized arguments: ***@gateway"),
        ("run job.py", {"TFMETRICS_MAX_CELLS": "many"}, "TFMETRICS_MAX_CELLS='many'"),
        ("run job.py", {"TFMETRICS_KERAS": "3"}, "TFMETRICS_KERAS='3': expected true or false"),
        ("run --report none/run.html job.py", {}, "cannot write in"),
        ("run --report run.pdf job.py", {}, "expected a .html or .json file"),
        ("run --mute slow job.py", {}, "expected a kind of finding: calls_failing"),
        ("demo --seconds soon", {}, "'soon'"),
        ("demo --scenario fire", {}, "'fire'"),
        ("serve", {}, "serve needs --directory"),
        ("", {}, "required"),
    ],
)
def test_bad_input_is_one_line_and_status_2(launch, tmp_path, arguments, env, message):
    (tmp_path / "job.py").write_text("print('ran')")
    child = launch(*TFMETRICS, *arguments.split(), env=env)
    assert (child.wait(), child.stdout, child.stderr.count("\n")) == (2, "", 1)
    assert message in child.stderr


@pytest.mark.slow
def test_list_and_doctor(launch):
    table, listed, doctor = (
        launch(*TFMETRICS, *words) for words in (["list"], ["list", "--json"], ["doctor"])
    )
    lines = [line.split() for line in table.succeeds().stdout.splitlines()]
    assert ["/tensorflow/data/bytes_read", "counter", "tensorflow_data_bytes_read_total{name}",
            ":tensorflow:data:bytes_read",
            "name=TFRecord|TextLineDataset|FixedLengthRecord"] in lines  # fmt: skip
    rows = {row["path"]: row for row in json.loads(listed.succeeds().stdout)}
    assert len(rows) == len(lines) - 1
    assert rows["/tensorflow/data/model"]["default"] is False
    assert f"ok    registry: read {len(rows)} metrics" in doctor.succeeds().stdout


@pytest.mark.slow
def test_without_tensorflow_the_page_answers_and_doctor_says_what_to_do(
    launch, tmp_path, broken_tensorflow
):
    (tmp_path / "job.py").write_text("input()")
    job = launch(*RUN, "job.py", env=broken_tensorflow)
    assert scrape(job.url)["tfmetrics_source_up{source=registry}"] == 0
    for command in (["doctor"], ["list"], ["demo", "--port", "0"]):
        child = launch(*TFMETRICS, *command, env=broken_tensorflow)
        assert child.wait() == 1
        assert "pip install" in child.stdout + child.stderr
        assert "Traceback" not in child.stderr


@pytest.mark.parametrize("launcher", ["run", "autostart"])
def test_a_program_that_calls_start_itself_gets_the_port(launch, tmp_path, launcher):
    (tmp_path / "job.py").write_text(
        "import tfmetrics, tensorflow\n"
        "server = tfmetrics.start(labels={'by': 'program'})\n"
        "print('started', server.port)\n"
        "input()\n"
        "tfmetrics.record_step(steps=7)\n"
    )
    port = free_port()
    env = {"TFMETRICS_PORT": str(port)}
    if launcher == "run":
        job = launch(*TFMETRICS, "run", "--textfile", "job.prom", "job.py", env=env)
    else:
        job = launch(sys.executable, "job.py", env=env | {"PYTHONPATH": AUTOSTART})
    job.says(f"started {port}")
    assert "tfmetrics_source_up{by=program,source=training}" in scrape(
        f"http://127.0.0.1:{port}/metrics"
    )
    job.tell()
    assert f"the program's own start() takes over port {port}" in job.succeeds().stderr
    if launcher == "run":
        assert re.search(r"steps_total.* 7\n", (tmp_path / "job.prom").read_text())


def test_autostart_chains_and_leaves_other_processes_alone(python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'theirs'")
    code = "import sys, sitecustomize; print(sitecustomize.MARK, sys.path, sorted(sys.modules))"
    plain = python(code, env={"PYTHONPATH": str(tmp_path)}).succeeds()
    ours = python(code, env={"PYTHONPATH": f"{AUTOSTART}{os.pathsep}{tmp_path}"}).succeeds()
    assert (ours.stdout, ours.stderr) == (plain.stdout, "")


@pytest.mark.slow
def test_autostart_starts_at_tensorflows_import_and_never_raises(python, tmp_path):
    code = """
        import sys, tensorflow as tf
        tf.function(lambda: None).get_concrete_function()
        print("done", "fastapi" in sys.modules)
        """
    good = python(code, env={"PYTHONPATH": AUTOSTART, "TFMETRICS_TEXTFILE": "job.prom"})
    bad = python(code, env={"PYTHONPATH": AUTOSTART, "TFMETRICS_INTERVAL": "often"})
    assert good.succeeds().stdout == bad.succeeds().stdout == "done False\n"
    assert 'function="<lambda>"} 1' in (tmp_path / "job.prom").read_text()
    assert "tfmetrics: not started: TFMETRICS_INTERVAL='often'" in bad.stderr


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["run", "autostart"])
def test_a_variable_turns_on_what_the_keras_flag_does(launch, tmp_path, launcher):
    (tmp_path / "job.py").write_text(
        "import keras, numpy\n"
        "model = keras.Sequential([keras.layers.Dense(1)])\n"
        "model.compile(loss='mse')\n"
        "model.fit(numpy.ones((7, 1)), numpy.ones(7), batch_size=1)\n"
    )
    env = {"TFMETRICS_KERAS": "true", "TFMETRICS_TEXTFILE": "job.prom"}
    if launcher == "run":
        launch(*TFMETRICS, "run", "job.py", env=env).succeeds()
    else:
        launch(sys.executable, "job.py", env=env | {"PYTHONPATH": AUTOSTART}).succeeds()
    found = series((tmp_path / "job.prom").read_text())
    assert found["tfmetrics_model_steps_total{phase=train,textfile=job.prom}"] == 7


def test_serve_ends_cleanly_on_a_signal(launch):
    serve = launch(*TFMETRICS, "serve", "--directory", "run", "--port", "0")
    assert scrape(serve.url) == {}
    assert "<html" in http.get(serve.says(r"(?<=status page at )\S+")).text
    serve.process.send_signal(signal.SIGTERM)
    assert (serve.wait(), serve.stderr) == (0, "")


@pytest.mark.parametrize(
    "command",
    [
        'cat job.py | "$@" /dev/stdin',
        'cat job.py | "$@" -',
        '"$@" <(cat job.py)',
        'mkfifo fifo; cat job.py > fifo & "$@" fifo; status=$?; rm fifo; exit $status',
    ],
)
def test_a_script_from_a_pipe_runs_as_it_does_alone(launch, tmp_path, command):
    (tmp_path / "job.py").write_text(
        "import sys, time, tfmetrics\n"
        "for _ in tfmetrics.steps(range(30)): time.sleep(0.01)\n"  # its lines are looked for
        "print('ran'); sys.exit(3)"
    )
    for runner in ([sys.executable], RUN):
        job = launch("bash", "-c", command, "bash", *runner)
        assert (job.wait(60), job.stdout) == (3, "ran\n"), job.stderr


def test_a_web_config_from_a_pipe_is_left_for_the_server_to_read(launch, tmp_path):
    (tmp_path / "job.py").write_text("input()")
    headers = "http_server_config: {headers: {X-Frame-Options: deny}}"
    job = launch("bash", "-c", f'"$@" --web-config <(echo "{headers}") job.py', "bash", *RUN)
    assert http.get(job.url).headers["X-Frame-Options"] == "deny"
