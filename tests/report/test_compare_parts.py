"""`compare` names the lines, layers and ops that changed most."""

import json

import pytest
from support import ROOT

from tfmetrics._report._compare import Comparison, SavedRun
from tfmetrics._types._errors import ConfigError

STORED = json.loads((ROOT / "tests/released/report-format-1.json").read_text())


def report(compute, layers, lines=(), **changes):
    """Of 1,000 steps, with 10 s of Python."""
    time = dict.fromkeys(STORED["time"], 0) | {"startup": 5, "compute": compute, "python": 10}
    spent = {name: time[name] for name in STORED["steady"]["time"]}
    shares = [{"name": name, "share": share} for name, share in layers.items()]
    return STORED | {
        "time": time,
        "steady": {"steps": 1000, "time": spent, "startup_seconds": 5, "rows": 32_000},
        "profile": {"layers": shares, "ops": [{"name": "MatMul", "share": 1}]},
        "lines": [
            {"location": {"file": "/src/job.py", "line": number}, "code": code}
            | {"activity": activity, "seconds": seconds}
            for number, code, activity, seconds in lines
        ],
        **changes,
    }


@pytest.fixture
def compare(tmp_path):
    def run(*reports):
        for number, each in enumerate(reports):
            (tmp_path / str(number)).write_text(json.dumps(each))
        comparison = Comparison(*(SavedRun.read(str(tmp_path / name)) for name in "01"))
        return [" ".join(line.split()) for line in comparison.lines()], comparison.as_json()

    return run


def test_a_layer_whose_share_has_grown_only_because_another_shrank_is_not_named(compare):
    old, new = report(100, {"big": 0.9, "head": 0.1}), report(20, {"big": 0.5, "head": 0.5})
    lines, result = compare(old, new)
    at = lines.index("Layers per step old new change")
    assert lines[at + 1 : at + 3] == ["big 90 ms 10 ms -80 ms", "Ops per step old new change"]
    assert [each["name"] for each in result["layers"] + result["ops"]] == ["big", "MatMul"]
    assert "samples/s 291 1,070 +267%" in lines


def test_a_line_is_followed_by_its_text_when_it_moves(compare):
    old = report(10, {}, [(7, "log()", "python", 9), (1, "load()", "startup", 4)])
    new = report(10, {}, [(8, "log()", "python", 9), (7, "\x1bplot()", "python", 1)])
    lines, result = compare(old, new)
    assert "job.py: ?plot() 0 ms 1 ms +1 ms" in lines
    assert len(result["lines"]) == 1
    assert [each["name"] for each in result["startup_lines"]] == ["job.py: load()"]


def test_a_service_is_compared_for_each_call(compare):
    calls = [{"model": "", "version": "", "function": "f", "count": 100, "errors": 0, "seconds": 1}]
    service = {"workload": "inference", "steady": None, "calls": calls}
    lines, _ = compare(report(2, {"big": 1}, **service), report(50, {"big": 1}, **service))
    assert lines[lines.index("Layers per call old new change") + 1] == "big 20 ms 500 ms +480 ms"


def test_beside_an_older_report_it_says_what_is_lacking(compare):
    lines, result = compare(STORED, report(10, {"big": 1}))
    assert "Only one run has a profile. Run both with --profile to compare layers and ops." in lines
    assert result["layers"] == result["lines"] == []


def test_a_damaged_profile_is_named(compare):
    with pytest.raises(ConfigError, match="is a damaged report"):
        compare(STORED, report(10, {"big": "most"}))
