"""The text summary of a status and of a stored report."""

import pytest
from statuses import status
from support import ROOT

from tfmetrics._report import _files, _summary
from tfmetrics._types._ending import Ending, LastSeen
from tfmetrics._types._errors import ConfigError
from tfmetrics._types._findings import Finding, Location
from tfmetrics._types._observations import ACTIVITIES
from tfmetrics._types._status import CallTotal, Line, Steady


def finding(kind, severity, share):
    location, evidence = Location("train.py", 9, "main"), {"share": share}
    return Finding(
        kind, severity, "", "It is slow.", "Do this.", location, evidence, code="f()", title="Slow"
    )


def test_the_verdict_comes_first_then_the_breakdown_then_the_findings():
    shown = status(
        time={"startup": 6, "compute": 12, "input": 42, "idle": 0.1},
        steady=Steady(540, {"compute": 12, "input": 42}, 6, rows=17_280),
        lines=(Line(Location("train.py", 17, "main"), "model.fit(data)", "input", 41),),
        findings=(finding("input_bound", "warning", 0.7),),
        ending=Ending("exit", "success"),
    )
    assert str(shown).splitlines() == [
        "Finished after 60 s: 600 train steps."
        " Training ran at 10 steps/s (320 samples/s) after the first step.",
        "Main problem: Slow (input_bound).",
        "Time breakdown (whole run):",
        "  input       70%     42 s  at train.py:17: model.fit(data)",
        "  compute     20%     12 s",
        "  startup     10%    6.0 s",
        "Findings:",
        "  Slow (input_bound), warning",
        "    It is slow.",
        "    At train.py:9: f()",
        "    Fix: Do this.",
    ]
    assert shown.headline() == str(shown).splitlines()[0]


def test_findings_are_ordered_by_severity_and_then_by_the_time_they_cost():
    active = finding("a", "info", 0.9), finding("b", "warning", 0.2), finding("c", "critical", 0)
    shown = status(findings=active, past_findings=(finding("d", "warning", 0.5),))
    assert [line for line in str(shown).splitlines() if line.startswith("  Slow")] == [
        "  Slow (c), critical",
        "  Slow (d), warning, no longer active",
        "  Slow (b), warning",
        "  Slow (a), info",
    ]


@pytest.mark.parametrize(
    ("activity", "file", "code", "is_shown"),
    [
        ("startup", "train.py", "data = load()", True),
        ("startup", "train.py", "import keras", False),
        ("idle", "train.py", "server.wait()", False),
        ("python", "/env/site-packages/tqdm/std.py", "self.refresh()", False),
    ],
)
def test_a_top_line_is_shown_only_if_it_is_informative(activity, file, code, is_shown):
    line = Line(Location(file, 3, "main"), code, activity, 30)
    time = dict.fromkeys(ACTIVITIES, 0) | {activity: 60}
    assert (f"50% of it at {file}:3" in str(status(time=time, lines=(line,)))) == is_shown


def test_a_single_call_has_no_percentiles():
    call = CallTotal("", "", "load", 1, 0, 1.5, None, 1.4, 1.4)
    assert "\n  load: 1 call, 0 errors, took 1.5 s\n" in str(
        status(workload="inference", calls=(call,))
    )


def test_the_report_of_a_killed_job_leads_with_where_it_was_last_seen():
    seen = LastSeen(explanation=("It was last seen at train.py:5.", "It had reached step 70."))
    report = status(last_seen=seen, memory_warning="Memory was low.").as_json() | {"processes": []}
    summary = _summary.of_report(report)
    assert summary.splitlines()[:4] == [
        "Unfinished after 60 s. It was last seen at train.py:5.",
        "  It had reached step 70.",
        "  Memory was low.",
        "  The job was killed, or was still running when this report was written.",
    ]
    assert "No problems" not in summary


@pytest.mark.parametrize(
    ("name", "start", "detail"),
    [
        ("report-format-1.json", "Ended after 63 s: 900 train steps", "Main problem: input_bound."),
        ("report-e46c1f7.json", "Failed after 3.9 s. It raised ValueError", "/src/train.py:3"),
    ],
)
def test_reports_of_older_versions_have_a_summary(name, start, detail):
    summary = _summary.of_report(_files.read(ROOT / "tests/released" / name))
    assert summary.startswith(start) and detail in summary


def test_a_damaged_report_raises_a_config_error():
    with pytest.raises(ConfigError, match="the report is damaged"):
        _summary.of_report({"format": 1})
