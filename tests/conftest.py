import contextlib
import gc
import itertools
import json
import os
import signal
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, settings
from support import TFMETRICS, Child, free_port, http, outside, wait_until

from tfmetrics import _session
from tfmetrics._runtime import _faults, _rank
from tfmetrics.exporter._process import Periods

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

for variable in list(os.environ):
    if variable.startswith(("TFMETRICS_", "SLURM_")) or variable in ("TF_CONFIG", *_rank.VARIABLES):
        del os.environ[variable]

# A command that is started in the background inherits SIGINT as ignored, and so would our jobs.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHORT_PERIODS = Periods(monitor=0.5, directory=0.1)
# A test is of a kind if it uses one of these fixtures. `make test` leaves those kinds out.
KINDS = {
    "process": {"launch", "launch_for_module"},
    "browser": {"browser"},
    "prometheus": {"prometheus"},
}

_paths = (f"/test/metric{number}" for number in itertools.count())


def pytest_configure():
    _use_new_session()


@pytest.hookimpl(tryfirst=True)  # before -m selects by the marks
def pytest_collection_modifyitems(items):
    for item in items:
        for kind, fixtures in KINDS.items():
            if fixtures & set(item.fixturenames):
                item.add_marker(kind)


def pytest_collection_finish():
    """A collection that walks all these imports stops every thread for a second or more."""
    gc.freeze()


@pytest.fixture
def path():
    """A metric path that nothing holds yet."""
    return next(_paths)


def _use_new_session():
    _session.current().stop()
    _session._current = _session.Session(SHORT_PERIODS)
    return _session._current


@pytest.fixture
def session():
    """A session that has seen nothing and has not started. The next test gets another."""
    yield _use_new_session()
    _use_new_session()


@pytest.fixture(autouse=True)
def _nothing_logged_yet():
    _faults._reported.clear()


def _launcher(tmp_path_factory, cwd):
    children = []

    def launch(*command, env=None):
        children.append(Child(command, tmp_path_factory.mktemp("child"), env or {}, cwd))
        return children[-1]

    yield launch
    for child in children:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.process.pid, signal.SIGKILL)  # the group that we started it in
        child.wait()


@pytest.fixture
def launch(tmp_path_factory, tmp_path):
    """Starts a command in tmp_path, and ends it with the test."""
    yield from _launcher(tmp_path_factory, tmp_path)


@pytest.fixture(scope="module")
def launch_for_module(tmp_path_factory):
    yield from _launcher(tmp_path_factory, tmp_path_factory.mktemp("module"))


@pytest.fixture
def python(launch):
    def run(code, *arguments, env=None):
        return launch(sys.executable, "-c", textwrap.dedent(code), *arguments, env=env)

    return run


@pytest.fixture
def serve(launch):
    return lambda directory="run": launch(
        *TFMETRICS, "serve", "--directory", directory, "--port", 0
    )


@pytest.fixture
def prometheus(launch, tmp_path):
    """Starts a real Prometheus on these scrape configs. Returns a function that queries it."""

    def start(*scrape_configs):
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": scrape_configs}
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        address = f"127.0.0.1:{free_port()}"
        launch(outside("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb",
               f"--web.listen-address={address}")  # fmt: skip
        wait_until(lambda: http.get(f"http://{address}/-/ready").ok)

        def query(expression):
            answer = http.post(f"http://{address}/api/v1/query", {"query": expression}).json()
            assert answer["status"] == "success", (expression, answer)
            return [(each["metric"], float(each["value"][1])) for each in answer["data"]["result"]]

        return query

    return start
