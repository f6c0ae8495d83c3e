import json
import re

import pytest
from support import ROOT, TFMETRICS, by_the_clock

from tfmetrics._report import _files

STORED = (ROOT / "tests/released/report-format-1.json").read_text()
JOB = """
import sys, time, tensorflow as tf, tfmetrics
time.sleep(float(sys.argv[2]))
def load(x):
    time.sleep(float(sys.argv[1]))
    return x
data = tf.data.Dataset.range(60).map(lambda x: tf.numpy_function(load, [x], tf.int64))
ends = []
for _ in tfmetrics.steps(data):
    tf.numpy_function(lambda: time.sleep(0.05), [], [])
    ends.append(time.monotonic())
print((ends[-1] - ends[0]) / 59)
"""


@pytest.fixture
def compare(launch, tmp_path):
    (tmp_path / "old.json").write_text(STORED)

    def run(new, *flags):
        (tmp_path / "new").write_bytes(new if isinstance(new, bytes) else new.encode())
        child = launch(*TFMETRICS, "compare", "old.json", "new", *flags)
        return child.wait(), child.stdout, child.stderr

    return run


def changed(**changes):
    return json.dumps(json.loads(STORED) | changes)


@pytest.mark.slow
@by_the_clock
def test_a_slowed_map_fails_and_comes_first_and_a_slow_start_does_not(launch, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    for report, *arguments in [("a.json", 0, 0), ("b.html", 0, 3), ("c.html", 0.09, 0)]:
        job = launch(*TFMETRICS, "run", "--port=0", "--report", report, "job.py", *arguments)
        own_seconds = float(job.succeeds().stdout)
    late, slowed = (
        launch(*TFMETRICS, "compare", "a.json", new, "--fail-over=25", "--json")
        for new in ("b.html", "c.html")
    )
    assert (late.wait(), slowed.wait()) == (0, 1), late.stdout + slowed.stdout
    result = json.loads(slowed.stdout)
    assert result["activities"][0]["name"] == "input"
    assert result["step"]["new"] == pytest.approx(own_seconds, rel=0.05)


@pytest.mark.parametrize(("ratio", "status"), [(1.09, 0), (1.11, 1), (0.5, 0)])
def test_fail_over_is_held_against_the_time_of_a_step(compare, ratio, status):
    steady = json.loads(STORED)["steady"]
    steady["time"]["python"] += (ratio - 1) * sum(steady["time"].values()) * (ratio > 1)
    steady["steps"] /= min(1, ratio)
    code, text, _ = compare(changed(steady=steady, findings=[]), "--fail-over", "10%")
    assert code == status
    assert f"{abs(ratio - 1):.1%} {'more' if ratio > 1 else 'less'} time" in text
    assert "Resolved findings\n  input_bound: " in text


def on_machine(ratio=1.0, cores=2, used=1.8, starved=0.01):
    steady = json.loads(STORED)["steady"]
    steady["steps"] /= ratio
    machine = {"cores": cores, "cores_used": used, "starved_share": starved}
    return changed(steady=steady, machine=machine)


@pytest.mark.parametrize(
    ("old", "new", "status", "says"),
    [
        (
            {},
            {"ratio": 1.5, "starved": 0.34, "used": 1.2},
            0,
            "new run .* core for 34% .* take 50% more time",
        ),
        ({}, {"ratio": 1.7, "starved": 0.34, "used": 1.2}, 1, "new run had less CPU"),
        ({}, {"ratio": 1.9, "cores": 1, "used": 1}, 0, "limited to 1 core, and the other used 1.8"),
        ({"cores": 8}, {"ratio": 1.2}, 1, None),
        (
            {"starved": 0.3, "used": 1.3},
            {"ratio": 1.2},
            1,
            "old run had less .* may hide a regression",
        ),
        ({"starved": None}, {"ratio": 1.2, "starved": 0.3}, 1, None),
        ({"cores": 1, "used": 0.9}, {"ratio": 2, "cores": 1, "used": 1, "starved": 0.5}, 1, None),
    ],
    ids=["neighbours", "and slower", "fewer cores", "unused cores", "old", "unknown", "same quota"],
)
def test_less_cpu_is_no_regression(compare, tmp_path, old, new, status, says):
    (tmp_path / "old.json").write_text(on_machine(**old))
    code, text, _ = compare(on_machine(**new), "--fail-over=10")
    assert code == status
    assert re.search(says, text) if says else "less CPU" not in text


def test_time_that_is_lost_after_the_last_step_is_shown(compare):
    new = changed(wall_seconds=json.loads(STORED)["wall_seconds"] + 40)
    text = compare(new)[1]
    assert "The whole run took 63 s and now takes 103 s." in text
    assert re.search(r"after the last step.* and is now 40 s\.", text)
    totals = {each["name"]: each for each in json.loads(compare(new, "--json")[1])["totals"]}
    for name in ("wall_seconds", "outside_steps_seconds"):
        assert totals[name]["new"] - totals[name]["old"] == pytest.approx(40)


def service(*calls):
    keys = "model version function count errors seconds per_second median_seconds p99_seconds"
    listed = [dict(zip(keys.split(), each, strict=False)) for each in calls]
    return changed(workload="inference", steady=None, calls=listed)


def test_services_are_compared_by_the_calls_of_their_busiest_versions(compare, tmp_path):
    warm_up = ("", "", "set_up", 1, 0, 0.1)
    old = service(("ranker", "3", "score", 1000, 0, 2.0, 50, 0.002, 0.004), warm_up)
    (tmp_path / "old.json").write_text(old)
    new = service(
        ("ranker", "4", "score", 500, 5, 1.5, 25, 0.002, 0.012),
        ("ranker", "3", "score", 30, 0, 9.0),
        ("asr", "", "decode", 40, 0, 1.0),
        (*warm_up[:5], 5.0),
    )
    code, text, _ = compare(new, "--fail-over=49")
    assert (code, text.splitlines()[-1]) == (1, "Failed: calls are over 49% slower.")
    assert [" ".join(line.split()) for line in text.splitlines()[:7]] == [
        "ranker/3.score (old), ranker/4.score (new)",
        "old new change",
        "calls/s 50 25 -50%",
        "errors 0.00% 1.00% from 0",
        "mean 2 ms 3 ms +50%",
        "median 2 ms 2 ms +0%",
        "p99 4 ms 12 ms +200%",
    ]
    assert "Only the new run called asr.decode." in text and "step" not in text
    code, text, _ = compare(new, "--fail-over=51", "--json")
    assert (code, json.loads(text)["calls"][0]["new_version"]) == (0, "4")
    code, _, errors = compare(service(warm_up), "--fail-over=10")
    assert (code, "no function has 20 calls" in errors) == (2, True)


@pytest.mark.parametrize(
    "saved",
    [
        _files.page(STORED),
        _files.page(STORED).replace("\n", "\r\n"),
        STORED.encode("utf-8-sig"),
        STORED.encode("utf-16"),
        json.dumps(json.loads(STORED), indent=2, sort_keys=True),
    ],
    ids=["html", "crlf", "bom", "utf-16", "reformatted"],
)
def test_a_report_opens_as_people_save_it(compare, saved):
    code, text, _ = compare(saved, "--fail-over=0.001")
    assert (code, "0.0% more time" in text or "0.0% less time" in text) == (0, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is not a report"),
        (STORED[:999], "no valid JSON"),
        ("<html></html>", "is not a report"),
        (b"\x89PNG\xff\xfe", "is not a report"),
        ("[1]", "has no format number"),
        (changed(format=2), "format 2, but this version reads only up to format 1"),
        (changed(steady=7), "damaged"),
        (on_machine(cores="two"), "damaged"),
        (changed(workload="inference", calls=[{"count": 1}]), "damaged"),
        (changed(steady=None), "fewer than two training steps"),
    ],
    ids=lambda each: each[:12],
)
def test_what_cannot_be_compared_gets_one_line_and_status_2(compare, content, message):
    code, text, errors = compare(content, "--fail-over=10")
    assert (code, text, errors.count("\n")) == (2, "", 1)
    assert message in errors
