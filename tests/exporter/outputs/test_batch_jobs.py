import errno
import fcntl
import json
import os
import re
import socket
import sys

import bcrypt
import pytest
from support import free_port, http, outside, scrape, series, wait_until

import tfmetrics
from tfmetrics.exporter.workers import _slots

JOB = """
    import sys, tfmetrics
    tfmetrics.start()
    print("started")
    sys.stdin.read()
    tfmetrics.record_step(steps=int(sys.argv[1]))
    assert "fastapi" not in sys.modules
"""


@pytest.fixture
def gateway(launch):
    def start(*flags, address=None):
        address = address or f"127.0.0.1:{free_port()}"
        program = outside("prometheus-pushgateway")
        launch(program, f"--web.listen-address={address}", "--persistence.file=", *flags)
        wait_until(lambda: http.get(f"http://{address}/-/ready").status_code in (200, 401))
        return f"http://{address}"

    return start


def steps(url, **settings):
    found = scrape(f"{url}/metrics", **settings).items()
    return {re.sub(r".*{|,?phase=train|}", "", key): n for key, n in found if "steps_total" in key}


def last_flags(url):
    return [n for key, n in scrape(f"{url}/metrics").items() if "delivery_is_last" in key]


def run_together(python, environments):
    """Each job counts its steps just before it exits, and all are alive at once."""
    jobs = []
    for number, env in enumerate(environments, start=1):
        jobs.append(python(JOB, number, env=env))
        jobs[-1].says("started")
    return [job.succeeds().stderr for job in jobs]


def test_jobs_shorter_than_an_interval_report_and_overwrite_nobody(python, gateway):
    url, host = gateway(), socket.gethostname()
    task = json.dumps({"task": {"type": "worker", "index": 1}})
    named = {"TFMETRICS_PUSH_JOB": "a/b é", "TFMETRICS_PUSH_GROUP": "instance=,run=x/y"}
    twin = {"TFMETRICS_PUSH_JOB": "twins"}  # a group's numbers are shared with all tests that run
    extras = [twin, twin, {"TF_CONFIG": task}, {"SLURM_PROCID": "7", "TF_CONFIG": "{"}, named]
    assert run_together(python, [{"TFMETRICS_PUSH": url, **each} for each in extras]) == [""] * 5
    assert steps(url) == {
        f"instance={host},job=twins,process=0": 1,
        f"instance={host},job=twins,process=1": 2,
        f"instance={host},job=tensorflow,process=0,rank=worker-1": 3,
        f"instance={host},job=tensorflow,process=0,rank=7": 4,
        "instance=,job=a/b é,process=0,run=x/y": 5,
    }
    active = [n for key, n in scrape(f"{url}/metrics").items() if "model_active" in key]
    assert active == [0] * 5
    assert last_flags(url) == [1] * 5


def test_a_forked_child_of_multiprocessing_pushes_at_its_end(python, gateway):
    url = gateway()
    python(
        """
        import multiprocessing, sys, tfmetrics
        def work():
            tfmetrics.start(push=sys.argv[1], push_job="forked")
            tfmetrics.record_step(steps=3)
        tfmetrics.start(push=sys.argv[1], push_job="forked")
        multiprocessing.get_context("fork").Process(target=work).start()
        """,
        url,
    ).succeeds()
    assert steps(url) == {f"instance={socket.gethostname()},job=forked,process=1": 3}


def test_the_last_push_has_the_outcome(python, gateway):
    url = gateway()
    job = python(
        "import tfmetrics; tfmetrics.start(); input(); exit(3)", env={"TFMETRICS_PUSH": url}
    )
    wait_until(lambda: last_flags(url))
    assert "tfmetrics_run_ended{" not in http.get(f"{url}/metrics").text
    job.tell()
    assert job.wait() == 3
    (key,) = (key for key in scrape(f"{url}/metrics") if "run_ended" in key)
    assert "how=exit" in key and "outcome=failure" in key


def test_a_killed_job_leaves_its_last_interval(python, gateway):
    url = gateway()
    code = "import tfmetrics as m; m.start(interval=0.05); input(); m.record_step(); input()"
    job = python(code, env={"TFMETRICS_PUSH": url})
    job.tell()
    wait_until(lambda: steps(url))
    job.process.terminate()
    assert job.process.wait(30) < 0
    assert list(steps(url).values()) == [1]
    assert last_flags(url) == [0]


def test_a_gateway_that_is_down_is_a_metric_and_one_line_and_pushing_resumes(gateway, caplog):
    address, failures = f"127.0.0.1:{free_port()}", "tfmetrics_delivery_failures_total"
    with tfmetrics.start(0, push=address, interval=0.05) as server:
        wait_until(lambda: scrape(server.url)[f"{failures}{{output=push}}"] >= 3)
        url = gateway(address=address)
        wait_until(
            lambda: any(
                k.startswith(failures) and n >= 3 for k, n in scrape(f"{url}/metrics").items()
            )
        )
    assert [record.getMessage() for record in caplog.records] == [
        f"tfmetrics: cannot deliver metrics to {url}: "
        "ConnectionRefusedError: [Errno 111] Connection refused"
    ]


def test_a_gateway_that_never_answers_does_not_hold_the_exit(python):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://me:hunter2@127.0.0.1:{silent.getsockname()[1]}"
        code = "from tfmetrics.exporter.outputs import _push; _push.TIMEOUT_SECONDS = 1000\n"
        job = python(code + "import tfmetrics; tfmetrics.start()", env={"TFMETRICS_PUSH": url})
        assert job.wait(30) == 0
    assert re.fullmatch(
        r"tfmetrics: cannot deliver metrics to http://127\S+ no answer in time\n", job.stderr
    )


def test_the_urls_password_is_sent_and_never_shown(python, gateway, tmp_path):
    hashed = bcrypt.hashpw(b"hunter2@/", bcrypt.gensalt(4)).decode()
    (tmp_path / "web.yml").write_text(f"basic_auth_users:\n  me: {hashed}\n")
    url = gateway("--web.config.file=web.yml")
    logins = [url.replace("://", f"://me:{password}@") for password in ("hunter2%40%2F", "hunter2")]
    errors = run_together(python, [{"TFMETRICS_PUSH": login} for login in logins])
    assert errors == ["", f"tfmetrics: cannot deliver metrics to {url}: Refused: HTTP 401\n"]
    assert list(steps(url, auth=("me", "hunter2@/")).values()) == [1]
    assert "hunter2" not in http.get(f"{url}/metrics", auth=("me", "hunter2@/")).text


def test_node_exporter_serves_the_files_of_several_workers(python, launch, tmp_path):
    task = json.dumps({"task": {"type": "chief", "index": 0}})
    extras = [{}, {}, {"TF_CONFIG": task}, {"TFMETRICS_TEXTFILE": "other.prom"}]
    assert (
        run_together(python, [{"TFMETRICS_TEXTFILE": "job.prom", **e} for e in extras]) == [""] * 4
    )
    files = ["job.prom", "job.1.prom", "job.chief-0.prom", "other.prom"]
    assert sorted(os.listdir(tmp_path)) == sorted(files)

    address = f"127.0.0.1:{free_port()}"
    node = launch(outside("prometheus-node-exporter"), f"--web.listen-address={address}",
                  "--collector.disable-defaults", "--collector.textfile",
                  f"--collector.textfile.directory={tmp_path}")  # fmt: skip
    found = wait_until(lambda: steps(f"http://{address}"))
    assert found == {f",textfile={name}": n for n, name in enumerate(files, start=1)}
    assert scrape(f"http://{address}/metrics")["node_textfile_scrape_error"] == 0
    assert "level=error" not in node.stderr


def test_a_reader_never_sees_half_a_file(launch, tmp_path):
    code = "import tfmetrics, prometheus_client as p; p.Gauge('large', 'x' * 10**6)\n"
    launch(
        sys.executable, "-c", code + "tfmetrics.start(textfile='job.prom', interval=0.01); input()"
    )
    wait_until((tmp_path / "job.prom").exists)
    versions = set()
    while len(versions) < 50:
        page = (tmp_path / "job.prom").read_bytes()
        assert page.endswith(b'large{textfile="job.prom"} 0.0\n')
        versions.add(hash(page))


def test_writing_resumes_when_the_folder_is_back(tmp_path, caplog):
    folder, key = (
        tmp_path / "a",
        "tfmetrics_delivery_failures_total{output=textfile,textfile=job.prom}",
    )
    folder.mkdir()
    with tfmetrics.start(textfile=folder / "job.prom", interval=0.01):
        folder.rename(tmp_path / "b")
        wait_until(lambda: caplog.records)
        folder.mkdir()
    assert series((folder / "job.prom").read_bytes())[key] >= 1
    assert len(caplog.records) == 1


def test_writers_with_one_pid_and_one_path_each_get_a_report(python, tmp_path):
    """As in containers that share a volume, where each job has the pid 1."""
    code = """
        import tfmetrics
        for number in range(4):
            tfmetrics.start(0, report="run.json", labels={"number": str(number)})
        """
    job = python(code)
    assert job.wait(30) == 0
    pid = job.process.pid
    found = {f.name: json.loads(f.read_text())["run"]["labels"] for f in tmp_path.iterdir()}
    names = ["run", f"run.{pid}", f"run.{pid}-2", f"run.{pid}-3"]
    assert found == {f"{name}.json": {"number": str(n)} for n, name in enumerate(names)}


def test_a_folder_in_which_no_lock_succeeds_is_an_error_and_no_hang(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise BlockingIOError(errno.EWOULDBLOCK, "")

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(_slots, "MAX_SLOTS", 5)
    with pytest.raises(tfmetrics.ConfigError, match="none of 5 locks could be taken"):
        tfmetrics.start(textfile=tmp_path / "job.prom")
