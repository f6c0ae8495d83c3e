"""A fresh scrape over HTTP with gzip. Each case gets a process, since cells are never freed."""

import ctypes
import functools
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import prometheus_client
from prometheus_client.parser import text_string_to_metric_families

import tfmetrics
from benchmarks import measure
from benchmarks.measure import report
from tfmetrics.reader import _registry

BUCKETS = 20

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]  # has no types


def keras_job() -> None:
    from benchmarks.job import Job
    from tfmetrics.keras import MetricsCallback

    train = functools.partial(Job().step_rate, 3, MetricsCallback())
    server = tfmetrics.start(0)
    train()
    theirs = same_series(measure.fetch(server.port, {}))
    for collector in ("PROCESS_COLLECTOR", "GC_COLLECTOR", "PLATFORM_COLLECTOR"):
        theirs.register(getattr(prometheus_client, collector))
    their_port = prometheus_client.start_http_server(0, "127.0.0.1", theirs)[0].server_port
    lines = [series_count(measure.fetch(port, {})) for port in (server.port, their_port)]
    assert lines[0] == lines[1], lines
    cells = sum(len(metric.cells) for metric in tfmetrics.snapshot().values())

    scrape = functools.partial(measure.bare_fetch, server.port)
    tasks = (scrape, measure.bare_collection, functools.partial(measure.bare_fetch, their_port))
    print(f"A Keras job with {cells} cells and {lines[0]} series")
    # Training moves the metrics, and drives our code out of the processor's caches.
    cases: dict[str, Callable[[], object]] = {"after training": train, "while idle": lambda: None}
    for case, before in cases.items():
        ours, bare, client = measure.interleaved(21, *tasks, before=before)
        ratio(f"{case}: scrape / CollectMetrics", ours, bare)
        ratio(f"{case}: prometheus_client / scrape", client, ours)
    gil_wait("Keras job", server.port)


def counters() -> None:
    measure.fill_registry(100_000)
    capped, uncapped = scraper(1001), scraper(100_000, max_cells=None)
    ours, ours_uncapped, bare, few, client = measure.interleaved(
        9,
        capped,
        uncapped,
        measure.bare_collection,
        lambda: _registry.metrics(only={"/tensorflow/data/iterator_busy"}),
        encoder(measure.fetch(uncapped.args[0], {})),
    )
    ratio("100,000 counter cells, capped: scrape / CollectMetrics", ours, bare, most=1.5)
    ratio("the same, uncapped: generate_latest / scrape", client, ours_uncapped)
    ratio("one other metric beside them / CollectMetrics", few, bare)
    gil_wait("100,000 counter cells, capped", capped.args[0])
    gil_wait("100,000 counter cells, uncapped", uncapped.args[0])


def histograms_uncapped() -> None:
    fill_sampler(10_000)
    scrape = scraper(10_000, max_cells=None)
    ours, client = measure.interleaved(5, scrape, encoder(measure.fetch(scrape.args[0], {})))
    ratio("10,000 histogram cells, uncapped: generate_latest / scrape", client, ours, least=10)
    gil_wait("10,000 histogram cells, uncapped", scrape.args[0])


def histograms_capped() -> None:
    fill_sampler(100_000)
    case, scrape = "100,000 histogram cells, capped", scraper(1001)
    ours, bare = measure.interleaved(11, scrape, measure.bare_collection)
    ratio(f"{case}: scrape / CollectMetrics", ours, bare, most=2)
    ours, bare = peak_rise(scrape), peak_rise(measure.bare_collection)
    detail = f"{ours:.0f} / {bare:.0f} MiB"
    report(f"{case}: peak memory / CollectMetrics's", ours / bare, detail, most=1.5)
    gil_wait(case, scrape.args[0])


def fill_sampler(count: int) -> None:
    buckets = tfmetrics.ExponentialBuckets(1, 2, BUCKETS)
    sampler = tfmetrics.Sampler("/bench/wait_usecs", buckets, "Waits.", "model", "shard")
    for number, labels in enumerate(measure.cell_labels(count)):
        sampler.get_cell(*labels).add(number * 1.7)


def scraper(cells: int, **options: Any) -> "functools.partial[None]":
    """Starts a server, and checks that it exports this many cells."""
    port = tfmetrics.start(0, **options).port
    text = measure.fetch(port, {})
    assert text.count(b"\nbench_rows_total{") + text.count(b"\nbench_wait_seconds_sum{") == cells
    return functools.partial(measure.bare_fetch, port)


def series_count(text: bytes) -> int:
    return sum(not line.startswith(b"#") for line in text.splitlines())


def same_series(text: bytes) -> prometheus_client.CollectorRegistry:
    """As prometheus_client's own counters, gauges and histograms; not those about the process."""
    registry = prometheus_client.CollectorRegistry()
    for family in text_string_to_metric_families(text.decode()):
        if family.name.startswith(("process_", "python_")):
            continue
        labels = [name for name in family.samples[0].labels if name != "le"]
        kind = getattr(prometheus_client, family.type.title())
        bounds = {float(each.labels["le"]) for each in family.samples if "le" in each.labels}
        more = {"buckets": sorted(bounds)} if bounds else {}
        metric = kind(family.name, family.documentation, labels, registry=registry, **more)
        for sample in family.samples:
            cell = metric.labels(*map(sample.labels.get, labels)) if labels else metric
            if not bounds:
                cell.inc(sample.value)
            elif sample.name.endswith("_sum"):
                cell.observe(sample.value)
    return registry


def encoder(text: bytes) -> Callable[[], bytes]:
    registry = same_series(text)
    return lambda: prometheus_client.generate_latest(registry)


def peak_rise(task: Callable[[], object]) -> float:
    ctypes.CDLL(None).malloc_trim(0)  # or it would use memory that is free but still resident
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = measure.resident()
    task()
    return measure.resident(field="VmHWM") - before


def gil_wait(case: str, port: int | None) -> None:
    """Scrapes come from another process, as Prometheus's do."""
    alone = longest_gap(1)
    with measure.scrapers(port, 1, 0.05) as responses:
        scraped = longest_gap(3)
    detail = f"in {responses[0]} scrapes; {alone * 1e3:.1f} without any"
    report(f"{case}: longest wait for the GIL, ms", scraped * 1e3, detail, most=15)


def longest_gap(seconds: float) -> float:
    """That this thread sees while it does nothing but read the clock."""
    longest, last = 0.0, time.perf_counter()
    end = last + seconds
    while (now := time.perf_counter()) < end:
        longest, last = max(longest, now - last), now
    return longest


def ratio(name: str, seconds: float, other: float, **goal: float) -> None:
    report(name, seconds / other, f"{seconds * 1e3:.2f} / {other * 1e3:.2f} ms", **goal)


CASES = {
    case.__name__: case for case in (keras_job, counters, histograms_uncapped, histograms_capped)
}

if __name__ == "__main__":
    if sys.argv[1:]:
        CASES[sys.argv[1]]()
    else:
        for name in CASES:
            subprocess.run([sys.executable, "-m", "benchmarks.scrape", name], check=True)
