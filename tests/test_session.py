"""What a session starts and patches, and how `stop`, `passive` and TFMETRICS_DISABLE undo that."""

import json

import pytest
from support import TFMETRICS, scrape, wait_until

import tfmetrics

# Everything that tfmetrics could have patched or left behind.
TRACES = """
    import ctypes, gc, os, signal, sys, time, types

    def patches():
        found = [each.__name__ for each in map(type, sys.meta_path) if "tfm" in each.__module__]
        if type(vars(SystemExit)["code"]) is not types.MemberDescriptorType:
            found.append("SystemExit.code")
        if ctypes.c_void_p.from_address(id(sys.exit) + 16).value != plain_exit:
            found.append("sys.exit")
        if signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
            found.append("SIGTERM")
        for name, module in list(sys.modules.items()):
            if name.startswith(("tensorflow.python.", "keras.src.")):
                classes = [each for each in vars(module).values() if issubclass(type(each), type)]
                for owner in (module, *classes):
                    found += [k for k, v in vars(owner).items() if type(v).__name__ == "Probe"]
        return sorted(set(found))

    def threads_and_descriptors():
        return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

    plain_exit = ctypes.c_void_p.from_address(id(sys.exit) + 16).value  # its C definition
"""


@pytest.mark.smoke
def test_stop_ends_every_thread_and_removes_every_patch(python):
    python(
        TRACES
        + """
    import urllib.request, keras, tensorflow as tf, tfmetrics
    call, x = tf.function(tf.square), tf.ones(1)
    call(x)
    plain = vars(type(call))["__call__"], threads_and_descriptors(), gc.get_threshold()
    assert patches() == []
    for round in (1, 2):
        server = tfmetrics.start(0, report="run.json", directory="run", catch_sigterm=True)
        call(x), urllib.request.urlopen(server.url).close(), tfmetrics.profile(30)
        assert {"__call__", "fit", "SystemExit.code", "SIGTERM", "_Hook"} <= set(patches())
        tfmetrics.stop()
        deadline = time.monotonic() + 30
        while threads_and_descriptors() != plain[1]:  # a thread is listed for a moment longer
            assert time.monotonic() < deadline, (threads_and_descriptors(), plain)
        call(x)
        assert (vars(type(call))["__call__"], gc.get_threshold()) == (plain[0], plain[2])
        assert tfmetrics.status().calls[0].count == round
        tfmetrics.snapshot(), tfmetrics.findings()
        assert (patches(), threads_and_descriptors()[0]) == ([], plain[1][0])
    """
    ).succeeds()


def test_a_probe_that_other_code_has_wrapped_stays_whole_and_counts_once(session, monkeypatch):
    import tensorflow as tf

    session.watch()
    probe, wrapped = tf.GradientTape.gradient, []
    monkeypatch.setattr(tf.GradientTape, "gradient", lambda *a: wrapped.append(probe(*a)))
    tfmetrics.stop()
    session.watch()
    weight = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        loss = weight * 2
    tape.gradient(loss, weight)
    weight.assign_sub(wrapped[0])
    assert (weight.numpy(), tfmetrics.status().steps) == (-1, {"train": 1})
    assert not isinstance(vars(tf.GradientTape)["gradient"], type(probe))
    monkeypatch.undo()


def test_the_time_after_stop_is_a_blind_spot_and_no_stall(session):
    for _ in tfmetrics.steps(range(30)):
        pass
    for _ in tfmetrics.steps(range(1)):
        tfmetrics.stop()
        with session.watcher().recorder.aggregator() as aggregator:
            aggregator.birth -= 1000
        session.watcher()._stopped_at -= 1000
        status = tfmetrics.status()
    assert status.findings == ()
    assert "not measured for 17 min after tfmetrics.stop()" in status.blind_spots[0]


@pytest.mark.slow
def test_with_passive_no_function_patches_anything(python):
    python(
        TRACES
        + """
    import tfmetrics
    function = getattr(tfmetrics, sys.argv[1])
    function(0, passive=True) if function is tfmetrics.start else function(passive=True)
    import keras, tensorflow as tf
    for _ in tfmetrics.steps(range(3)):
        tf.function(lambda: tf.ones([]))()
    for function in (tfmetrics.router, tfmetrics.create_app, tfmetrics.Collector, tfmetrics.render):
        function(passive=True)
    status = tfmetrics.status()
    assert (patches(), status.steps, status.calls, status.lines) == ([], {"train": 3}, (), ())
    assert "passive" in status.blind_spots[0]
    assert b"tensorflow_" in tfmetrics.render()
    """,
        "start",
    ).succeeds()


@pytest.mark.parametrize("function", ["router", "create_app", "Collector", "render"])
def test_passive_keeps_each_function_from_installing_probes(session, function):
    import tensorflow as tf

    getattr(tfmetrics, function)(passive=True)
    assert type(vars(tf.GradientTape)["gradient"]).__name__ == "function"
    session.settings.is_passive = False
    session.install_probes()
    assert type(vars(tf.GradientTape)["gradient"]).__name__ == "Probe"
    getattr(tfmetrics, function)(passive=True)
    assert type(vars(tf.GradientTape)["gradient"]).__name__ == "function"


@pytest.mark.parametrize("value", ["1", " True\r", '"yes"'])
def test_disabled_run_only_runs_the_program(launch, tmp_path, value):
    (tmp_path / "job.py").write_text(
        "import sys; print([m for m in sys.modules if 'tfmetrics' in m and 'editable' not in m])"
    )
    command = [*TFMETRICS, "run", "--children", "--report=run.json", "job.py"]
    job = launch(*command, env={"TFMETRICS_DISABLE": value}).succeeds()
    assert (job.stdout, job.stderr, list(tmp_path.glob("*.json"))) == ("[]\n", "", [])


def test_disabled_the_public_functions_work_and_do_nothing(python, tmp_path):
    python(
        TRACES
        + """
    import tfmetrics
    before = threads_and_descriptors()
    with tfmetrics.start(0, report="run.json", catch_sigterm=True) as server:
        assert (server.url, server.port) == (None, None)
        assert list(tfmetrics.steps("ab")) == ["a", "b"]
        tfmetrics.record_step(loss=1), tfmetrics.record_values(loss=1), tfmetrics.router()
        assert b"tfmetrics_time" not in tfmetrics.render()
        assert (patches(), threads_and_descriptors()) == ([], before)
        status = tfmetrics.status()
    assert not status.steps and "TFMETRICS_DISABLE" in status.blind_spots[0]
    tfmetrics.stop()
    """,
        env={"TFMETRICS_DISABLE": "1"},
    ).succeeds()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("is_on", [False, True])
def test_debug_adds_tracebacks_and_says_what_is_installed(python, is_on):
    job = python(
        """
        import tfmetrics
        from tfmetrics.reader import _devices
        _devices.memory_metrics = lambda: 1 / 0
        tfmetrics.start(0)
        tfmetrics.render()
        """,
        env={"TFMETRICS_DEBUG": str(is_on)},
    ).succeeds()
    assert "the source 'device_memory' is down: ZeroDivisionError" in job.stderr
    told = ["Traceback (most", "in gather", "patched SystemExit.code", "started the output 'port'"]
    assert [each in job.stderr for each in told] == [is_on] * 4


@pytest.mark.smoke
def test_run_serves_on_uvicorn_and_a_killed_job_leaves_its_last_step_and_line(launch, tmp_path):
    (tmp_path / "job.py").write_text(
        "import tfmetrics\nfor step in tfmetrics.steps(range(100)):\n    if step == 70: input()\n"
    )
    job = launch(*TFMETRICS, "run", "--port=0", "--report=run.json", "--interval=50ms", "job.py")
    wait_until(lambda: scrape(job.url).get("tfmetrics_model_steps_total{phase=train}") == 70)

    def last_seen():
        return json.loads((tmp_path / "run.json").read_text())["last_seen"]

    wait_until(lambda: last_seen()["code"] == "if step == 70: input()")
    job.process.terminate()
    job.ends_with(-15)
    place, step, save = last_seen()["explanation"]
    assert place == f"The program was last seen at {tmp_path}/job.py:3."
    assert step == "Training reached step 70 of 100."
    assert save.startswith("No checkpoint was detected")
