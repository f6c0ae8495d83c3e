"""`pytest --streamz-report`, which lists the tests with the most traces and compilations."""

import collections
from collections.abc import Generator
from typing import Any

import pytest

from tfmetrics._runtime._faults import warn_once
from tfmetrics._session import current
from tfmetrics._types import _paths
from tfmetrics._types._errors import UnsupportedError
from tfmetrics.reader import _registry, _traces

_MAX_TESTS = 10
_COMPILATIONS = ""  # the key for compilations, in a counter keyed by function name


class TraceReport:
    """The pytest plugin behind --streamz-report. It does not import TensorFlow itself."""

    def __init__(self) -> None:
        current().install_probes()
        self._before: collections.Counter[str] = collections.Counter()
        self._tests: dict[str, collections.Counter[str]] = {}

    def pytest_runtest_logstart(self) -> None:
        self._before = _totals()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        outcome = yield
        if call.when == "teardown":  # xdist carries a report's attributes to the main process
            outcome.get_result().streamz_tally = dict(_totals() - self._before)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if counts := getattr(report, "streamz_tally", None):
            self._tests[report.nodeid] = collections.Counter(counts)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("tests that traced and compiled most")
        write = terminalreporter.write_line
        write("traces  compilations  test" if self._tests else "No test traced or compiled.")
        ranked = sorted(self._tests.items(), key=lambda test: (-test[1].total(), test[0]))
        for test, counts in ranked[:_MAX_TESTS]:
            compilations = counts.pop(_COMPILATIONS, 0)
            most = "".join(f"  ({name}: {count})" for name, count in counts.most_common(1))
            write(f"{counts.total():6}  {compilations:12}  {test}{most}")


def _totals() -> collections.Counter[str]:
    cells = _traces.definition().cells.items()
    totals = {name: n for (name,), n in cells if not name.startswith(_paths.TF_DATA_FUNCTIONS)}
    try:
        for metric in _registry.metrics({_paths.COMPILATIONS}) or ():
            totals[_COMPILATIONS] = sum(metric.cells.values())
    except UnsupportedError as error:  # a report must not end the run
        warn_once("streamz report", f"--streamz-report cannot count compilations: {error}")
    return collections.Counter(totals)
