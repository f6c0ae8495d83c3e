"""A worker's counters and histograms are continued by the next worker with its number."""

import itertools
import json

import prometheus_client
import pytest
from prometheus_client.openmetrics import exposition as openmetrics
from support import series

from tfmetrics.exporter.exposition._text import Format
from tfmetrics.exporter.workers._counters import KEPT_SECONDS, LastingCounters
from tfmetrics.exporter.workers._protocol import Sender

ROUTE = 'GET /{id} "a\\b"} 7\n'
SERVED = f"served_total{{route={ROUTE}}}"


def page(text_format, count, buckets=(1, 2)):
    registry = prometheus_client.CollectorRegistry()
    given = {"labelnames": ["route"], "registry": registry}
    served = prometheus_client.Counter("served", 'The "requests".', **given)
    took = prometheus_client.Histogram("took", "Time.", buckets=buckets, **given)
    prometheus_client.Gauge("busy", "Busy.", **given).labels("a").set(count)
    for _ in range(count):
        served.labels(ROUTE).inc(exemplar={"trace": "abc"})
        took.labels("a").observe(1.5), took.labels("b").observe(0.5)
    writer = openmetrics if text_format is Format.OPENMETRICS else prometheus_client
    return writer.generate_latest(registry).decode()


class Directory:
    def __init__(self, text_format):
        self.format, self.counters, self.clock = text_format, LastingCounters(), itertools.count(1)

    def answer(self, pid, count, text_format=None, at=None, **settings):
        text_format = text_format or self.format
        sender = Sender(pid, 0, 1, {"run": "a"}, at or next(self.clock))
        return self.counters.take(0, sender, page(text_format, count, **settings), text_format)

    def scrape(self, scraper=None, silent=(), now=0, arrives=True):
        """Through JSON, as if another process gave each answer."""
        self.counters = LastingCounters(json.loads(json.dumps(self.counters.as_json())))
        self.text, receipt = self.counters.page(self.format, silent, scraper, now)
        if receipt and arrives:
            self.counters.confirm(receipt)
        return series(self.text + self.format.ending.decode(), self.format is Format.OPENMETRICS)


@pytest.fixture(params=Format)
def directory(request):
    return Directory(request.param)


@pytest.mark.parametrize("first_format", Format)
def test_a_successor_continues_them_in_either_format(directory, first_format):
    rest = directory.answer(10, 3, first_format)
    assert "busy{" in rest and "served_total{" not in rest
    assert directory.scrape()[SERVED] == 3
    assert ('trace="abc"' in directory.text) == (
        directory.format is first_format is not Format.TEXT
    )
    directory.answer(11, 0)
    assert directory.scrape()[SERVED] == 3
    directory.answer(11, 1), directory.answer(11, 2), directory.answer(12, 4)
    found = directory.scrape()
    assert found[SERVED] == found["took_count{route=b}"] == 9
    assert [found[f"took_bucket{{le={le},route=a}}"] for le in (1.0, 2.0, "+Inf")] == [0, 9, 9]
    assert found["took_sum{route=a}"] == 13.5
    assert not [key for key in found if "_created" in key or "busy" in key]


def test_an_answer_that_arrives_late_changes_nothing(directory):
    directory.answer(10, 5, at=20), directory.answer(11, 1, at=21), directory.answer(10, 4, at=19)
    assert directory.scrape()[SERVED] == 6


def test_a_histogram_with_other_buckets_starts_again(directory):
    directory.answer(10, 5), directory.answer(11, 1, buckets=(3,))
    assert directory.scrape()["took_count{route=a}"] == 1


def test_a_new_series_begins_at_0_for_each_prometheus_but_not_for_a_person(directory):
    assert directory.scrape("first") == directory.scrape("second") == {}
    directory.answer(10, 3)
    assert directory.scrape("first", silent=[0]).get(SERVED) is None
    scrapers = ["first", None, "first", "second", "second", "moved to a new address"]
    assert [directory.scrape(each)[SERVED] for each in scrapers] == [0, 3, 3, 0, 3, 3]


def test_the_0_is_repeated_after_a_scrape_that_timed_out(directory):
    directory.scrape("first"), directory.answer(10, 3)
    assert [directory.scrape("first", arrives=each)[SERVED] for each in (0, 1, 0, 1)] == [
        0,
        0,
        3,
        3,
    ]


def test_a_prometheus_that_has_moved_gets_no_0_from_a_worker_that_was_silent(directory):
    directory.answer(10, 3), directory.scrape("first"), directory.scrape("moved", silent=[0])
    assert directory.scrape("moved")[SERVED] == 3


@pytest.mark.parametrize(("age", "first_value"), [(10, 0), (1000, 3)])
def test_the_first_scrape_of_an_old_service_makes_no_spike(directory, age, first_value):
    directory.answer(10, 3)
    assert directory.scrape("first", now=age)[SERVED] == first_value


def test_a_series_that_no_worker_has_any_more_is_dropped_in_the_end(directory):
    directory.answer(10, 3)
    assert SERVED in directory.scrape(now=KEPT_SECONDS)
    assert directory.scrape(now=KEPT_SECONDS + 2) == {}
