"""A metric can be read by the name that Prometheus shows, and without some of its labels."""

import pytest
from support import series

import tfmetrics


def exported(path):
    return path.strip("/").replace("/", "_")


def test_an_exported_name_has_the_exported_labels_and_unit(path):
    waits = tfmetrics.Counter(f"{path}/wait_usecs", "", "queueName")
    name = f"{exported(path)}_wait_seconds_total"
    waits.get_cell("images").increase_by(100_000)
    streamz, reader = tfmetrics.Streamz(), tfmetrics.CellReader(name)
    with streamz.expect(name, queue_name="images", by=0.2):
        waits.get_cell("images").increase_by(200_000)
    assert series(tfmetrics.render())[f"{name}{{queue_name=images}}"] == 0.3
    assert streamz.read(name, "images") == reader.read("images") == 0.2
    assert [streamz.delta(name), streamz.delta(name)] == [0.2, 0]
    assert streamz.read(waits, queueName="images") == 200_000


def test_a_histogram_has_its_count_and_sum(streamz, path):
    times = tfmetrics.Sampler(f"{path}/time_ms", tfmetrics.ExponentialBuckets(1, 2, 12), "")
    name = f"{exported(path)}_time_seconds"
    for milliseconds in (500, 1500):
        times.get_cell().add(milliseconds)
    assert (streamz.read(f"{name}_count"), streamz.read(f"{name}_sum")) == (2, 2.0)
    whole = streamz.read(name)
    assert (whole.mean, whole.min, whole.max) == (1, 0.5, 1.5)
    assert 0.5 <= whole.quantile(0.5) <= 0.512


def test_a_misspelled_name_lists_the_nearest(streamz):
    with pytest.raises(tfmetrics.UnknownMetricError, match="nearest are tfmetrics_calls_total"):
        streamz.read("tfmetrics_call_total")


def test_a_label_that_is_left_out_is_summed_over(streamz, path):
    answers = tfmetrics.Counter(path, "", "route", "code")
    with streamz.expect(answers, by=7), streamz.expect(answers, code=200, by=5):
        answers.get_cell("a", 200).increase_by(1)
        answers.get_cell("a", 500).increase_by(2)
        answers.get_cell("b", 200).increase_by(4)
    assert streamz.read(answers, "a") == streamz.delta(answers, route="a") == 3
    with pytest.raises(tfmetrics.ConfigError, match=r"but got status=200$"):
        streamz.read(answers, status=200)


def test_a_gauge_of_strings_needs_its_labels(streamz, path):
    states = tfmetrics.StringGauge(path, "", "worker")
    with pytest.raises(tfmetrics.ConfigError, match=r"has the labels \['worker'\]"):
        streamz.read(states)
