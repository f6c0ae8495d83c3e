"""A job may close descriptors that it did not open, as a daemon does."""

import os

from support import http, scrape, series, wait_until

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


def test_when_the_job_takes_our_very_numbers_we_say_so_once_and_stand_aside(pair, tmp_path):
    jobs = pair(JOB.format(highest=4096, files=600), *EVERY_OUTPUT)
    jobs.hosting.says("closed")
    jobs.hosting.says("serving has stopped")
    # The main thread, the Monitor's two, SIGTERM's and each file's: no server is left to spin.
    wait_until(lambda: len(os.listdir(f"/proc/{jobs.hosting.process.pid}/task")) <= 6)
    (line,) = jobs.compare()
    assert "has closed a descriptor" in line
    assert contents(tmp_path, jobs.hosting) == contents(tmp_path, jobs.alone) == [b"whole"] * 600
    assert series((tmp_path / "job.prom").read_bytes())[
        "tfmetrics_delivery_is_last{textfile=job.prom}"
    ]


def test_a_job_that_has_closed_our_descriptors_can_start_again(python):
    child = python(
        """
        import os, tfmetrics
        tfmetrics.start(0)
        os.closerange(3, 4096)
        print(tfmetrics.start(0).url)
        input()
        """
    )
    assert http.get(child.url).ok


def test_the_monitor_and_the_sampler_open_no_file_while_the_job_runs(pair):
    """Each would take a low number for a moment, which the job may close and use just then."""
    code = """
        import sys, threading, time
        opened, main = [], threading.get_ident()
        def note(event, arguments):
            if event == "open" and threading.get_ident() != main:
                opened.append(arguments[0])
        sys.addaudithook(note)
        end = time.monotonic() + 2.5  # more than the Monitor's period
        while time.monotonic() < end:
            time.sleep(0.01)
        print(opened)
        """
    assert pair(code, "--port=0").compare() == []
