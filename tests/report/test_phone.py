"""The status page on a small screen with touch, in a real Chromium."""

import pytest
from playwright.sync_api import expect
from reading import RECORD_LABELS, axis_labels, chart, shows_seconds
from statuses import status

pytestmark = pytest.mark.xdist_group("browser")

BROKEN_WORDS = """() => {
    const texts = document.createTreeWalker(find("main"), NodeFilter.SHOW_TEXT);
    const range = new Range(), words = [];
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[a-z]+/gi)) {
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (new Set([...range.getClientRects()].map(r => r.top)).size > 1) words.push(word[0]);
    }
    return words;
}"""


@pytest.fixture
def device():
    return {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}


@pytest.mark.slow
def test_no_word_of_a_real_job_is_broken_and_nothing_is_too_wide(page, demo):
    page.goto(demo)
    expect(page.locator(".metric").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate(BROKEN_WORDS) == []


@pytest.mark.slow
def test_the_time_axis_has_two_labels_however_long_the_run(page, show):
    page.add_init_script(RECORD_LABELS)
    for power in range(30):
        short = status(10)
        times = tuple(each * 1.6**power / 2 for each in short.timeline["time"])
        show(status(10, timeline={**short.timeline, "time": times}))
        labels = axis_labels(page, "Training loss", "x")
        assert len(labels) >= 2 and labels[0] != labels[1], times[-1]


def test_a_finger_zooms_across_a_chart_and_scrolls_along_it(page, show):
    show(status())
    area = chart(page, "Training loss").locator(".u-over")
    area.scroll_into_view_if_needed()
    box, touch = area.bounding_box(), page.context.new_cdp_session(page)

    def drag(*places):
        for index, (x, y) in enumerate(places):
            point = {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}
            kind = "touchMove" if index else "touchStart"
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    drag((0.25, 0.5), (0.5, 0.5), (0.75, 0.5))
    expect(page.get_by_role("button", name="Whole run")).to_have_attribute("aria-pressed", "false")
    assert shows_seconds(page, 30)
    top = page.evaluate("scrollY")
    drag((0.5, 0.1), (0.55, 0.5), (0.6, 0.9))
    page.wait_for_function("top => scrollY < top", arg=top)
    assert shows_seconds(page, 30)
