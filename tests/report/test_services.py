"""How the summary, the notebook, the page and a report show a service."""

import json

import pytest
from playwright.sync_api import expect
from reading import RECORD_LABELS, axis_labels, chart, legend
from statuses import call, route, service, status, traffic

from tfmetrics._report import _files, _summary
from tfmetrics._types._ending import Ending
from tfmetrics._types._findings import Finding, Location
from tfmetrics._types._status import CallTotal, Line, Recent
from tfmetrics.exporter.workers._roster import Roster

pytestmark = pytest.mark.xdist_group("browser")

NONE = "\N{EN DASH}"
FIRST_CALL = CallTotal("", "", "embed", 0, 0, 0.0)  # it has not returned yet
STORE = Line(Location("app.py", 12, "rank"), "store.get(user)", "waiting", 350)
# Version 4 took over 40 s ago, and requests have just become slow and begun to fail.
INCIDENT = {
    "requests": (route("/<b>rank", 5000, 0.1, errors=30),),
    "calls": (call("3", 3000, ago=40), call("4", 2000, 0.056), FIRST_CALL),
    "request_lines": (STORE,),
    "requests_in_progress": 7,
    "recent": Recent(
        10.1,
        (call("3", 0, ago=40), call("4", 100, 0.078)),
        (route("/<b>rank", 100, 1.04, errors=30),),
    ),
}


def cells(page, table):
    return page.locator(f"{table} td:not(.split)")


def open_report(page, tmp_path, report):
    (tmp_path / "page.html").write_text(_files.page(json.dumps(report)))
    page.goto((tmp_path / "page.html").as_uri())


def test_the_summary_of_a_running_service_gives_the_recent_figures_first():
    shown = service(**INCIDENT)
    lines = str(shown).splitlines()
    assert lines[0] == "Running for 60 s: 5,000 requests, 5,000 calls."
    assert lines[2:20] == [
        "The last request ended 200 ms ago.",
        "7 requests in progress.",
        "Requests (last 10 s):",
        "  /<b>rank: 100 requests, 30 errors, 10 requests/s, median 1.04 s, p99 2.08 s",
        "    model 20%, Python 10%, waiting 70%",
        "Calls (last 10 s):",
        "  ranker/4.score: 100 calls, 0 errors, 10 calls/s, median 78 ms, p99 156 ms",
        "Requests (whole run):",
        "  /<b>rank: 5,000 requests, 30 errors, 500 requests/s, median 100 ms, p99 200 ms",
        "    model 20%, Python 10%, waiting 70%",
        "Calls (whole run):",
        "  ranker/3.score: 3,000 calls, 0 errors, 300 calls/s, median 10 ms, p99 20 ms"
        " (no traffic in the last 40 s)",
        "  ranker/4.score: 2,000 calls, 0 errors, 200 calls/s, median 56 ms, p99 112 ms",
        "Time of the mean request (whole run):",
        "  waiting     70%  71.4 ms  at app.py:12: store.get(user)",
        "  model       20%  20.4 ms",
        "  Python      10%  10.2 ms",
        "Time breakdown (whole run):",
    ]
    assert "/&lt;b&gt;rank: 100 requests" in shown._repr_html_()


def test_the_summary_at_the_exit_covers_the_whole_run():
    ended = service(**INCIDENT, ending=Ending("exit", "success"))
    workers = {"workers": 2, "failed_workers": 0, "incomplete_workers": 0}
    keys = "workload steps calls requests findings past_findings"
    totals = {key: ended.as_json()[key] for key in keys.split()} | workers
    for summary in str(ended), "\n".join(_summary.of_workers(totals)):
        assert "5,000 requests, 5,000 calls." in summary.splitlines()[0]
        assert "Requests (whole run):\n  /<b>rank: 5,000 requests" in summary
        assert "last 10 s" not in summary and summary.count("no traffic in the last 40 s") == 1


def test_the_summary_lists_few_functions_and_only_those_of_a_service():
    calls = (call("3", 5000, errors=25),)
    assert "\n  and 2 more functions, with 50 errors\n" in str(service(calls=calls * 7))
    assert "ranker" not in str(status(workload="training", calls=calls))


def test_the_page_leads_with_the_recent_window_and_can_show_the_whole_run(page, show):
    show(service(**INCIDENT))
    first = page.locator("#data > section:visible").first
    expect(first.locator("h2")).to_have_text("Now: the last 10 s")
    expect(page.locator("#tiles .card")).to_have_text(
        ["Requests/s10", "Errors30 (30%)", "In progress7", "Last request0.2 s ago"]
    )
    expect(cells(page, "#routes")).to_have_text(
        ["/<b>rank", "10", "30 (30%)", "1.04 s", "2.08 s", "5,000"]
    )
    expect(page.locator("td.split li")).to_have_text(["model 20%", "Python 10%", "waiting 70%"])
    expect(cells(page, "#functions")).to_have_text(
        [
            *("ranker/4.score", "10", "0", "78 ms", "156 ms", "2,000"),
            *("ranker/3.scoreno traffic, last 40 s ago", "0", "0", NONE, NONE, "3,000"),
        ]
    )
    page.locator("#request-lines summary").click()
    page.locator("#periods").get_by_text("Whole run").click()
    show(service(**INCIDENT))  # a refresh keeps both choices
    expect(page.get_by_text("store.get(user)")).to_be_visible()
    expect(first.locator("h2")).to_have_text("Whole run")
    expect(cells(page, "#routes")).to_have_text(
        ["/<b>rank", "500", "30 (0.6%)", "100 ms", "200 ms", "5,000"]
    )
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("find('#routes').scrollWidth") <= 340


def test_requests_that_hang_are_not_called_no_traffic(page, show):
    hanging = Recent(10, (), (route("/rank", 0, ago=25),))
    show(service(requests=(route("/rank", 50, ago=25),), recent=hanging, requests_in_progress=4))
    expect(page.locator("#routes .quiet")).to_have_text("none completed, last 25 s ago")


def test_a_failing_function_is_listed_however_rarely_it_is_called(page, show):
    calls = tuple(call(f"f{n}", n, errors=int(n == 1)) for n in range(1, 13))
    show(service(calls=calls, recent=Recent(10, calls)))
    expect(page.locator("#functions > p")).to_have_text(
        "The 10 busiest or failing of 12 functions."
    )
    expect(page.locator("#functions code")).to_have_text([f"f{n}" for n in (*range(12, 3, -1), 1)])
    expect(page.locator("#tiles dt")).to_have_text(["Calls/s", "Errors", "Last call"])
    expect(page.locator("#routes")).to_be_hidden()


def test_a_service_is_not_said_to_make_steps(page, show):
    for state in ("starting", "too_early", "healthy", "idle"):
        show(service(**INCIDENT, state=state))
        expect(page.locator("#reasons")).to_contain_text("request", ignore_case=True)
        expect(page.locator("#verdict, #run").filter(has_text="step")).to_have_count(0)
    show(status(workload="training", calls=INCIDENT["calls"]))
    expect(page.locator("#service")).to_be_hidden()


def test_the_charts_follow_the_rate_the_errors_and_the_latency(page, show):
    show(service(**INCIDENT, traffic=traffic((50, 0, 0.056), (50, 0, 0.056))))
    expect(legend(page, "Requests/s")).to_have_text("50")
    show(service(**INCIDENT, traffic=traffic((50, 0, 0.056), (0, 0, None), (10, 3, 0.078))))
    expect(legend(page, "Requests/s")).to_have_text("10")
    expect(legend(page, "Failed requests/s")).to_have_text("3")
    expect(chart(page, "Request latency").locator(".u-value")).to_contain_text(["78 ms", "156 ms"])
    expect(chart(page, "Call latency")).to_be_hidden()
    tops = [page.locator(each).bounding_box()["y"] for each in ("#service", "#charts", "#run")]
    assert tops == sorted(tops)


def test_one_slow_first_request_does_not_flatten_the_latency_chart(page, show):
    page.add_init_script(RECORD_LABELS)
    show(service(**INCIDENT, traffic=traffic((1, 0, 20), (50, 0, 0.005), (50, 0, 0.05))))
    assert {"10 ms", "100 ms", "10 s"} <= set(axis_labels(page, "Request latency", "y"))


def test_the_figures_of_all_workers_are_shown_although_their_parent_is_chosen(page, tmp_path):
    roster = Roster(lambda timelines: [])
    own = {"requests": INCIDENT["requests"], "recent": Recent(10, (), (route("/a", 50, errors=1),))}
    own["findings"] = (Finding("cold_start", "info", "f", "It was slow.", "Warm it up."),)
    for number, each in enumerate([service(workload=None, state="idle"), *[service(**own)] * 3]):
        worker = roster.answered(number, each.as_json())
    roster.ended(worker, "finished")
    together = {key: service(**INCIDENT).as_json()[key] for key in INCIDENT}
    open_report(page, tmp_path, roster.as_json("0") | together)
    expect(page.locator("#service h2")).to_have_text("The last 10 s recorded, over all workers")
    expect(cells(page, "#routes").nth(2)).to_have_text("30 (30%)")
    expect(page.locator("#findings h3")).to_contain_text("process 1 · also in 1 other worker")
    rows = page.locator("#processes tbody tr")
    expect(rows.nth(2).locator("td")).to_have_text(
        ["process 2", "healthy", "5", "1 (2%)", "200 ms"]
    )
    expect(rows.nth(3).locator("td")).to_contain_text(["process 3", "", NONE, NONE, NONE])
    expect(page.locator("#run .card > p")).to_contain_text("0 calls")


def test_a_report_of_an_ended_service_shows_the_whole_run(page, tmp_path):
    ended = service(**INCIDENT, state="finished", ending=Ending("exit", "success")).as_json()
    open_report(page, tmp_path, ended | {"processes": [ended | {"process": ""}]})
    expect(page.locator("#service h2")).to_have_text("Whole run")
    expect(cells(page, "#routes").nth(3)).to_have_text("100 ms")
    expect(page.locator("#tiles")).not_to_contain_text("ago")
    expect(page.locator("#rough")).to_be_hidden()


def test_an_older_report_of_a_service_says_that_its_percentiles_are_rough(page, tmp_path):
    old = service(calls=(call("3", 500, 0.0768),)).as_json()
    for key in ("requests", "requests_in_progress", "request_lines", "recent", "traffic"):
        del old[key]
    del old["calls"][0]["durations"], old["calls"][0]["last_at"]
    old["processes"] = [old | {"process": ""}]
    assert "median about 76.8 ms" in _summary.of_report(old)
    open_report(page, tmp_path, old)
    expect(page.locator("#service h2")).to_have_text("Whole run")
    expect(cells(page, "#functions").nth(3)).to_have_text("76.8 ms")
    expect(page.locator("#rough")).to_be_visible()
