"""How the summary, the notebook, the page and a report show a service."""

import json

import pytest
from playwright.sync_api import expect
from statuses import status

from tfmetrics._report import _files
from tfmetrics._types._status import CallTotal
from tfmetrics.exporter.workers._roster import Roster

pytestmark = pytest.mark.xdist_group("browser")

RANKER = CallTotal("<b>ranker", "3", "score", 5000, 25, 9.0, 83.33, 0.00123, 0.0456)
FIRST_CALL = CallTotal("", "", "embed", 0, 0, 0.0)  # it has not returned yet


def service(*calls, **changes):
    return status(**{"workload": "inference", "steps": {}, "calls": calls} | changes)


def test_the_summary_and_the_notebook_lead_with_each_model():
    shown = service(FIRST_CALL, RANKER)
    line = (
        "ranker/3.score: 5,000 calls, 25 errors, 83.3 calls/s, median about 1.2 ms, p99 about 46 ms"
    )
    assert str(shown).splitlines()[:5] == [
        "Running for 60 s: 5,000 calls.",
        "Nearly all the work is compute. To see its layers and ops, run with --profile.",
        "Calls (whole run):",
        f"  <b>{line}",
        "Time breakdown (whole run):",
    ]
    assert f"5,000 calls.</p><p>Calls (whole run):</p><p>  &lt;b&gt;{line}" in shown._repr_html_()
    assert "\n  and 2 more functions, with 50 errors\n" in str(service(*[RANKER] * 7))
    assert "ranker" not in str(status(workload="training", calls=(RANKER,)))


def test_the_page_leads_with_each_model_and_speaks_of_calls(page, show):
    show(service(FIRST_CALL, RANKER))
    expect(page.locator("#data > section:visible").first.locator("td")).to_have_text(
        [
            *("<b>ranker/3.score", "83.3", "25 (0.5%)", "1.2 ms", "46 ms", "5,000"),
            *("embed", "–", "0", "–", "–", "0"),  # noqa: RUF001
        ]
    )
    for state in ("starting", "too_early", "healthy", "idle"):
        show(service(RANKER, state=state))
        expect(page.locator("#reasons")).to_contain_text("call", ignore_case=True)
        expect(page.locator("#verdict, #run").filter(has_text="step")).to_have_count(0)
    show(service(*(CallTotal("", "", f"f{n}", n, 0, 1.0) for n in range(12))))
    expect(page.locator("#service h2")).to_have_text("Calls: the busiest 10 of 12 functions")
    expect(page.locator("#service code")).to_have_text([f"f{n}" for n in range(11, 1, -1)])
    show(status(workload="training", calls=(RANKER,)))
    expect(page.locator("#service")).to_be_hidden()


def test_the_workers_that_answer_are_added_up_though_their_parent_is_the_one_shown(page, tmp_path):
    slower = CallTotal("<b>ranker", "3", "score", 1000, 5, 9.0, 16.67, 0.002, 0.0456)
    roster = Roster(lambda timelines: [])
    parent = service(workload=None, state="idle")
    for number, each in enumerate([parent, service(RANKER), service(slower), service(RANKER)]):
        worker = roster.answered(number, each.as_json())
    roster.ended(worker, "finished")
    (tmp_path / "page.html").write_text(_files.page(json.dumps(roster.as_json(""))))
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("#service h2")).to_have_text("Calls of 2 workers")
    expect(page.locator("#service td")).to_have_text(
        ["<b>ranker/3.score", "100", "30 (0.5%)", "1.2 ms to 2 ms", "46 ms", "6,000"]
    )
    expect(page.locator("#processes tbody tr").nth(2).locator("td")).to_have_text(
        ["process 2", "healthy", "16.7", "5 (0.5%)", "46 ms"]
    )
    expect(page.locator("#reasons")).to_contain_text("Calls are being made")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
