"""Reads the status page as a person does."""

import re

import pytest
from playwright.sync_api import expect

# Canvas text is in no element, so this records what each chart has painted since it was cleared.
RECORD_LABELS = """
    const { fillText, clearRect } = CanvasRenderingContext2D.prototype;
    Object.assign(CanvasRenderingContext2D.prototype, {
        clearRect(...area) { this.canvas.labels = []; clearRect.apply(this, area); },
        fillText(text, ...place) {
            this.canvas.labels?.push([this.textAlign == "center" ? "x" : "y", text]);
            fillText.call(this, text, ...place);
        },
    });
"""


def says_problem(page, kind):
    """The headline is the finding's title, with its kind beside it."""
    expect(page.locator("h1")).to_have_text(re.compile(rf"^\w.* \({kind}\)$"))
    expect(page).to_have_title(re.compile(rf"^\w.* \({kind}\) · tfmetrics$"))


def says(page, title):
    expect(page.locator("h1")).to_have_text(title)
    expect(page).to_have_title(f"{title} · tfmetrics")


def chart(page, title):
    return page.locator("figure", has=page.locator("figcaption", has_text=title))


def legend(page, line):
    return page.locator(".u-series", has=page.get_by_text(line, exact=True)).locator(".u-value")


def axis_labels(page, title, axis):
    """The page must have been opened with RECORD_LABELS."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    painted = chart(page, title).locator("canvas").evaluate("canvas => canvas.labels")
    return [text for which, text in painted if which == axis]


def seconds_shown(page):
    return page.evaluate("CHARTS.map(({plot}) => plot.scales.x.max - plot.scales.x.min)")


def shows_seconds(page, seconds):
    """Whether every chart covers so many seconds."""
    return all(each == pytest.approx(seconds, rel=0.05) for each in seconds_shown(page))
