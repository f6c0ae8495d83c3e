"""`run --children`, with real servers and real TensorFlow."""

import os
import re
import signal
import socket
import subprocess
import textwrap

import pytest
from support import TFMETRICS, free_port, http, scrape, status_of, wait_until

APP = """
import os, tensorflow, tfmetrics
served = tfmetrics.Counter("/app/requests", "Requests.").get_cell()

def wsgi(environ, start_response):
    served.increase_by(1)
    start_response("200 OK", [])
    return [b"%d" % os.getpid()]

async def asgi(scope, receive, send):
    served.increase_by(1)
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"%d" % os.getpid()})
"""
GUNICORN = "gunicorn --workers=2 --timeout=200 --bind=127.0.0.1:PORT app:wsgi"
UVICORN = "uvicorn --workers=2 --timeout-worker-healthcheck=200 --lifespan=off --port=PORT app:asgi"


@pytest.fixture
def run(launch, tmp_path):
    (tmp_path / "tmp").mkdir()

    def start(*arguments, code=""):
        (tmp_path / "app.py").write_text(textwrap.dedent(code))
        env = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path / "tmp")}
        return launch(*TFMETRICS, "run", "--children", *arguments, env=env)

    return start


def values(url, name):
    return [value for key, value in scrape(url).items() if key.startswith(name + "{")]


def leaves_nothing_behind(job, tmp_path):
    wait_until(lambda: not list(tmp_path.glob("tmp/tfmetrics-*")))
    with pytest.raises(OSError, match="refused"):
        http.get(job.url)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "processes"), [(GUNICORN, 2), (f"{GUNICORN} --preload", 3), (UVICORN, 2)]
)
def test_a_servers_workers_share_one_port_and_a_reload_is_no_death(
    run, tmp_path, command, processes
):
    port = free_port()
    arguments = command.replace("PORT", str(port)).split()
    job = run("--port=0", "--label=run=a", "-m", *arguments, code=APP)
    wait_until(lambda: values(job.url, "app_requests_total") == [0] * processes, 120)
    answered = {
        int(wait_until(lambda: http.get(f"http://127.0.0.1:{port}")).text) for _ in range(20)
    }
    assert sum(values(job.url, "app_requests_total")) == 20
    assert "app_requests_total{process=1,run=a}" in scrape(job.url)
    assert answered <= {each["run"]["pid"] for each in status_of(job.url)["processes"]}
    if "--preload" in command:
        wait_until(lambda: status_of(job.url)["processes"][0]["state"] == "idle")
    assert status_of(job.url)["blind_spots"] == []

    job.process.send_signal(signal.SIGHUP)
    wait_until(lambda: values(job.url, "app_requests_total") == [0] * processes, 120)
    assert not [key for key in scrape(job.url) if re.search("_killed|outcome=failure", key)]
    job.process.terminate()
    job.succeeds()
    assert "tfmetrics: Time:" not in job.stderr  # of the parent, which has only waited
    leaves_nothing_behind(job, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_program_and_its_workers_are_watched_and_each_has_one_summary(run, method):
    code = """
        import multiprocessing, subprocess, sys, tensorflow, tfmetrics

        def work(done):
            tfmetrics.record_step(steps=7)
            done.wait()

        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            worker = context.Process(target=work, args=(done := context.Event(),))
            subprocess.run("true", preexec_fn=int)
            tfmetrics.record_step(steps=3)
            worker.start()
            input()
            done.set()
            worker.join()
            print("joined")
            input()
            sys.exit(3)
        """
    job = run("--port=0", "app.py", method, code=code)
    wait_until(lambda: sorted(values(job.url, "tfmetrics_model_steps_total")) == [3, 7], 120)
    assert len(status_of(job.url)["processes"]) == 2
    job.tell()
    job.says("joined")
    wait_until(lambda: [e["fate"] for e in status_of(job.url)["processes"]] == ["up", "finished"])
    job.tell()
    assert job.wait() == 3
    assert len(re.findall(r"tfmetrics: \w+ after \d", job.stderr)) == 1
    assert job.stderr.count("tfmetrics: 1 worker made 7 train steps.\n") == 1


@pytest.mark.slow
def test_the_summary_of_the_workers_is_there_when_the_program_has_ended(tmp_path):
    (tmp_path / "app.py").write_text(
        "import os, sys, time, tensorflow as tf\n"
        "call = tf.function(tf.square)\n"
        "for _ in range(50): call(tf.ones(1))\n"
        "while not os.path.exists('go'): time.sleep(0.01)\n"
    )
    (tmp_path / "parent.py").write_text(
        "import subprocess, sys; sys.exit(3 + subprocess.call([sys.executable, 'app.py']))"
    )
    port, log = free_port(), tmp_path / "log"
    command = [*TFMETRICS, "run", "--children", f"--port={port}", "parent.py"]
    with log.open("w") as stderr, subprocess.Popen(command, cwd=tmp_path, stderr=stderr) as job:
        try:
            url = f"http://127.0.0.1:{port}/metrics"
            wait_until(lambda: status_of(url)["processes"], 120)
        finally:
            (tmp_path / "go").touch()
        os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)  # returns at once, unlike a poll
        said = log.read_text()
    assert job.returncode == 3
    assert "tfmetrics: 1 worker made 50 calls.\ntfmetrics: square: " in said


def test_the_program_has_no_new_child_or_descriptor_and_its_pipes_close(tmp_path):
    code = """
        import os, sys
        print(sorted(os.listdir("/proc/self/fd")), flush=True)
        try:
            os.wait()
        except ChildProcessError:
            sys.exit(3)
        """
    command = [*TFMETRICS, "run", "--port=0", "-"]
    ended = subprocess.run(
        command,
        input=textwrap.dedent(code),
        capture_output=True,
        text=True,
        timeout=60,
        env=os.environ | {"TFMETRICS_CHILDREN": "1"},
    )
    assert (ended.returncode, ended.stdout) == (3, "['0', '1', '2', '3']\n")
    assert re.fullmatch(r"tfmetrics: serving \S+\n", ended.stderr)


def test_the_port_outlasts_a_ctrl_c_but_not_a_killed_program(run, tmp_path):
    code = """
        import signal
        signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
        print("waiting")
        input()
        """
    job = run("--port=0", "app.py", code=code)
    job.says("waiting")
    os.killpg(job.process.pid, signal.SIGINT)  # the group that we started it in
    job.says("interrupted")
    assert status_of(job.url)["processes"] == []
    assert list(tmp_path.glob("tmp/tfmetrics-*"))
    job.process.kill()
    leaves_nothing_behind(job, tmp_path)


def test_a_taken_port_is_one_line_and_a_wrong_option_an_error(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        job = run(f"--port={taken.getsockname()[1]}", "app.py", code="print('ran')").succeeds()
    assert job.stdout == "ran\n"
    assert re.fullmatch("tfmetrics: cannot listen .*; the program runs without it\n", job.stderr)
    wrong = run("--port=0", "--label=process=1", "app.py")
    assert wrong.wait() == 2 and "'process' is set for you" in wrong.stderr


@pytest.mark.slow
def test_without_a_port_each_process_has_its_own_output(run, tmp_path):
    code = """
        import multiprocessing, tensorflow, tfmetrics
        worker = multiprocessing.get_context("fork").Process(target=tfmetrics.record_step)
        worker.start()
        worker.join()
        """
    job = run("--textfile=job.prom", "app.py", code=code).succeeds()
    assert "serving" not in job.stderr
    stepped = {
        each.name: "\ntfmetrics_model_steps_total{" in each.read_text()
        for each in tmp_path.glob("*.prom")
    }
    assert stepped == {"job.prom": False, "job.1.prom": True}


def test_the_wait_for_the_summary_runs_no_sleep_that_the_program_has_patched(run):
    """That of gevent would let the program's greenlets run on after its end."""
    code = "import time; time.sleep = lambda _: print('slept')"
    assert run("--port=0", "app.py", code=code).succeeds().stdout == ""
