"""SIGTERM ends a job as it would alone. With catch_sigterm, the job delivers once more first."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest
import requests
from support import PROGRAMS, TFMETRICS, http, outside, series

CATCHING = ["--port=0", "--report=run.json", "--catch-sigterm"]
KILLED = -signal.SIGTERM


IS_CAUGHT = """
        import re
        def is_caught():
            mask = re.search(r"SigCgt:\\s*(\\w+)", open("/proc/self/status").read())[1]
            return bool(int(mask, 16) >> 14 & 1)
"""


@pytest.fixture
def report(tmp_path):
    return lambda name="run": json.loads((tmp_path / f"{name}.json").read_text())


def terminate(jobs, times=1):
    for job in (jobs.hosting, jobs.alone):
        job.says("ready")
        for _ in range(times):
            job.process.terminate()
        job.process.wait(30)


def test_by_default_no_handler_is_installed_and_a_pool_starts_no_more_work(pair):
    code = f"""{IS_CAUGHT}
        import os, signal, subprocess, threading
        from concurrent.futures import ThreadPoolExecutor
        print(is_caught(), signal.getsignal(signal.SIGTERM), flush=True)
        def trial(number):
            subprocess.run(["sleep", "60"] if number == 0 else ["echo", "started after the signal"])
        threading.Timer(0.3, os.killpg, (0, signal.SIGTERM)).start()  # the group that is its own
        list(ThreadPoolExecutor(1).map(trial, range(2)))
        """
    jobs = pair(code, "--port=0", "--report=run.json")
    assert jobs.compare(KILLED) == []
    assert jobs.hosting.stdout.startswith("False ")


def test_by_default_it_dies_although_the_gil_is_never_free(pair):
    code = """
        import ctypes
        print("ready", flush=True)
        ctypes.PyDLL(None).read(0, ctypes.create_string_buffer(1), 1)
        """
    jobs = pair(code, "--port=0", "--report=run.json")
    terminate(jobs)
    assert jobs.compare(KILLED) == []


@pytest.mark.parametrize("times", [1, 20])
def test_the_report_is_current_and_the_job_does_nothing_more(pair, report, times):
    code = """
        import sys, tfmetrics
        try:
            for step in tfmetrics.steps(range(100)):
                if step == 70:
                    print("ready", flush=True)
                    sys.stdin.read()
        finally:
            print("cleaning up")
        """
    jobs = pair(code, *CATCHING)
    terminate(jobs, times)
    assert jobs.compare(KILLED) == []
    ending = report()["ending"]
    assert (ending["signal"], ending["step"], ending["total_steps"]) == ("SIGTERM", 70, 100)
    assert report()["ended"] is None


@pytest.mark.parametrize(
    "handler",
    [
        "signal.signal(signal.SIGTERM, lambda *_: print('handled'))",
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)",
        "before = signal.signal(15, lambda *given: callable(before) and before(*given))",
    ],
    ids=["handled", "ignored", "chained"],
)
def test_a_handler_of_the_jobs_decides(pair, report, handler):
    code = f"""
        import signal
        {handler}
        signal.raise_signal(signal.SIGTERM)
        print("goes on")
        """
    assert pair(code, *CATCHING).compare(status=0) == []
    assert report()["ending"]["outcome"] == "success"


def test_a_signal_that_the_job_inherits_as_ignored_stays_so(launch, tmp_path):
    (tmp_path / "job.py").write_text("import signal; signal.raise_signal(signal.SIGTERM)")
    shell = ["sh", "-c", 'trap "" TERM; exec "$@"', "sh"]
    launch(*shell, *TFMETRICS, "run", *CATCHING, "job.py").succeeds()


def test_it_holds_again_once_the_job_has_put_the_default_back(launch, tmp_path, report):
    """As uvicorn does when it has shut down."""
    code = """if True:
        import signal
        signal.signal(signal.SIGTERM, signal.signal(signal.SIGTERM, print))
        signal.raise_signal(signal.SIGTERM)
        """
    (tmp_path / "job.py").write_text(code)
    assert launch(*TFMETRICS, "run", *CATCHING, "job.py").wait(30) == KILLED
    assert report()["ending"]["how"] == "signal"


def test_nothing_changes_for_its_children(pair, report):
    code = f"""{IS_CAUGHT}
        import os, subprocess, warnings
        warnings.simplefilter("ignore")  # of a fork beside threads
        if (child := os.fork()) == 0:
            print(is_caught(), flush=True)
            os.kill(os.getpid(), 15)
        print(os.waitpid(child, 0)[1], subprocess.call("kill $$", shell=True))
        """
    assert pair(code, *CATCHING).compare(status=0) == []
    assert report()["ending"]["outcome"] == "success"


def test_as_pid_1_it_is_not_ended(launch, tmp_path):
    namespace = [outside("unshare"), "--map-root-user", "--pid", "--fork"]
    if subprocess.run([*namespace, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no namespace of pids")
    (tmp_path / "job.py").write_text("import os; os.kill(os.getpid(), 15); print(os.getpid())")
    job = launch(*namespace, *TFMETRICS, "run", *CATCHING, "job.py")
    assert job.succeeds().stdout == "1\n"


def test_a_gateway_that_hangs_keeps_neither_the_job_nor_its_report(pair, report):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        push = f"--push=127.0.0.1:{silent.getsockname()[1]}"
        jobs = pair("print('ready', flush=True); input()", push, *CATCHING[1:])
        terminate(jobs)
    assert jobs.hosting.wait() == KILLED
    assert report()["ending"]["how"] == "signal"


@contextlib.contextmanager
def scraped(url):
    def scrape_until_gone():
        with contextlib.suppress(requests.RequestException):
            while True:
                http.get(url, timeout=30)

    scraper = threading.Thread(target=scrape_until_gone)
    scraper.start()
    yield
    scraper.join()


@pytest.mark.slow
def test_at_50_random_moments(launch, tmp_path, report):
    parent, moments = launch(sys.executable, PROGRAMS / "terminated.py"), random.Random(0)
    for number in range(50):
        name, pastime = f"job{number}", ("training", "scraped", "saving", "forking")[number % 4]
        parent.tell(f"{name} {pastime}")
        _, _, pid, _, url = parent.says(rf"{name} is \d+ at \S+\n").split()
        with scraped(url) if pastime == "scraped" else contextlib.nullcontext():
            time.sleep(moments.uniform(0, 0.1))
            os.kill(int(pid), signal.SIGTERM)
        assert parent.says(rf"{name} ended with \S+\.").endswith(f"{KILLED}.")
        assert report(name)["ending"]["how"] == "signal", pastime
        made = (tmp_path / f"{name}.steps").stat().st_size
        assert made - 1 <= report(name)["steps"]["train"] <= made, pastime
        ended = f"tfmetrics_run_ended{{how=signal,outcome=failure,textfile={name}.prom}}"
        assert series((tmp_path / f"{name}.prom").read_bytes())[ended] == 1


ASGI = """
async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})
"""


@pytest.mark.parametrize("flags", [[], ["--catch-sigterm"]])
def test_a_graceful_shutdown_of_uvicorn_is_a_success(launch, tmp_path, report, flags):
    (tmp_path / "app.py").write_text(ASGI)
    outputs = ["--report=run.json", "--textfile=job.prom"]
    job = launch(
        *TFMETRICS,
        "run",
        *flags,
        *outputs,
        "-m",
        "uvicorn",
        "--port=0",
        "--lifespan=off",
        "app:app",
    )
    job.says("Uvicorn running")
    job.process.terminate()
    job.ends_with(KILLED)
    assert (report()["ending"]["outcome"], report()["ending"]["signal"]) == ("success", "SIGTERM")
    found = series((tmp_path / "job.prom").read_bytes())
    assert found["tfmetrics_run_ended{how=exit,outcome=success,textfile=job.prom}"] == 1
    assert found["tfmetrics_delivery_is_last{textfile=job.prom}"] == 1
    assert job.stderr.count("tfmetrics: Finished after") == 1
