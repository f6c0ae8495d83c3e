"""The table of metrics and its search, in a real Chromium."""

import re

import pytest
from playwright.sync_api import expect
from statuses import status
from support import http, metric

from tfmetrics.exporter._metric_table import amount

pytestmark = pytest.mark.xdist_group("browser")


@pytest.mark.parametrize(
    ("value", "name", "text"),
    [
        (722403328, "process_resident_memory_bytes", "688.9 MiB"),
        (722403328, "tensorflow_data_bytes_read_total", "688.9 MiB"),
        (722403328, "rows_total", "722,403,328"),
        (6e-05, "wait_seconds", "60 µs"),
        (6e-05, "learning_rate", "6e-05"),
        (5400, "time_seconds_total", "1.5 h"),
        (1.8e9, "process_start_time_seconds", "2027-01-15 08:00:00 UTC"),
        (3, "wait_seconds_count", "3"),
        (float("nan"), "wait_seconds", "nan"),
    ],
)
def test_a_value_has_the_unit_that_its_name_gives(value, name, text):
    assert amount(value, name) == text


def test_the_largest_cells_are_shown_in_the_order_of_their_labels(page, show):
    cells = {(f"shard-{n * 7 % 30}",): n * 7 % 30 * 1024 for n in range(30)}
    show(status(), metric("/app/read_bytes", cells | {("shard-2",): 2**20}, ["shard"]))
    row = page.locator(".metric", has_text="/app/read_bytes")
    largest = [f'shard="shard-{n}" {n} KiB' for n in range(11, 30)]
    expect(row.locator("[data-key]")).to_have_text(['shard="shard-2" 1 MiB', *largest])
    expect(row).to_contain_text("10 more are not shown")


SEARCHED = [
    metric(
        "/tensorflow/data/bytes_read",
        {("TFRecord",): 9, ("TextLineDataset",): 5},
        ["name"],
        description="The number of bytes read by tf.data Dataset sources.",
    ),
    metric("/app/files_opened", {(): 3}, description="Files that were read."),
    metric("/app/load_latency", {}),
    metric("/tfmetrics/request/duration_seconds", {(): 4}, kind="gauge"),
    metric(
        "/tfmetrics/requests",
        {(f"/r{n}", "200"): 100 + n for n in range(30)} | {("/r7", "503"): 1},
        ["route", "status"],
    ),
]
READ, REQUESTS = "tensorflow_data_bytes_read_total", "tfmetrics_requests_total"


def test_search_takes_a_promql_query_a_phrase_and_another_word_for_a_thing(page, show):
    show(status(), *SEARCHED)
    failing, tfrecord = ['route="/r7" status="503" 1'], ['name="TFRecord" 9 B']
    for typed, (names, cells) in {
        "bytes read from TFRecord files": ([READ], tfrecord),
        "How many bytes were read from TFRecords?": ([READ], tfrecord),
        "latency": (["tfmetrics_request_duration_seconds"], None),
        "requests 503": ([REQUESTS], failing),
        f'sum by (route) (rate({REQUESTS}{{job=~"$job", status="503"}}[$__rate_interval]))'
        f' / on (job) group_left () sum(rate({READ}{{name!~"Text.*"}}[5m] offset 1h)) > 0.01': (
            [REQUESTS, READ],
            failing + tfrecord,
        ),
        f'increase({REQUESTS}{{status=~"5.."}}[1h])': ([REQUESTS], failing),
        f"histogram_quantile(0.99, sum by (le) (rate({READ}_bucket[5m])))": ([READ], None),
        f'{READ}{{name="CSV"}}': ([READ], []),
        '{name="TFRecord"}': ([READ], tfrecord),
    }.items():
        page.fill("#search", typed)
        page.wait_for_function("() => found.query === query()")
        shown = page.locator(".metric > div > code.soft:not([data-key])").all_text_contents()
        assert [each.split()[0] for each in shown][: len(names)] == names, typed
        if cells is not None:
            assert page.locator(".metric [data-key]").all_text_contents() == cells, typed
        assert page.locator("#partial").is_visible() == typed.endswith("files"), typed
    page.fill("#search", "bytes read from Parquet files")
    expect(page.locator("#rows")).to_contain_text(READ)
    page.fill("#search", "latency")
    expect(page.locator(".metric", has_text="app_load_latency")).to_be_visible()


@pytest.mark.slow
def test_a_real_jobs_times_and_sizes_have_units_that_no_help_contradicts(page, demo):
    page.goto(demo)
    row = page.locator(".metric", has_text="tensorflow_data_getnext_duration_seconds")
    expect(row.locator("b")).to_have_text(re.compile(r"^count [\d,]+, mean [\d.]+ [mµ]?s$"))
    row = page.locator(".metric", has_text="process_resident_memory_bytes")
    expect(row.locator("b")).to_have_text(re.compile(r"^[\d.]+ [MG]iB$"))
    helps = page.locator(".metric", has_text="_seconds").locator("small").all_text_contents()
    units = re.compile(r"(?i)(milli|micro|nano)sec|\b[mu]s(ecs?)?\b")
    assert len(helps) > 30 and list(filter(units.search, helps)) == []


@pytest.mark.slow
def test_the_demo_has_no_end_to_count_down_to(page, demo):
    page.goto(demo)
    expect(page.locator("#run")).to_contain_text("train steps")
    assert not re.search(r"Step \d| left", page.locator("#run").text_content())


@pytest.mark.slow
def test_search_takes_a_plural_a_selector_and_a_line_of_the_exposition(page, demo):
    page.goto(demo)
    read = "tensorflow_data_bytes_read_total"
    exposition = http.get(f"{demo}metrics").text
    for typed, (name, label) in {
        "tfrecords bytes_read": (read, "TFRecord"),
        f"sum(rate({read}[5m]))": (read, "TFRecord"),
        "tfrecords": ("tensorflow_data_", "TFRecord"),
        f'{read}{{instance="node:10606", job="tensorflow", name="TFRecord"}}': (read, "TFR"),
        "rate(tfmetrics_time_seconds_total{job=~'a|b', activity='input'}[5m])": ("time", "input"),
        re.search(r"tfmetrics_model_step_duration_seconds_bucket.*", exposition)[0]: ("step_", ""),
    }.items():
        page.fill("#search", "no such metric")
        expect(page.locator("#rows")).to_have_text("No metric matches.")
        page.fill("#search", typed)
        page.wait_for_function("() => found.query === query()")
        first = page.locator(".metric").first
        expect(first).to_contain_text(name)
        cells = first.locator("[data-key]").all_text_contents()
        assert cells and all(label in each for each in cells), typed
