"""What `serve` keeps of a worker, for each way in which it can exit."""

import re
import signal
import sys
import textwrap

import pytest
import requests
from support import http, scrape, status_of, wait_until

WORKER = """
    import os, signal, sys, tfmetrics
    tfmetrics.start(directory="run", labels={"run": "a"})
    tfmetrics.record_step(steps=5)
    exec(sys.argv[1])
"""


def exits(url):
    found = (
        re.match(r"tfmetrics_worker_exits_total{cause=(\w+),run=a}", key) for key in scrape(url)
    )
    values = scrape(url)
    return {match[1]: values[match[0]] for match in found if match}


def steps(url):
    return scrape(url).get("tfmetrics_model_steps_total{phase=train,process=0,run=a}")


def test_workers_that_come_and_go_unseen_are_counted_and_a_new_serve_goes_on(serve, python):
    hub = serve()
    assert scrape(hub.url) == {}
    hub.process.send_signal(signal.SIGSTOP)
    endings = {"pass": 0, "os._exit(0)": 0, "os._exit(3)": 3, "1 / 0": 1, "os.abort()": -6}
    for code, status in endings.items():
        python(WORKER, f"import resource; resource.setrlimit(4, (0, 0)); {code}").ends_with(status)
    python(WORKER, "print('working'); input()").says("working")
    hub.process.send_signal(signal.SIGCONT)
    assert (steps(hub.url), exits(hub.url)) == (25, {"finished": 2, "failed": 2, "killed": 1})
    fates = sorted(each["fate"] for each in status_of(hub.url)["processes"])
    assert fates[-1] == "up" and "killed" not in fates

    hub.process.terminate()
    hub.succeeds()
    later = serve()
    assert (steps(later.url), exits(later.url)["failed"]) == (25, 2)
    assert hub.stderr == later.stderr == ""


def test_a_killed_worker_counts_once_and_keeps_what_was_scraped(serve, python):
    hub = serve()
    assert scrape(hub.url) == {}
    worker = python(WORKER, "input()")
    wait_until(lambda: steps(hub.url) == 5 and status_of(hub.url)["processes"])
    assert exits(hub.url) == {"finished": 0, "failed": 0, "killed": 0}
    worker.process.kill()
    wait_until(lambda: exits(hub.url)["killed"] == 1)
    assert steps(hub.url) == 5
    python(WORKER, "pass").succeeds()
    assert (steps(hub.url), exits(hub.url)) == (10, {"finished": 1, "failed": 0, "killed": 1})


def test_a_scrape_that_prometheus_has_given_up_does_not_use_up_the_0(serve, python):
    hub, name = serve(), "tfmetrics_model_steps_total{phase=train,process=0,run=a}"
    headers = {"X-Prometheus-Scrape-Timeout-Seconds": "30", "User-Agent": "Prometheus"}
    assert scrape(hub.url, headers=headers) == {}
    python(WORKER, "pass").succeeds()
    hub.process.send_signal(signal.SIGSTOP)
    with pytest.raises(requests.Timeout):
        http.get(hub.url, headers=headers, timeout=0.1)
    hub.process.send_signal(signal.SIGCONT)
    assert steps(hub.url) == 5
    assert scrape(hub.url, headers=headers)[name] == 0
    wait_until(lambda: scrape(hub.url, headers=headers)[name] == 5)


def test_without_serve_a_worker_leaves_no_file(python, tmp_path):
    python(WORKER, "os._exit(0)").succeeds()
    assert list((tmp_path / "run").iterdir()) == []


def test_a_sigterm_during_os_exit_comes_too_late_as_it_would_alone(serve, python):
    assert scrape((hub := serve()).url) == {}
    code = """if True:
        import prometheus_client
        class Terminating:
            def collect(self):
                return os.kill(os.getpid(), signal.SIGTERM) or [] if is_exiting else []
        is_exiting = False
        prometheus_client.REGISTRY.register(Terminating())
        is_exiting = True
        os._exit(0)
        """
    python("import prometheus_client\n" + textwrap.dedent(WORKER), code).succeeds()
    assert exits(hub.url)["finished"] == 1


def test_damaged_files_are_reported_and_passed_over(serve, python, tmp_path):
    (tmp_path / "run").mkdir(0o700)
    for name in ("counters.json", "traffic.json", "1-0.exit"):
        (tmp_path / "run" / name).write_text("[1")
    hub = serve()
    assert scrape(hub.url) == {}
    python(WORKER, "pass").succeeds()
    assert steps(hub.url) == 5
    assert hub.stderr.count("cannot read") == 3


def test_the_patched_functions_behave_as_before(launch):
    code = """if True:
        import os, pickle, signal, traceback, tfmetrics
        plain = os._exit, signal.raise_signal
        server = tfmetrics.start(directory="run")
        for function, original in zip((os._exit, signal.raise_signal), plain):
            assert function is not original and repr(function) == repr(original)
            assert pickle.loads(pickle.dumps(function)) is function
            try:
                function("text")
            except TypeError as error:
                assert error.__traceback__.tb_next is None
        if (child := os.fork()) == 0:
            os._exit(status=7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        assert os.path.exists("run/0.sock")
        tfmetrics.stop()
        assert (os._exit, signal.raise_signal) == plain
        """
    launch(sys.executable, "-c", code).succeeds()
