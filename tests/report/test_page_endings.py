"""What an open page and a report say of a job's end, in a real Chromium."""

import json
import re
import signal
import socket
import time
import urllib.parse

import pytest
from playwright.sync_api import expect
from reading import says
from statuses import status
from support import TFMETRICS, free_port, wait_until

from tfmetrics._report import _files
from tfmetrics._types._status import Progress
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.options._options import Options
from tfmetrics.exporter.outputs import _report

pytestmark = pytest.mark.xdist_group("browser")

JOB = """import os, signal, sys, tfmetrics
for step in tfmetrics.steps(range(100)):
    if step == 70:
        print("ready")
        {}
"""


@pytest.fixture
def job(launch, tmp_path):
    def start(end, port=0):
        (tmp_path / "job.py").write_text(JOB.format(f"input(); {end}"))
        flags = f"--port={port}", "--report=run.html", "--catch-sigterm"
        child = launch(*TFMETRICS, "run", *flags, "job.py")
        child.says("ready")
        return child

    return start


def watch(page, child):
    with page.expect_request("**/api/end"):
        page.goto(child.url.removesuffix("metrics"))
    page.evaluate("refresh()")  # once this is answered, the request before it has arrived


@pytest.mark.parametrize(
    ("end", "title", "cause"),
    [
        ("pass", "Finished", "(The run is too short to judge|Largest loss)"),
        ("sys.exit(3)", "Failed", r"The program exited with status 3\."),
        (
            "raise OSError('<b>bad</b>')",
            "Failed",
            r"The program raised OSError at \S*job.py:5: <b>bad</b>",
        ),
        ("signal.raise_signal(2)", "Interrupted", r"The program .* Ctrl-C .*job.py:5"),
        (
            "signal.raise_signal(15)",
            "Terminated",
            r"The program was terminated by SIGTERM at \S*job.py:5",
        ),
        ("tfmetrics.stop()", "Ended", "The exit status is unknown"),
    ],
)
def test_the_open_page_and_the_report_lead_with_the_ending(page, job, tmp_path, end, title, cause):
    def check():
        says(page, title)
        reasons = page.locator("#reasons")
        expect(reasons).to_have_text(re.compile(f"^{cause}"))
        if title not in ("Finished", "Ended"):
            expect(reasons).to_contain_text(
                re.compile(r"step 7[01] of 100\. No checkpoint was detected")
            )
            assert "No problems" not in reasons.text_content()
        expect(page.locator("#rows")).to_contain_text("tfmetrics_build_info")

    watch(page, child := job(end))
    child.tell()
    child.wait()
    check()
    page.evaluate("refresh()")  # which fails, and must not undo what the page has learned
    check()
    expect(page.locator("#verdict")).to_contain_text(f"report of this run is {tmp_path}/run.html")
    page.goto((tmp_path / "run.html").as_uri())
    check()


def test_an_earlier_finding_does_not_read_as_the_cause(page, job, tmp_path):
    child = job("tfmetrics.record_values(loss=float('nan')); 1 / 0")
    child.tell()
    child.wait()
    page.goto((tmp_path / "run.html").as_uri())
    expect(page.locator("#findings")).to_contain_text("unrelated to the exit)")
    expect(page.locator("#findings h2 + .finding")).to_contain_text("(loss_not_finite)")
    expect(page.locator("#verdict pre")).to_contain_text("1 / 0")
    assert "loss_not_finite" not in page.locator("#verdict").text_content()


@pytest.mark.slow
def test_a_freeze_a_kill_and_the_next_job_each_read_differently(page, job):
    watch(page, child := job("pass", port := free_port()))
    child.process.send_signal(signal.SIGSTOP)
    says(page, "No answer")
    child.process.kill()
    says(page, "Connection lost")
    expect(page.locator("#verdict")).to_contain_text("run.html")
    assert " left" not in page.locator("#run").text_content()
    child = job("sys.exit(3)", port)
    with page.expect_request("**/api/end"):
        expect(page.locator("#run")).to_contain_text(f"pid {child.process.pid}")
    expect(page.locator("#verdict")).to_contain_text("This is a new run. The previous one")
    page.evaluate("refresh()")
    child.tell()
    says(page, "Failed")


LOADER = """import sys, tensorflow as tf
def rows():
    yield 1.0
    print("ready"), input()
    yield {}["label"]
list(tf.data.Dataset.from_generator(rows, tf.float32))
"""


@pytest.mark.slow
def test_under_children_the_open_page_learns_the_end_and_then_the_next_run(page, launch, tmp_path):
    def start(code):
        (tmp_path / "job.py").write_text(code)
        flags = "--children", f"--port={port}", "--report=run.html"
        (child := launch(*TFMETRICS, "run", *flags, "job.py")).says("ready")
        return child

    def shows_the_loaders_line():
        says(page, "Failed")
        expect(page.locator("#reasons > p").first).to_have_text(re.compile(cause))
        expect(page.locator("#verdict pre")).to_have_text('yield {}["***"]')

    port, cause = free_port(), r"The program raised KeyError at \S*job.py:5: 'label'"
    watch(page, child := start(LOADER))
    expect(page.locator("#run")).to_contain_text(f"pid {child.process.pid}")
    child.tell()
    assert re.search(rf"Failed after .*\. {cause}", child.ends_with(1).stderr)
    page.evaluate("refresh()")  # which fails, and must not undo what the page has learned
    shows_the_loaders_line()

    with page.expect_request("**/api/end"):
        launcher = start("import sys; print('ready'); input(); sys.exit(3)")  # it is no worker
    says(page, "Starting")
    previous = f'new run. The previous one on this port (pid {child.process.pid}) ended as "Failed"'
    expect(page.locator("#verdict")).to_contain_text(previous)
    page.evaluate("refresh()")
    launcher.tell()
    expect(page.locator("#verdict")).to_contain_text("The program exited with status 3.")

    page.goto((tmp_path / "run.html").as_uri())
    shows_the_loaders_line()
    root = _files.read(tmp_path / "run.html")["ending"]["causes"][-1]
    assert (root["exception"], root["message"], root["location"]["line"]) == (
        "KeyError",
        "'label'",
        5,
    )


@pytest.mark.slow
def test_more_tabs_than_the_browser_has_connections_all_stay_current(page, job):
    child, tabs = job("pass"), [page.context.new_page() for _ in range(8)]
    for tab in tabs:
        watch(tab, child)
    for tab in tabs:
        tab.evaluate("refresh()")
        assert tab.locator(".stale").count() == 0


def test_a_client_that_reads_nothing_does_not_keep_the_job(job):
    child = job("sys.exit(3)")
    address = urllib.parse.urlsplit(child.url)
    with socket.create_connection((address.hostname, address.port)) as client:
        client.sendall(b"GET /api/end HTTP/1.1\r\nHost: localhost\r\n\r\n")
        child.tell()
        assert child.wait() == 3
    assert "cannot" not in child.stderr


def test_a_killed_jobs_report_is_renewed_often_and_says_when_the_next_was_due(page, job, tmp_path):
    child, path = job("pass"), tmp_path / "run.html"
    wait_until(lambda: (_files.read(path)["progress"] or {}).get("done") == 70)
    child.process.kill()
    child.wait()
    report = _files.read(path)
    due = report["processes"][0]["next_write_at"]
    assert due - path.stat().st_mtime <= 3
    for seconds, sentence in [(-1, "is due at .* may still be"), (60, "was due at .* was killed")]:
        page.clock.set_fixed_time(due + seconds)
        page.goto(path.as_uri())
        says(page, "Unfinished")
        expect(page.locator("#verdict")).to_contain_text(re.compile(f"The next write {sentence}"))
    first = page.locator("#reasons > *").first
    expect(first).to_contain_text(re.compile(r"Training reached step 70 of 100. No checkpoint"))
    expect(page.locator("#run")).to_contain_text("Step 70 of 100.")
    assert "No problems" not in page.locator("#verdict").text_content()


@pytest.mark.parametrize(("warning", "interval"), [(None, 60), ("Memory was near its limit.", 2.5)])
def test_an_older_job_writes_often_only_near_its_memory_limit(
    page, tmp_path, monkeypatch, warning, interval
):
    monkeypatch.setattr(_report, "_YOUNG_SECONDS", 0)
    last = status(memory_warning=warning, progress=Progress(600, 1000, 40))
    process, path = Process({}, lambda: ("1", "2", "3"), lambda _: last), tmp_path / "run.html"
    writing = _report.start(Options().replace(report=str(path), interval=60), process)
    wait_until(path.exists)
    page.goto(path.as_uri())
    due = json.loads(page.locator("#report").text_content())["processes"][0]["next_write_at"]
    writing.stop()
    writing.join(time.monotonic() + 60)
    assert due - path.stat().st_mtime == pytest.approx(interval, abs=10)
    assert ("Memory was near" in page.locator("#verdict").text_content()) == bool(warning)
    expect(page.locator("#run")).to_contain_text("Step 600 of 1,000.")
