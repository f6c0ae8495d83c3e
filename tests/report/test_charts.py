"""The charts of the status page, in a real Chromium."""

import dataclasses
import re

import pytest
from playwright.sync_api import expect
from reading import RECORD_LABELS, axis_labels, chart, legend, shows_seconds
from statuses import STARTED_AT, status

pytestmark = pytest.mark.xdist_group("browser")


def test_the_numbers_under_a_chart_follow_the_job_when_nothing_points_at_it(page, show):
    show(status(60, losses=[0.5]))
    expect(legend(page, "Loss")).to_have_text("0.5")
    show(status(80, losses=[0.5, 0.25]))
    expect(legend(page, "Loss")).to_have_text("0.25")
    expect(legend(page, "Process")).to_have_text("580 MiB")
    expect(chart(page, "Training loss")).to_contain_text("(80 s in)")


def test_under_a_pointer_they_are_of_the_point_that_is_there_now(page, show):
    show(status(60, losses=[0.5, 0.4, 0.3]))
    chart(page, "Training loss").locator(".u-over").hover()
    expect(legend(page, "Loss")).to_have_text("0.4")
    show(status(120, losses=[0.5, 0.2, 0.1]))
    expect(legend(page, "Loss")).to_have_text("0.2")
    page.mouse.move(0, 0)
    expect(legend(page, "Loss")).to_have_text("0.1")


@pytest.mark.parametrize("losses", [(0.6935, 0.6925), (12346, 12345), (2.0002e-7, 2.0001e-7)])
def test_a_loss_that_hardly_moves_has_labels_that_differ(page, show, losses):
    page.add_init_script(RECORD_LABELS)
    show(status(losses=losses))
    assert float(legend(page, "Loss").text_content().replace(",", "")) == losses[-1]
    labels = axis_labels(page, "Training loss", "y")
    assert len(set(labels)) == len(labels) > 1


def test_a_loss_that_is_nan_does_not_look_like_no_data(page, python):
    job = python(
        """
        import sys, tfmetrics
        print(tfmetrics.start(0).url)
        for line in sys.stdin:
            tfmetrics.record_step(loss=float(line))
        """
    )
    page.goto(job.url.removesuffix("metrics"))
    for loss, shown in [("nan", "not finite"), ("0.5", "0.5"), ("inf", "not finite")]:
        job.tell(loss)
        expect(legend(page, "Loss")).to_have_text(shown)
        expect(legend(page, "Loss")).to_be_visible()


@pytest.mark.parametrize(("later", "seconds"), [(1000, 60), (-1000, 60), (40, 60), (5, 15)])
def test_a_zoom_is_kept_only_for_a_job_that_ran_at_that_time(page, show, later, seconds):
    show(first := status())
    area = chart(page, "Training loss").locator(".u-over")
    area.hover()
    box = area.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 50, steps=4)
    page.mouse.up()
    assert shows_seconds(page, 15)
    show(status(run=dataclasses.replace(first.run, pid=7, started_at=first.run.started_at + later)))
    assert shows_seconds(page, seconds)
    whole = page.get_by_role("button", name="Whole run")
    assert whole.get_attribute("aria-pressed") == str(seconds == 60).lower()


def test_memory_is_stacked_by_kind(page, show):
    plain = status()
    mebibytes = {"heap_in_use": 300, "heap_free": 100, "children": 40}
    kinds = {kind: (size * 2**20,) * 30 for kind, size in mebibytes.items()}

    def shows(*rows):
        expect(chart(page, "Memory").first.locator(".u-series:visible")).to_have_text(
            [re.compile("^Time"), *rows]
        )
        drawn = page.evaluate("CHARTS.find((each) => each.title === 'Memory').plot.data.slice(1)")
        return [column[-1] / 2**20 for column in drawn if column[-1] is not None]

    show(status(timeline={**plain.timeline, **kinds}))
    rows = "Children40 MiB", "Other160 MiB", "Heap free100 MiB", "Heap in use300 MiB"
    assert shows(*rows, "Total600 MiB") == [600, 560, 400, 300, 600]
    other_allocator = kinds | dict.fromkeys(["heap_in_use", "heap_free"], (None,) * 30)
    show(status(timeline={**plain.timeline, **other_allocator}))
    assert shows("Children40 MiB", "Process560 MiB", "Total600 MiB") == [600, 560, 600]


def drag(page, start, end, drop=0):
    """Drags between two shares of the loss chart's width, and releases `drop` pixels lower."""
    area = chart(page, "Training loss").locator(".u-over")
    area.hover()
    box = area.bounding_box()
    page.mouse.move(box["x"] + box["width"] * start, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * end, box["y"] + 50 + drop, steps=8)
    page.mouse.up()


def view(page):
    ends = page.evaluate("CHARTS.flatMap(({plot}) => [plot.scales.x.min, plot.scales.x.max])")
    assert ends == ends[:2] * (len(ends) // 2)
    return [each - STARTED_AT for each in ends[:2]]


@pytest.mark.parametrize(
    ("start", "end", "drop", "seconds"),
    [(0.75, 1.4, 0, [45, 60]), (0.25, -0.1, 0, [0, 15]), (0.25, 0.5, 150, [15, 30])],
)
def test_a_drag_that_leaves_the_chart_zooms_to_what_it_crossed(
    page, show, start, end, drop, seconds
):
    show(status())
    drag(page, start, end, drop)
    assert view(page) == pytest.approx(seconds, abs=0.5)
    chart(page, "Training loss").locator(".u-over").dblclick()
    assert view(page) == [0, 60]


def test_after_a_zoom_the_numbers_are_of_a_point_in_the_view(page, show):
    show(status(losses=[0.5, 0.4, 0.3]))
    drag(page, 0.21, 0.525)  # from 12.6 s to 31.5 s, and there is a point every 2 s
    page.mouse.move(0, 0)
    expect(legend(page, "Time")).to_contain_text(["(30 s in)"] * 5, timeout=5000)
    expect(legend(page, "Loss")).to_have_text("0.4")
    chart(page, "Training loss").locator(".u-over").hover(position={"x": 2, "y": 50})
    expect(legend(page, "Time")).to_contain_text(["(14 s in)"] * 5, timeout=5000)
    drag(page, 0.1, 0.15)  # between two points
    assert view(page) == [14, 16]
