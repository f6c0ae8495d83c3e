"""A job may close descriptors that it did not open, as a daemon does."""

import re

import pytest
from support import TFMETRICS, outside, scrape

EVERY_OUTPUT = ["--port=0", "--directory=run", "--textfile=job.prom", "--report=job.html"]
# Its files stay open to the very end, past our own closing.
JOB = """
    import os, sys
    os.closerange(3, {highest})
    names = [f"{{os.getpid()}}.{{n}}.txt" for n in range({files})]
    numbers = [os.open(name, os.O_CREAT | os.O_WRONLY) for name in names]
    print("closed", flush=True)
    sys.stdin.read()
    if tfmetrics := sys.modules.get("tfmetrics"):
        tfmetrics.stop()
    for number in numbers:
        os.write(number, b"whole")
"""


def contents(folder, child):
    return [path.read_bytes() for path in folder.glob(f"{child.process.pid}.*.txt")]


def test_closing_the_low_descriptors_costs_neither_the_job_nor_the_metrics(pair, tmp_path):
    jobs = pair(JOB.format(highest=256, files=6), *EVERY_OUTPUT)
    jobs.hosting.says("closed")
    assert scrape(jobs.hosting.url)
    assert jobs.compare() == []
    assert contents(tmp_path, jobs.hosting) == contents(tmp_path, jobs.alone) == [b"whole"] * 6


@pytest.mark.parametrize("files", [6, 600])
def test_a_job_that_closes_our_numbers_too_is_left_with_no_server_that_spins(python, files):
    child = python(
        f"""
        import os, socket, time, tfmetrics
        server = tfmetrics.start(0)
        time.sleep(0.1)  # until it waits, and so keeps its socket alive
        os.closerange(3, 4096)
        kept = [open("job.txt", "w") for _ in range({files})]
        socket.socket().connect_ex(("127.0.0.1", server.port))  # wakes it
        before = time.process_time()
        time.sleep(0.5)
        assert time.process_time() - before < 0.25
        os._exit(0)
        """
    )
    assert "the program has closed its socket" in child.succeeds().stderr


def test_while_the_job_runs_our_threads_open_only_the_schedulers_files(launch, tmp_path):
    """An open() takes a low descriptor briefly, which the job could close and reuse.

    The files listed here are opened and closed with the GIL held, so the job's Python code cannot.
    """
    (tmp_path / "job.py").write_text(
        "import os, time, tfmetrics\n"
        "tfmetrics.status(), time.sleep(0.5)  # the first readings open what stays open\n"
        "print(os.getpid(), os.path.exists('begin'), time.sleep(2.5), os.path.exists('end'))\n"
    )
    trace = [outside("strace"), "--follow-forks", "--trace=%file", "--output=calls"]
    main = launch(*trace, *TFMETRICS, "run", "--port=0", "job.py").succeeds().stdout.split()[0]
    calls = (tmp_path / "calls").read_text().partition('"begin"')[2].partition('"end"')[0]
    opened = re.findall(r'(?m)^(\d+) +open\w*\(.*?"(.*?)"', calls)
    paths = {re.sub(r"\d+", "N", path) for thread, path in opened if thread != main}
    assert paths == {"/proc/self/task", "/proc/self/task/N/schedstat"}
