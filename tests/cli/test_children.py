"""`run --children`, with real servers and real TensorFlow."""

import functools
import json
import os
import re
import signal
import socket
import subprocess
import textwrap
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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

    def ask_until_two_workers_have_answered():
        answered = []
        with ThreadPoolExecutor(4) as pool:
            ask = functools.partial(wait_until, lambda: http.get(f"http://127.0.0.1:{port}"), 120)
            answers = lambda: [int(each.text) for each in pool.map(lambda _: ask(), range(8))]  # noqa: E731
            wait_until(lambda: answered.extend(answers()) or len(set(answered)) == 2, 120)
        return answered

    answered = ask_until_two_workers_have_answered()
    counts = values(job.url, "app_requests_total")
    assert (len(counts), sum(counts)) == (processes, len(answered))
    assert "app_requests_total{process=1,run=a}" in scrape(job.url)
    assert set(answered) <= {each["run"]["pid"] for each in status_of(job.url)["processes"]}
    if "--preload" in command:
        wait_until(lambda: status_of(job.url)["processes"][0]["state"] == "idle")
    assert status_of(job.url)["blind_spots"] == []

    job.process.send_signal(signal.SIGHUP)
    finished = "tfmetrics_worker_exits_total{cause=finished,run=a}"
    wait_until(lambda: scrape(job.url)[finished] == 2, 120)
    wait_until(lambda: sum(values(job.url, "app_requests_total")) == len(answered), 120)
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
    assert "tfmetrics: 1 worker made 50 calls.\n" in said
    assert "Calls (whole run):\ntfmetrics:   square: 50 calls" in said


NO_CHILD = """
    import os, sys
    print(os.getpid(), [each for each in os.listdir("/proc/self/fd") if int(each) < 512])
    try:
        os.wait()
    except ChildProcessError:
        sys.exit(3)
"""


@pytest.mark.parametrize("as_pid_1", [False, True])
def test_the_program_has_no_new_child_and_no_new_low_descriptor(launch, tmp_path, as_pid_1):
    namespace = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"] * as_pid_1
    if subprocess.run([*namespace, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no namespace of pids")
    (tmp_path / "job.py").write_text(textwrap.dedent(NO_CHILD))
    job = launch(*namespace, *TFMETRICS, "run", "--children", "--port=0", "job.py").ends_with(3)
    assert job.stdout == f"{1 if as_pid_1 else job.process.pid} ['0', '1', '2', '3']\n"
    assert re.fullmatch(r"tfmetrics: serving \S+ and the status page at \S+\n", job.stderr)


def test_the_port_is_the_programs_own_so_there_is_no_helper_to_lose(run, tmp_path):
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
    listening = rf":{urllib.parse.urlsplit(job.url).port:04X} \S+ 0A(?: +\S+){{5}} +(\d+)"
    (inode,) = re.findall(listening, Path("/proc/net/tcp").read_text())
    assert f"socket:[{inode}]" in map(
        os.readlink, Path(f"/proc/{job.process.pid}/fd").glob("51[2-4]")
    )
    assert list(tmp_path.glob("tmp/tfmetrics-*"))
    job.tell()
    leaves_nothing_behind(job.succeeds(), tmp_path)


def test_without_a_temporary_folder_the_program_runs_and_is_watched_alone(python, tmp_path):
    (tmp_path / "job.py").write_text("import tfmetrics; tfmetrics.record_step(steps=3)")
    job = python(
        """
        import sys, tempfile
        from tfmetrics._cli._main import main
        tempfile.tempdir = "/proc"  # which even root cannot write to
        sys.orig_argv = sys.argv = ["tfmetrics", "run", "--children", "--port=0", "job.py"]
        main()
        """
    ).succeeds()
    assert re.search("child processes are not monitored. Pass a writable directory", job.stderr)
    assert "3 train steps" in job.stderr


POOL = """
    import multiprocessing, os, sys, tensorflow as tf

    def threads(use):
        eval(use)
        return len(os.listdir("/proc/self/task"))

    if __name__ == "__main__":
        for use in sys.argv[2:]:
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.apply(threads, [use]) == 1)
                pool.close()
                pool.join()
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_is_watched_only_once_it_uses_tensorflow(run, tmp_path, method):
    uses = ["abs(-1)", "tf.ones(2) + 1", "tf.function(lambda: 1, autograph=False)()"]
    job = run("--report=run.json", "--port=0", "app.py", method, *uses, code=POOL).succeeds()
    reports = [json.loads(each.read_text()) for each in tmp_path.glob("run*.json")]
    assert sorted(sum(each["count"] for each in report["calls"]) for report in reports) == [0, 0, 1]
    if method == "fork":  # importing TensorFlow starts threads of its own
        assert job.stdout.split() == ["True", "False", "False"]


def test_a_taken_port_is_one_line_and_a_wrong_option_an_error(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        job = run(f"--port={taken.getsockname()[1]}", "app.py", code="print('ran')").succeeds()
    assert job.stdout == "ran\n"
    assert re.fullmatch(
        "tfmetrics: cannot listen .*; your program continues without this output\n", job.stderr
    )
    wrong = run("--port=0", "--label=process=1", "app.py")
    assert wrong.wait() == 2 and "'process' is set by tfmetrics" in wrong.stderr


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
