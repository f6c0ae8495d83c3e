"""What `compare` says of requests, and of memory."""

import dataclasses
import json

import pytest
from statuses import STARTED_AT, call, route, service, status

from tfmetrics._report._compare import Comparison, SavedRun
from tfmetrics._types._findings import Location
from tfmetrics._types._status import Line, Steady

MIB = 2**20


@pytest.fixture
def compare(tmp_path):
    def run(*statuses):
        for number, each in enumerate(statuses):
            (tmp_path / str(number)).write_text(json.dumps(each.as_json()))
        return Comparison(*(SavedRun.read(str(tmp_path / name)) for name in "01"))

    return run


def text(comparison):
    return [" ".join(line.split()) for line in comparison.lines()]


def serving(rank=0.056, health=0.001, count=1000):
    requests = route("/rank", count, rank), route("/health", 50, health)
    line = Line(Location("app.py", 12, "rank"), "get()", "waiting", requests[0].time["waiting"])
    return service(requests=requests, calls=(call("3", 1000),), request_lines=(line,))


def test_routes_are_compared_by_their_percentiles_their_parts_and_their_lines(compare):
    comparison = compare(serving(0.056), serving(0.078))
    lines = text(comparison)
    assert lines[:11] == [
        "/rank",
        "old new change",
        "requests/s 100 100 +0%",
        "errors 0.00% 0.00% +0%",
        "mean 57.1 ms 79.6 ms +39%",
        "model 11.4 ms 15.9 ms +39%",
        "Python 5.71 ms 7.96 ms +39%",
        "waiting 40 ms 55.7 ms +39%",
        "median 56 ms 78 ms +39%",
        "p99 112 ms 156 ms +39%",
        "requests 1,000 1,000 +0%",
    ]
    assert lines.count("With under 100 requests, the p99 is just the slowest one.") == 1
    assert lines[lines.index("Lines per request old new change") + 1].startswith("app.py: get() ")
    assert not any("rough" in line for line in lines)
    assert [each["route"] for each in comparison.as_json()["requests"]] == ["/rank", "/health"]


def test_a_slower_route_fails_although_the_model_is_unchanged_and_a_health_check_does_not(compare):
    assert compare(serving(), serving(0.078)).slower_by_over(38) == ["requests"]
    assert compare(serving(), serving(0.078)).slower_by_over(40) == []
    assert compare(serving(), serving(health=0.003)).slower_by_over(10) == []
    assert compare(serving(), serving(0.5, count=19)).slower_by_over(10) == []


def test_beside_a_report_without_requests_only_calls_are_compared(compare):
    lines = text(compare(service(calls=(call("3", 1000),)), serving()))
    assert lines[0] == "ranker/3.score"
    assert "Only one run has figures of requests, so only the calls are compared." in lines


def training(in_use, seconds=120, children=lambda time: 0, has_heap=True):
    """Takes MiB as functions of the time. The first step ends at 10 s."""
    job = status(seconds, steady=Steady(100, {"compute": seconds - 10}, 10))
    times = job.timeline["time"]
    memory = [(300 + in_use(each)) * MIB for each in times]
    columns = {
        "memory": memory,
        "heap_in_use": [in_use(each) * MIB if has_heap else None for each in times],
        "heap_free": [50 * MIB if has_heap else None for _ in times],
        "children": [children(each) * MIB for each in times],
    }
    timeline = {**job.timeline, **{name: tuple(values) for name, values in columns.items()}}
    return dataclasses.replace(job, timeline=timeline, peak_memory_bytes=max(memory))


def fills(time):
    return 10 * min(time, 50)


def test_a_leak_is_growth_of_its_kind_and_a_buffer_that_fills_is_not(compare):
    comparison = compare(training(fills), training(lambda time: fills(time) + 2 * time))
    lines = text(comparison)
    assert lines[lines.index("Memory old new change") + 1 :][:3] == [
        "peak memory 800 MiB 1.0 GiB +240 MiB",
        "growth per min 0 MiB +120 MiB +120 MiB",
        "heap in use 0 MiB +120 MiB +120 MiB",
    ]
    assert not any(line.startswith(("heap free", "other", "children")) for line in lines)
    total = comparison.as_json()["memory"]["growth_bytes_per_second"][0]
    assert total == {"name": "total", "old": pytest.approx(0), "new": pytest.approx(2 * MIB)}


def test_children_count_also_under_another_allocator(compare):
    lines = text(compare(training(fills), training(fills, children=float, has_heap=False)))
    assert "peak of children 0.0 MiB 120 MiB +120 MiB" in lines
    assert "growth per min 0 MiB +60 MiB +60 MiB" in lines


def test_memory_that_rises_in_steps_with_drops_is_growth(compare):
    stepped = training(lambda time: 100 * (time // 10) + 10 * (time % 10))
    assert compare(stepped, stepped).as_json()["memory"]["growth_unknown"] == {}


def test_the_quiet_end_of_a_service_does_not_hide_its_growth(compare):
    timeline = training(lambda time: min(time, 60), seconds=300).timeline
    last_call = dataclasses.replace(call("3", 100), last_at=STARTED_AT + 60)
    leaking = service(seconds=300, timeline=timeline, calls=(last_call,))
    assert "growth per min +60 MiB +60 MiB 0 MiB" in text(compare(leaking, leaking))


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (training(fills, seconds=36), "it has under 30 s of steps or calls"),
        (training(lambda time: 20 * (time % 24)), "its memory rises and falls by more than any"),
    ],
    ids=["short", "sawtooth"],
)
def test_it_says_when_growth_cannot_be_told(compare, new, reason):
    comparison = compare(training(float), new)
    *_, known, unknown = (line for line in text(comparison) if line.startswith("Memory growth"))
    assert known == "Memory growth in the old run: +60 MiB per min."
    assert unknown.startswith(f"Memory growth in the new run cannot be told: {reason}")
    assert comparison.as_json()["memory"]["growth_bytes_per_second"][0]["new"] is None
