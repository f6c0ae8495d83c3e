"""The lines, layers and ops that the page and a notebook show."""

import pytest
from playwright.sync_api import expect
from statuses import status

from tfmetrics._types._findings import Location
from tfmetrics._types._profile import LayerShare, OpShare, Profile
from tfmetrics._types._status import Line, Steady

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "<img src=x onerror=alert(1)></script>"
LONG = "/".join(["transformer_encoder_block_11"] * 4)
CALLER = Location("/src/train.py", 40, "main")
# The least ratio of the brightness of a text and of the card behind it.
CONTRAST = """selector => {
    const brightness = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
        .reduce((sum, part, at) => sum + [0.21, 0.72, 0.07][at] * (part / 255) ** 2.2, 0.05);
    const card = brightness(getComputedStyle(find("#activities")).backgroundColor);
    return Math.min(...[...document.querySelectorAll(selector)].map((each) => {
        const text = brightness(getComputedStyle(each).color);
        return Math.max(text / card, card / text);
    }));
}"""


def inside(seconds=60):
    time = {**status().time, "startup": 20, "compute": seconds - 20}
    lines = (
        Line(Location("/src/train.py", 44, "main"), "model.fit(data)", "compute", seconds - 20),
        Line(Location(f"/src/{LONG}.py", 3, "load"), f"read({MARKUP!r})", "startup", 15, (CALLER,)),
    )
    layers = (
        LayerShare(MARKUP, 0.6, 0.2, 0.4, "Dense"),
        LayerShare("optimizer", 0.3, kind="Adam"),
        LayerShare(LONG, 0.1, 0.1, 0.0),
    )
    profile = Profile(layers, (OpShare("Conv2DBackpropFilter", 0.7), OpShare(MARKUP, 0.3)), 25.0)
    steady = Steady(400, {"compute": 40}, 20, rows=12_800)
    return status(seconds, time=time, lines=lines, profile=profile, steady=steady)


def test_an_activity_of_the_breakdown_opens_to_its_lines_and_stays_open(page, show):
    show(inside())
    expect(page.locator("#run")).to_contain_text("10 steps/s (320 samples/s) after the first step.")
    startup = page.locator("#activities [data-key=startup]")
    expect(startup.locator("pre")).to_be_hidden()
    page.locator(".key li", has_text="startup").click()
    show(inside(80))
    expect(page.locator("#activities [data-key=compute] summary")).to_contain_text("60 s")
    expect(startup.locator("pre")).to_be_visible()
    expect(startup.locator("pre")).to_have_text(f"read({MARKUP!r})")
    for text in ("15 s (75%)", "Called from train.py:40 in main", "5.0 s was spent on other lines"):
        expect(startup).to_contain_text(text)


@pytest.mark.parametrize(
    "device",
    [
        {"color_scheme": "light"},
        {"color_scheme": "dark"},
        {"viewport": {"width": 360, "height": 700}, "is_mobile": True},
    ],
    ids=["light", "dark", "narrow"],
)
def test_layers_and_lines_are_legible_and_their_names_stay_text(page, show):
    show(inside())
    rows = page.locator("#layers tbody tr")
    expect(rows.first.locator("td")).to_have_text([f"{MARKUP} Dense", "60%", "20%", "40%"])
    expect(rows.nth(1).locator("td")).to_have_text(["optimizer Adam", "30%", "–", "–"])  # noqa: RUF001
    expect(page.locator("#ops tbody tr").last).to_contain_text(MARKUP)
    page.locator("summary", has_text="startup").click()
    assert page.locator("main img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.evaluate(CONTRAST, ":is(#lines, #profile) :is(td, th, p, code, small)") > 4.5


def test_without_them_the_page_has_neither_section(page, show):
    show(status())
    expect(page.locator("#lines")).to_be_hidden()
    expect(page.locator("#profile")).to_be_hidden()


def test_a_notebook_and_the_summary_have_them_too():
    shown = inside()._repr_html_()
    assert "<img" not in shown
    assert "&lt;/script&gt;</code></td><td>60%</td><td>20%</td><td>40%</td>" in shown
    assert "startup: 75% of it at /src/" in shown
    by_op = f"Compute by op (latest profile): Conv2DBackpropFilter 70%, {MARKUP} 30%."
    assert by_op in str(inside()).splitlines()
