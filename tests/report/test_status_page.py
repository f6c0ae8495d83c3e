"""The status page of one process, in a real Chromium."""

import json
import re
import sys

import fastapi
import pytest
import recordings
from playwright.sync_api import expect
from reading import says, says_problem, seconds_shown, shows_seconds
from support import ROOT, hosted

import tfmetrics
from tfmetrics._report import _files
from tfmetrics._types._status import Run
from tfmetrics.exporter._process import Process
from tfmetrics.exporter.http import _app, _views
from tfmetrics.exporter.options._options import Options

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "<img src=x onerror=alert(1)></script><!--"


@pytest.fixture
def replayed(page):
    """Serves the recording of a real job. Returns a function that plays so many more samples."""
    replay, servers = recordings.Replay(), []

    def serve(name, first=None):
        run = Run("train.py --fast", 4321, "node", 1.8e9, {"run": "a"}, {})
        process = Process({}, lambda: ("1", "2", "3"), lambda end: replay.monitor.status(run, end))
        samples = recordings.load(name)
        list(replay.play(samples[:first]))
        servers.append(hosted(_app.application(_views.LocalViews(Options(), process))))
        page.goto(servers[0].__enter__())
        return lambda last=None: list(replay.play(samples[first:last]))

    yield serve
    page.goto("about:blank")
    servers[0].__exit__(None, None, None)


@pytest.mark.parametrize(
    ("job", "title"),
    [
        ("busy_loader_that_keeps_up", "Healthy"),
        ("finished_but_still_alive", "Idle"),
        ("loader_without_tf_data", "Waiting for input (input_bound)"),
    ],
)
@pytest.mark.slow
def test_it_collects_data_until_there_is_evidence(page, replayed, job, title):
    rest = replayed(job, 1 if title == "Idle" else 5)
    says(page, "Collecting data")
    rest()
    says(page, title)


def test_the_verdict_has_the_line_and_advice_and_is_followed_by_the_breakdown_and_the_run(
    page, replayed
):
    replayed("sequence_with_validation")
    card = page.locator(".finding")
    expect(card).to_contain_text(re.compile(r"input_jobs.py:\d+ in load.*Fix: .*workers=8"))
    widths = page.locator(".bar span").evaluate_all("all => all.map(e => [e.title, e.offsetWidth])")
    time = recordings.load("sequence_with_validation")[-1].job.time
    share = dict(widths)["input"] / sum(dict(widths).values())
    assert share == pytest.approx(time["input"] / sum(time.values()), abs=0.01)
    for text in ("train.py --fast", 'run="a"', "pid 4321 on node", "of 400,000,000, with about"):
        expect(page.locator("#run")).to_contain_text(text)
    tops = [page.locator(each).bounding_box()["y"] for each in (".finding", ".bar", "#charts")]
    assert tops == sorted(tops)


@pytest.mark.slow
def test_charts_show_values_and_marks_on_hover_and_keep_their_zoom(page, replayed):
    rest = replayed("short_epochs_with_a_progress_bar_and_saves", 15)
    chart = page.locator("figure", has_text="Training speed")
    area = chart.locator(".u-over")
    area.hover()
    box = area.bounding_box()
    assert box["width"] > 400 and box["height"] > 100
    hovered = re.compile(r"\(1?\d[\d.]* s in\) · epoch \d+ · \d+ saves?Steps/s\d+")
    expect(chart.locator(".u-legend")).to_contain_text(hovered)
    expect(page.locator("figure", has_text="Heap")).to_contain_text(re.compile(r"Process\d+ MiB"))

    whole = seconds_shown(page)[0]
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 50, steps=4)
    page.mouse.up()
    assert shows_seconds(page, whole / 4)
    rest()
    page.wait_for_function("() => charted.timeline.times.length > 18")
    assert shows_seconds(page, whole / 4)
    page.get_by_role("button", name="Whole run").click()
    assert min(seconds_shown(page)) > whole


def test_a_refresh_keeps_the_selection_the_focus_and_the_scroll(page, replayed):
    page.set_viewport_size({"width": 800, "height": 400})
    rest = replayed("loader_without_tf_data", -2)
    summary = page.locator(".finding p").first
    page.get_by_role("button", name="Last hour").focus()
    summary.select_text()
    page.evaluate("scrollTo(0, 300)")
    state = """[String(getSelection()), document.activeElement.textContent,
        Math.round(document.querySelector(".bar").getBoundingClientRect().top / 3)]"""
    before, total = page.evaluate(state), page.locator("#run p").first.inner_text()
    assert "waited for input" in before[0]
    rest()
    expect(page.locator("#run p").first).not_to_have_text(total)
    assert page.evaluate(state) == [before[0], "Last hour", before[2]]


def test_it_follows_the_theme(page, replayed):
    replayed("sequence_with_validation", 2)
    backgrounds = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert backgrounds == ["rgb(246, 247, 249)", "rgb(18, 21, 26)"]


@pytest.mark.slow
def test_search_finds_any_cell_and_old_data_shows_its_age(page, python):
    job = python(
        """
        import prometheus_client, tfmetrics
        rows = tfmetrics.Counter("/app/rows", "Rows that were read.", "shard")
        for shard in range(3000):
            rows.get_cell(f"shard-{shard:04}").increase_by(shard)
        prometheus_client.Gauge("queue_length", "Requests that wait for a batch.").set(5)
        print(tfmetrics.start(0).url)
        input()
        """
    )
    page.goto(job.url.removesuffix("metrics"))
    says(page, "Starting")
    rows = page.locator(".metric")
    for typed, shown in {
        'shard="SHARD-2999"': r'/app/rows.*Rows that were read\..*shard="shard-2999" 2999$',
        "wait for a batch": r"^queue_length \(gauge\)Requests that wait for a batch\. 5$",
        "no such thing at all": "No metric matches",
    }.items():
        page.fill("#search", typed)
        expect(rows.first).to_have_text(re.compile(shown))
    job.process.kill()
    says(page, "Connection lost")
    expect(page.locator("#verdict")).to_contain_text(re.compile(r"The data below is [\d.]+ s old"))


def test_markup_stays_text_on_the_page_and_in_a_report_opened_offline(page, launch, tmp_path):
    script = tmp_path / "<img src=x onerror=alert(1)>.py"
    script.write_text(
        "import sys, tfmetrics\n"
        "server = tfmetrics.start(0, report='run.html', labels={'run': sys.argv[1]})\n"
        "values = {sys.argv[1] + 'loss': float('nan')}\n"
        "def train(img=0, src=0): img <img> src, tfmetrics.record_step(**values)\n"
        "train.__code__ = train.__code__.replace(co_name=sys.argv[1])\n"
        "train(), print(server.url), sys.stdin.read()\n"
    )
    job = launch(sys.executable, script, MARKUP)

    def check():
        for place, times in {".finding.bad": 2, "#run": 1}.items():
            expect(page.locator(place)).to_contain_text(MARKUP)
            assert page.locator(place).text_content().count(MARKUP) >= times
        expect(page.locator(".finding.bad")).to_contain_text("img <img> src")
        page.fill("#search", "onerror")
        expect(page.locator("#rows")).to_contain_text(f'name="{MARKUP}loss" nan')
        assert page.locator("img").count() == 0

    page.goto(job.url.removesuffix("metrics"))
    says_problem(page, "loss_not_finite")
    check()
    page.goto("about:blank")
    job.succeeds()
    page.context.set_offline(True)
    page.goto((tmp_path / "run.html").as_uri())
    says(page, "Finished")
    check()


def test_a_stored_report_of_format_1_is_shown_by_this_page(page, tmp_path):
    stored = (ROOT / "tests/released/report-format-1.json").read_text()
    (tmp_path / "run.html").write_text(_files.page(stored))
    page.goto((tmp_path / "run.html").as_uri())
    says(page, "Ended")
    expect(page.locator(".finding").first).to_contain_text(
        json.loads(stored)["findings"][0]["advice"]
    )
    expect(page.locator("figure:visible")).to_have_count(6)


def test_a_report_of_the_last_release_is_shown_by_this_page(page, tmp_path):
    stored = (ROOT / "tests/released/report-e46c1f7.json").read_text()
    (tmp_path / "run.html").write_text(_files.page(stored))
    page.goto((tmp_path / "run.html").as_uri())
    says(page, "Failed")
    expect(page.locator("#reasons")).to_contain_text("Training had reached step 200")


@pytest.mark.parametrize("path", ["/team/job", "/tfmetrics"])
def test_it_works_under_a_path_of_the_users_app(page, path):
    app = fastapi.FastAPI()
    app.mount("/team/job", tfmetrics.create_app())
    app.include_router(tfmetrics.router(status_path="/tfmetrics/"))
    with hosted(app) as base:
        page.goto(base + path)
        expect(page.locator("#metrics")).to_contain_text("tfmetrics_build_info")
        page.click("#raw")
        expect(page.locator("body")).to_contain_text("# TYPE tfmetrics_build_info gauge")
