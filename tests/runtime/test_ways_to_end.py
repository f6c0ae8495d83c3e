"""The report, the summary and the metric say how a job ended, without affecting the job."""

import json
import re

import pytest
from support import ROOT, TFMETRICS, series

STEPS = "import sys, tfmetrics\nfor step in tfmetrics.steps(range(100)):\n    if step == 70: {}\n"


@pytest.fixture(autouse=True)
def _plain_tracebacks(monkeypatch):
    monkeypatch.setenv("EXCEPTIONGROUP_NO_PATCH", "1")  # see docs/environments.md


@pytest.fixture
def ending(tmp_path):
    return lambda: json.loads((tmp_path / "run.json").read_text())["ending"]


@pytest.mark.parametrize(
    ("code", "status", "how", "outcome", "summary"),
    [
        ("pass", 0, "exit", "success", r"Finished after [\d.]+ m?s\. No steps"),
        ("sys.exit()", 0, "exit", "success", "Finished"),
        ("sys.exit(3)", 3, "exit", "failure", "Failed .* The program exited with status 3"),
        ("raise SystemExit(256 + 4)", 4, "exit", "failure", "status 4"),
        ("exit('no data')", 1, "exit", "failure", "status 1: no data"),
        ("try: sys.exit(3)\nexcept SystemExit as e: print(e.code)", 0, "exit", "success", "Fin"),
        ("\n{}['key']", 1, "exception", "failure", r"raised KeyError at \S*job.py:3: 'key'"),
        ("(", 1, "exception", "failure", "raised SyntaxError"),
        ("signal.raise_signal(2)", -2, "interrupt", "unknown", r"Interrupted .* Ctrl-C .*py:2"),
        ("os.kill(os.getpid(), 15); print(1)", -15, "signal", "failure", r"SIGTERM .*job.py:2"),
    ],
)
def test_each_way_to_end(pair, tmp_path, ending, code, status, how, outcome, summary):
    jobs = pair(
        f"import os, signal, sys\n{code}",
        "--report=run.json",
        "--textfile=job.prom",
        "--catch-sigterm",
    )
    assert jobs.compare(status) == []
    assert (ending()["how"], ending()["outcome"]) == (how, outcome)
    assert ending()["status"] == (status if status >= 0 else None)
    assert re.search(summary, re.search(r"tfmetrics: \w+ after .*", jobs.hosting.stderr)[0])
    assert ("nothing to judge" in jobs.hosting.stderr) <= (outcome == "success")
    found = series((tmp_path / "job.prom").read_bytes())
    assert {key: n for key, n in found.items() if "run_ended" in key} == {
        f"tfmetrics_run_ended{{how={how},outcome={outcome},textfile=job.prom}}": 1
    }


@pytest.mark.parametrize(
    ("before", "after", "status", "reported"),
    [
        ("from sys import exit", "exit(3)", 3, [3]),
        ("", "server.close(); sys.exit(3)", 3, [None]),
        ("", "with server: sys.exit(3)", 3, [3]),
        ("", "atexit._run_exitfuncs(); os._exit(3)", 3, [None]),
        ("", "sys.exit((1, 2))", 1, [1, None]),
        ("plain = sys.exit; sys.exit = lambda n: plain(n)", "sys.exit(3)", 3, [3, None]),
        ("", "sys.excepthook = lambda *_: sys.exit(5); 1 / 0", 5, [5]),
        ("import code", "code.InteractiveConsole().push('1 / 0')", 0, [0]),
    ],
)
def test_a_status_is_right_or_else_not_given(python, ending, before, after, status, reported):
    start = "server = tfmetrics.start(0, report='run.json')"
    assert python(f"import atexit, os, sys, tfmetrics\n{before}\n{start}\n{after}").wait() == status
    assert ending()["status"] in reported
    assert (ending()["outcome"] == "success") == (status == 0)


def test_a_module_that_exits_gives_its_status(launch, tmp_path, ending):
    (tmp_path / "job.py").write_text("import sys; sys.exit(3)")
    assert launch(*TFMETRICS, "run", "--port=0", "--report=run.json", "-m", "job").wait() == 3
    assert ending()["status"] == 3


def test_the_job_can_use_a_system_exit_as_before(pair):
    code = """
        import pickle, sys
        error = SystemExit(1)
        error.code = 2
        print(error.code, pickle.loads(pickle.dumps(error)).code, sys.exit, sys.exit.__doc__)
        del error.code
        print(error.code, vars(error), sys.excepthook is sys.__excepthook__)
        sys.exit(1, 2)
        """
    assert pair(code, "--port=0", "--report=run.json").compare(status=1) == []


def test_no_code_of_the_users_runs_for_a_message(pair, ending):
    code = """
        class Loud:
            def __repr__(self):
                return print("repr") or "loud"
        class Mine(Exception):
            def __str__(self):
                return print("str") or "mine"
        raise Mine("cannot reach https://me:hunter2@db", Loud())
        """
    assert pair(code, "--port=0", "--report=run.json").compare(status=1) == []
    assert ending()["exception"] == "Mine"
    assert ending()["message"] == "('cannot reach https://***@db', <Loud>)"


def test_the_summary_leads_with_the_cause_and_keeps_findings_apart(launch, tmp_path, ending):
    fail = "tfmetrics.record_values(loss=float('nan')); raise ValueError('bad row')"
    (tmp_path / "job.py").write_text(STEPS.format(fail))
    job = launch(*TFMETRICS, "run", "--port=0", "--report=run.json", "job.py")
    job.wait()
    lines = re.findall("(?m)^tfmetrics: +(?!serving)(.*)", job.stderr)
    assert re.fullmatch(
        r"Failed after .* The program raised ValueError at \S*job.py:3: bad row", lines[0]
    )
    assert re.fullmatch(r"Training reached step 7[01] of 100\.", lines[1])
    assert lines[2].startswith("No checkpoint was detected")
    apart = lines.index("Findings (may be unrelated to the exit):")
    assert lines[apart + 1].endswith("(loss_not_finite), critical")
    assert ending()["location"]["line"] == 3 and ending()["code"].endswith('ValueError("***")')


@pytest.mark.slow
def test_a_keras_job_that_runs_out_of_memory_tells_the_growth_and_the_work_lost(python, ending):
    code = """
        import keras, numpy, tensorflow as tf, tfmetrics
        from support import wait_until
        tfmetrics.start(0, report="run.json")
        model, kept = keras.Sequential([keras.layers.Dense(1)]), []
        model.compile(loss="mse")
        def after(batch, logs):
            if batch == 29:
                wait_until(lambda: any(tfmetrics.status().timeline["steps"][:-1]))
                model.save_weights("model.weights.h5")
                kept.append(numpy.ones(2**24))
            if batch == 69:
                tf.ones([2**22, 2**22])
        hook = keras.callbacks.LambdaCallback(on_train_batch_end=after)
        callbacks = [tfmetrics.keras.MetricsCallback(), hook]
        model.fit(numpy.ones((100, 1)), numpy.ones(100), 1, 2, 0, callbacks)
        """
    assert python(code, env={"PYTHONPATH": str(ROOT / "tests")}).wait() == 1
    found = ending()
    assert (found["exception"], found["out_of_memory"]) == ("ResourceExhaustedError", "host")
    assert found["message"].startswith("OOM when allocating tensor with shape[4194304,4194304]")
    assert found["step"] in (69, 70) and (found["total_steps"], found["unsaved_steps"]) == (200, 40)
    assert found["code"] == "tf.ones([2**22, 2**22])"
    said = " ".join(found["explanation"])
    assert re.search(r"out of memory on the host\. Process memory grew from \d+", said)
    assert "The work since the last checkpoint is lost: 40 steps" in said
