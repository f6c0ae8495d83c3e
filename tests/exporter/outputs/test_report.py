import json
import random
import time

import pytest
from support import ROOT, TFMETRICS, status_of, wait_until

import tfmetrics
from tfmetrics._report import _files

PROMISED = {"format", "findings", "past_findings", "time", "steps", "wall_seconds", "ended"}
STORED = ROOT / "tests/released/report-format-1.json"


@pytest.mark.parametrize(
    ("ending", "ended"), [("pass", "exit"), ("sys.exit(3)", "exit"), ("1 / 0", "exception")]
)
@pytest.mark.parametrize("name", ["run.json", "run.html"])
def test_a_run_leaves_a_report_and_a_summary(launch, tmp_path, name, ending, ended):
    (tmp_path / "job.py").write_text(
        f"import sys, tfmetrics\nfor _ in tfmetrics.steps(range(7)): pass\ninput()\n{ending}"
    )
    job = launch(*TFMETRICS, "run", "--port=0", "--report", name, "job.py")
    live = status_of(job.url)
    job.tell()
    job.wait()
    report = _files.read(tmp_path / name)
    assert report.keys() == live.keys() >= PROMISED
    assert (report["format"], report["steps"], report["ended"]) == (1, {"train": 7}, ended)
    assert sum(report["time"].values()) == pytest.approx(report["wall_seconds"])
    assert f"tfmetrics: {'Finished' if ending == 'pass' else 'Failed'} after " in job.stderr
    assert sorted(each.name for each in tmp_path.iterdir()) == ["job.py", name]


def test_each_worker_writes_its_own(python, tmp_path):
    code = "import tfmetrics; tfmetrics.start(0, report='run.json'); print('up'); open(0).read()"
    workers = {}
    for name, env in [("run", {}), ("run.3", {"SLURM_PROCID": "3"}), ("run.{}", {})]:
        (worker := python(code, env=env)).says("up")
        workers[name.format(worker.process.pid) + ".json"] = worker
    pids = {name: worker.succeeds().process.pid for name, worker in workers.items()}
    assert {f.name: json.loads(f.read_text())["run"]["pid"] for f in tmp_path.iterdir()} == pids


@pytest.mark.slow
def test_a_job_that_is_killed_at_any_moment_leaves_a_whole_report(python, tmp_path):
    parent = python(
        """
        import os, sys, tfmetrics, tfmetrics.exporter.outputs._report
        for name in sys.stdin:
            if not (pid := os.fork()):
                tfmetrics.start(report=name.strip(), interval=0.01, directory="sockets")
                while True:
                    tfmetrics.record_step(loss=1)
            input()
            os.kill(pid, 9), os.waitpid(pid, 0), print("killed", name)
        """
    )
    moments = random.Random(0)
    for number in range(50):
        parent.tell(name := f"{number}.{('json', 'html')[number % 2]}")
        wait_until((tmp_path / name).exists, every=0.01)
        time.sleep(moments.uniform(0, 0.1))
        parent.tell()
        parent.says(f"killed {name}")
        assert _files.read(tmp_path / name)["ended"] is None


def test_long_labels_and_many_cells_leave_the_report_small(python, tmp_path):
    code = """
        import prometheus_client, tfmetrics
        for number in range(300):
            gauge = prometheus_client.Gauge(f"g{number}", "Help.", ["key"])
            for cell in range(25):
                gauge.labels(f"{cell}" + "<" * 500).set(1)
        tfmetrics.start(0, report="run.html")
        """
    python(code).succeeds()
    assert (tmp_path / "run.html").stat().st_size < 1_000_000


def test_a_report_has_every_key_of_the_stored_one_of_format_1(tmp_path):
    def keys(value, path=""):
        items = value.items() if isinstance(value, dict) else ()
        return {path}.union(*(keys(each, f"{path}/{key}") for key, each in items))

    with tfmetrics.start(0, report=tmp_path / "run.json", labels={"run": "a"}):
        for _ in tfmetrics.steps(range(3)):
            tfmetrics.record_step(phase="evaluate")
    stored, written = (json.loads(f.read_text()) for f in (STORED, tmp_path / "run.json"))
    assert keys(stored) - keys(written) == set()
