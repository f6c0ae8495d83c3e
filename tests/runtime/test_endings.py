"""However a job ends, it ends as it would alone, and its last delivery is made."""

import sys
from pathlib import Path

import pytest
from support import series

import tfmetrics

AUTOSTART = str(Path(tfmetrics.__file__).with_name("autostart"))


def last_flag(file):
    return series(file.read_bytes())[f"tfmetrics_delivery_is_last{{textfile={file.name}}}"]


FORKSERVER_JOB = """
import multiprocessing, sys

def work():
    import prometheus_client
    prometheus_client.Gauge("rows", "Rows.").set(5)

if __name__ == "__main__":
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(sys.argv[1:])
    child = context.Process(target=work)
    child.start()
    child.join()
    print(child.exitcode)
else:
    import tensorflow  # as the program is imported, before a child is bootstrapped
"""


@pytest.mark.slow
@pytest.mark.parametrize("preload", [[], ["__main__"], ["tensorflow"]], ids=str)
def test_an_autostarted_child_of_a_forkserver_delivers_at_its_end(launch, tmp_path, preload):
    (tmp_path / "job.py").write_text(FORKSERVER_JOB)
    env = {"PYTHONPATH": AUTOSTART, "TFMETRICS_TEXTFILE": "job.prom"}
    hosting, alone = (launch(sys.executable, "job.py", *preload, env=each) for each in (env, {}))
    assert hosting.succeeds().stdout == alone.succeeds().stdout == "0\n"
    (file,) = tmp_path.glob("*.prom")  # none from the forkserver, which does no work
    assert series(file.read_bytes())["rows{textfile=job.prom}"] == 5
    assert last_flag(file) == 1


def test_a_job_that_ends_during_a_long_scrape_delivers(pair, tmp_path):
    code = """
        import socket, sys, threading, prometheus_client
        entered = threading.Event()
        class Slow:
            def collect(self):
                entered.set()
                threading.Event().wait()
            def describe(self):
                return []
        prometheus_client.Gauge("rows", "Rows.").set(5)
        print("registered", flush=True)
        if port := sys.stdin.readline():
            prometheus_client.REGISTRY.register(Slow())
            client = socket.create_connection(("127.0.0.1", int(port)))
            client.sendall(b"GET /metrics HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n")
            entered.wait()
        sys.exit(3)
        """
    jobs = pair(code, "--port=0", "--textfile=job.prom")
    jobs.hosting.tell(jobs.hosting.url.rpartition(":")[2].removesuffix("/metrics"))
    (line,) = jobs.compare(status=3)
    assert "the prometheus_client collector Slow is down" in line
    assert last_flag(tmp_path / "job.prom") == 1
    assert series((tmp_path / "job.prom").read_bytes())["rows{textfile=job.prom}"] == 5


def test_the_last_delivery_shows_a_loop_that_was_just_left_as_ended(python, tmp_path):
    python(
        """
        import tfmetrics
        with tfmetrics.start(textfile="job.prom"):
            for _ in range(3):
                tfmetrics.record_step()
        """
    ).succeeds()
    found = series((tmp_path / "job.prom").read_bytes())
    assert found["tfmetrics_model_active{phase=train,textfile=job.prom}"] == 0
