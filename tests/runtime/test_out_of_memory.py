"""The report of a job that leaks until a limit ends it."""

import json

import pytest
from support import TFMETRICS

from tfmetrics._report import _summary

JOB = """
import os, resource, signal, sys, time, numpy, tfmetrics
def address_space():
    return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
kept = []
for step in tfmetrics.steps(range(10**6)):
    time.sleep(0.02)
    if step == 100:  # the threads have started, and have reserved their arenas
        resource.setrlimit(resource.RLIMIT_AS, (address_space() + 700 * 2**20, -1))
    try:
        kept.append(numpy.ones(2**17 + 2**16))
        bytes(64 * 2**20)  # fails first, which leaves room for the report
    except MemoryError:
        if sys.argv[1] == "raised":
            raise
        while '"memory_warning":"Memory' not in open("run.json").read().replace('": "', '":"'):
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)  # as the kernel does at a cgroup's limit
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("end", "status", "opening"),
    [("raised", 1, "It ran out of memory on the host. Process"), ("killed", -9, ". Process")],
)
def test_the_report_leads_with_what_had_grown(launch, tmp_path, end, status, opening):
    (tmp_path / "job.py").write_text(JOB)
    job = launch(*TFMETRICS, "run", "--report", "run.json", "job.py", end)
    assert job.wait() == status, job.stderr
    report = json.loads((tmp_path / "run.json").read_text())
    headline = _summary.opening(report)[0]
    assert f"{opening} memory grew from" in headline
    assert headline.endswith("mostly in tensors, arrays or other buffers that are still in use.")
    assert report["memory"]["heap_in_use"] > 400 * 2**20
