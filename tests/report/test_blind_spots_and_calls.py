import pytest
from playwright.sync_api import expect
from statuses import status

from tfmetrics._types._status import CallTotal

pytestmark = pytest.mark.xdist_group("browser")

SPOT = "Steps on <b>JAX</b> are not measured."


def test_with_a_blind_spot_the_page_does_not_say_healthy(page, show):
    show(status())
    expect(page.locator("h1")).to_have_text("Healthy")
    show(status(blind_spots=(SPOT,)))
    expect(page.locator("h1")).to_have_text("Partly measured")
    expect(page.locator("#blind-spots")).to_contain_text(SPOT)
    show(status(blind_spots=(SPOT,), state="finished", ended="exit"))
    expect(page.locator("#verdict")).to_contain_text("not everything was measured")


def test_with_a_blind_spot_the_summary_and_the_notebook_do_not_say_healthy():
    clear, blind = status(), status(blind_spots=(SPOT,))
    assert "not everything" not in str(clear) and "Healthy" in clear._repr_html_()
    assert "not everything" in str(blind) and "Healthy" not in blind._repr_html_()
    assert str(blind).endswith(f"Blind spot: {SPOT}")
    assert "Steps on &lt;b&gt;JAX" in blind._repr_html_()
    assert blind.as_json()["blind_spots"] == [SPOT]


def test_the_calls_that_took_most_time_come_first(page, show):
    calls = [CallTotal("", "", f"f{number}", 1, 0, number / 100) for number in range(20)]
    show(status(calls=(*calls, CallTotal("ranker", "3", "serve", 5000, 2, 1.5))))
    rows = page.locator("#calls tbody tr")
    expect(rows).to_have_count(10)
    expect(rows.first.locator("td")).to_have_text(
        ["ranker/3.serve", "5,000", "2", "0.3 ms", "1.5 s"]
    )
