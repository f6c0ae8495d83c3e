"""The calls, requests and findings of all workers together."""

import functools
import json

import pytest

from tfmetrics._diagnosis._all_workers import judge_errors
from tfmetrics._diagnosis._check import NO_MUTES
from tfmetrics._diagnosis.checks import CHECKS
from tfmetrics._diagnosis.checks._failures import recent_failures
from tfmetrics._types import _durations
from tfmetrics._types._error_counts import ErrorCount
from tfmetrics.exporter.workers._protocol import Sender
from tfmetrics.exporter.workers._service import AllWorkers
from tfmetrics.exporter.workers._traffic import LastingTraffic


class RecycledService:
    """Each worker lives for 5 s. Another process reads the stored sums each time."""

    def __init__(self):
        self.now, self.traffic = 1000, LastingTraffic()

    def run(self, workers, count=50, errors=0, seconds=0.01, error="ValueError"):
        for _ in range(workers):
            began, self.now = self.now, self.now + 5
            figures = {"count": count, "errors": errors, "seconds": count * seconds}
            figures |= {"last_at": self.now, "durations": {_durations.bucket_of(seconds): count}}
            call = {"model": "m", "version": "", "function": "f", "first_call_seconds": 0}
            call |= {"latest_error": error, "location": None}
            request = {"route": "/", "first_at": began, "time": {"model": count * seconds}}
            request["latest_error"] = {"status": "500", "exception": error, "location": None}
            line = {"location": {"file": "a.py", "line": 1}, "activity": "model", "seconds": 1}
            status = {"calls": [call | figures], "requests": [request | figures]}
            status |= {"run": {"started_at": began}, "request_lines": [line]}
            self.traffic.take(0, Sender(began, began, 1, {}, self.now), status)
            self.traffic.sample(self.now)
            self.traffic = LastingTraffic(json.loads(json.dumps(self.traffic.as_json())))
        reader = AllWorkers(functools.partial(judge_errors, CHECKS, NO_MUTES))
        reader.follow(self.traffic)
        return reader


def test_totals_cover_every_worker_and_recent_figures_only_the_last():
    service = RecycledService()
    service.run(9)
    status = service.run(3, seconds=0.08).as_json()
    for key in ("calls", "requests"):
        (whole,), (recent,) = status[key], status["recent"][key]
        assert (whole["count"], whole["per_second"], recent["per_second"]) == (600, 10, 10)
        percentiles = whole["median_seconds"], whole["p99_seconds"], recent["median_seconds"]
        assert percentiles == pytest.approx((0.01, 0.08, 0.08), rel=0.025)
    assert status["requests"][0]["time"] == {"model": pytest.approx(16.5)}
    assert status["request_lines"][0]["seconds"] == 12
    assert status["traffic"]["request_rate"][-1] == 10


def test_a_new_run_begins_after_a_long_time_without_workers():
    service = RecycledService()
    service.run(3)
    service.now += 1000
    assert service.run(1).as_json()["calls"][0]["count"] == 50


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"errors": 2}, {"calls_failing": "warning", "requests_failing": "warning"}),
        ({"errors": 2, "count": 3}, {"calls_failing": "critical", "requests_failing": "critical"}),
        ({"errors": 2, "count": 300}, {}),
        ({"errors": 2, "error": "OutOfRangeError"}, {"requests_failing": "warning"}),
    ],
)
def test_errors_are_judged_over_all_workers_until_they_stop(settings, expected):
    service = RecycledService()
    findings = service.run(5, **settings).findings.values()
    assert {each.kind: each.severity for each in findings} == expected
    assert service.run(40).findings == {}


def test_failing_requests_clear_as_soon_as_enough_have_succeeded():
    service = RecycledService()
    assert ("requests_failing", "/") in service.run(9, errors=20).findings
    assert ("requests_failing", "/") not in service.run(1).findings


def test_an_active_warning_does_not_lower_the_threshold_for_critical():
    counts = [ErrorCount(time, 10 * time, 4 * time) for time in range(30)]
    assert recent_failures(counts, hysteresis=0.6).severity == "warning"


def test_one_burst_of_errors_is_no_finding():
    service = RecycledService()
    service.run(10), service.run(1, errors=50)
    assert service.run(1).findings == {}
