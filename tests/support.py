"""What the tests share: waiting, real processes, and reading pages."""

import contextlib
import importlib.metadata
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import requests
import uvicorn
from prometheus_client.openmetrics import parser as openmetrics_parser
from prometheus_client.parser import text_string_to_metric_families

from tfmetrics import Metric
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.exposition._page import Page
from tfmetrics.exporter.options._declarations import FOR_PAGE
from tfmetrics.exporter.options._options import resolve

ROOT = Path(__file__).parents[1]
PROGRAMS = ROOT / "tests" / "programs"
TFMETRICS = [sys.executable, "-m", "tfmetrics"]
OPENMETRICS = {"Accept": "application/openmetrics-text;version=1.0.0"}

# Versions come from the metadata, since importing TensorFlow takes seconds.
DISTRIBUTION = next(
    each
    for each in importlib.metadata.distributions()
    if re.fullmatch("tensorflow([-_]cpu)?", each.name)
)
TENSORFLOW = tuple(map(int, DISTRIBUTION.version.split(".")[:2]))
IS_KERAS_2 = TENSORFLOW < (2, 16) or bool(os.environ.get("TF_USE_LEGACY_KERAS"))
# An emulator makes everything slower, so every time limit is multiplied by this.
SLOWDOWN = int(os.environ.get("TESTS_SLOWDOWN", 1))

# For a test of a figure against a real clock, which a busy machine can spoil for seconds at a
# time. Only a failed `assert` is tried again. A crash or a hang never is: `wait_until` and Child
# report those through pytest.fail, and Playwright's waits are left out by their message.
by_the_clock = pytest.mark.flaky(reruns=2, only_rerun=r"^AssertionError(?!: (Locator|Page) )")

http = requests.Session()
http.trust_env = False
http.headers["Connection"] = "close"


def wait_until(condition, seconds=60, every=0.05):
    deadline = time.monotonic() + seconds * SLOWDOWN
    while True:
        try:
            if result := condition():
                return result
            result = f"it gave {result!r}"
        except requests.ConnectionError as error:
            result = error
        if time.monotonic() > deadline:
            pytest.fail(f"not true after {seconds * SLOWDOWN} s: {result}")
        time.sleep(every)


def outside(program):
    """The path of a program that is not ours."""
    if path := shutil.which(program):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def series(page, openmetrics=False):
    """{"name{a=b,c=d}": value}. Fails on a page that does not parse, or has a series twice."""
    text = page.decode() if isinstance(page, bytes) else page
    parse = openmetrics_parser.text_string_to_metric_families
    found = {}
    for family in (parse if openmetrics else text_string_to_metric_families)(text):
        for sample in family.samples:
            labels = ",".join(f"{name}={value}" for name, value in sorted(sample.labels.items()))
            key = f"{sample.name}{{{labels}}}" if labels else sample.name
            assert key not in found, f"{key} stands twice"
            found[key] = sample.value
    types = re.findall(r"(?m)^# TYPE (\S+)", text)
    assert len(types) == len(set(types)), "a family stands twice"
    return found


def scrape(url, **settings):
    response = http.get(url, timeout=30, **settings)
    assert response.status_code == 200, response.text
    return series(response.content, "openmetrics" in response.headers["Content-Type"])


def status_of(metrics_url):
    return http.get(metrics_url.removesuffix("metrics") + "api/status", timeout=30).json()


def promtool_remarks(page):
    command = [outside("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=page, capture_output=True)
    return (result.stdout + result.stderr).decode() or (result.returncode and "failed") or ""


def metric(path, cells, labels=(), kind="cumulative", value_type="int", description="Help."):
    return Metric(path, description, kind, value_type, tuple(labels), cells)


def page_of(metrics, **options):
    """A page over plain values. Change the list to change what it collects."""
    options = resolve({"registry": None, **options}, FOR_PAGE)
    return Page(options, Process({"registry": lambda: metrics}, lambda: ("1", "2", "3")))


def without_own(found):
    return {key: value for key, value in found.items() if not key.startswith("tfmetrics_")}


@contextlib.contextmanager
def hosted(app):
    """The user's own uvicorn."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = uvicorn.Server(uvicorn.Config(app, log_config=None))
        thread = threading.Thread(target=host.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            host.should_exit = True
            thread.join()


class Child:
    """A process whose output goes to files, so that it never blocks on a pipe."""

    def __init__(self, command, folder, env, cwd):
        self._out, self._err = folder / "stdout", folder / "stderr"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [*map(str, command)],
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                cwd=cwd,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **env},
                start_new_session=True,
            )

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    def says(self, pattern, seconds=90):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.stdout + self.stderr)
            if ended and not match:
                pytest.fail(f"ended without {pattern!r}:\n{self.stdout}{self.stderr}")
            return match

        return wait_until(found, seconds)[0]

    @property
    def url(self):
        return self.says(r"https?://\S+/metrics")

    def tell(self, line=""):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def wait(self, seconds=200):
        self.process.stdin.close()
        return self.process.wait(seconds * SLOWDOWN)

    def ends_with(self, expected):
        if (status := self.wait()) != expected:
            pytest.fail(f"status {status}:\n{self.stdout}{self.stderr}")
        return self

    def succeeds(self):
        return self.ends_with(0)
