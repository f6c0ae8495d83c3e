"""The `streamz` fixture. Every pytest run loads this file, so it imports tfmetrics lazily."""

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tfmetrics._testing._streamz import Streamz

_IN_USE: "pytest.StashKey[Streamz]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    summary = "list the tests with the most tf.function traces and XLA compilations"
    parser.getgroup("tfmetrics").addoption("--streamz-report", action="store_true", help=summary)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("streamz_report"):
        from tfmetrics._testing._tally import TraceReport

        config.pluginmanager.register(TraceReport())


def pytest_collectstart(collector: pytest.Collector) -> None:
    # A test file may load a model as it is imported, and only a probe sees the model's path.
    if isinstance(collector, pytest.Module) and _mentions_streamz(collector.path):
        from tfmetrics._session import current

        current().install_probes()


def _mentions_streamz(file: Path) -> bool:
    try:
        return b"streamz" in file.read_bytes()
    except OSError:  # pytest reports it
        return False


@pytest.fixture
def streamz(request: pytest.FixtureRequest) -> "Streamz":
    """TensorFlow's metrics, the findings and the time breakdown since the test began."""
    from tfmetrics._testing._streamz import Streamz

    request.node.stash[_IN_USE] = reader = Streamz()
    request.addfinalizer(lambda: request.node.stash.__delitem__(_IN_USE))
    return reader


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    # Install the probes before other fixtures run. They may trace a function, and only the trace
    # shows whether that function fetches its own input.
    if "streamz" in getattr(item, "fixturenames", ()):
        from tfmetrics._session import current

        current().watch()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    # Exclude what other fixtures did, regardless of the order in which they were set up.
    if _IN_USE in item.stash:
        item.stash[_IN_USE]._restart()
